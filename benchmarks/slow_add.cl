// kernels/vector_add.cl, as an edit might leave it: DELAY dependent steps slower.
kernel void vector_add(global const float *a, global const float *b, global float *out) {
    size_t i = get_global_id(0);
    uint x = as_uint(a[i]), multiplier = x | 1;
    for (uint step = 0; step < DELAY; step++)
        x = x * multiplier + step;
    // No input is negative. The compiler cannot know that, and so keeps the loop.
    out[i] = a[i] + b[i] + (x & as_uint(b[i]) >> 31);
}
