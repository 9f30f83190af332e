// The product of two square matrices, with one work-item for each element.
kernel void multiply(global const float *now, global const float *weights, global float *next, int n) {
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += now[row * n + k] * weights[k * n + column];
    next[row * n + column] = sum;
}
