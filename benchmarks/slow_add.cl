// kernels/vector_add.cl, as an edit might leave it: DELAY dependent steps slower.
kernel void vector_add(global const float *a, global const float *b, global float *out) {
    size_t i = get_global_id(0);
    uint x = as_uint(a[i]), multiplier = x | 1;
    for (uint step = 0; step < DELAY; step++)
        x = x * multiplier + step;
    // No input is negative, so the mask is 0. The compiler cannot know that, and keeps the loop.
    // With a mask of one bit, Intel's compiler would work that bit out without looping.
    out[i] = a[i] + b[i] + (x & (as_int(b[i]) >> 31));
}
