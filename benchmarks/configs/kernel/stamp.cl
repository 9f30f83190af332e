kernel void stamp(uint n, global uint *out) {
    if (get_global_id(0) == 0)
        out[n] = n + 1;
}
