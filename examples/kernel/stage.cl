// One small stage of a control loop: 256 bytes in, and 256 out.
kernel void stage(global const int *x, global int *y) {
    y[get_global_id(0)] = x[get_global_id(0)] + 1;
}
