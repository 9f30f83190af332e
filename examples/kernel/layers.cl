// A dense layer with a ReLU. Its numbers are stored as halves, and summed as floats.
kernel void layers(global const half *weights, global const half *x, global half *y) {
    size_t row = get_global_id(0), n = get_global_size(0);
    float sum = 0;
    for (size_t column = 0; column < n; column++)
        sum += vload_half(row * n + column, weights) * vload_half(column, x);
    vstore_half(max(sum, 0.0f), row, y);
}
