kernel void clear(global float *data) {
    data[get_global_id(0)] = 0;
}
