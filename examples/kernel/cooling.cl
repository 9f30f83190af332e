// One step of heat flow on a plate that loses heat, and a note of whether its middle is still hot.
kernel void cooling(global const float *now, global float *next, global int *is_hot, int n) {
    int x = get_global_id(0), y = get_global_id(1), last = n - 1;
    float around = now[y * n + ((x + 1) & last)] + now[y * n + ((x - 1) & last)] +
                   now[((y + 1) & last) * n + x] + now[((y - 1) & last) * n + x];
    float heat = next[y * n + x] = 0.48f * now[y * n + x] + 0.125f * around;
    if (x == n / 2 && y == n / 2)
        *is_hot = heat > 0.2f;
}
