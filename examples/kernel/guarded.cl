// The test lets the global size be rounded up to a whole number of work-groups.
kernel void guarded(global const float *x, global float *y, uint count) {
    size_t i = get_global_id(0);
    if (i < count)
        y[i] = 2 * x[i];
}
