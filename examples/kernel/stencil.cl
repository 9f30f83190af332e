// One step of heat flow on a square plate whose edges wrap around.
kernel void stencil(global const float *now, global float *next, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    float around = now[y * n + (x + 1) % n] + now[y * n + (x + n - 1) % n] +
                   now[(y + 1) % n * n + x] + now[(y + n - 1) % n * n + x];
    next[y * n + x] = 0.5f * now[y * n + x] + 0.125f * around;
}
