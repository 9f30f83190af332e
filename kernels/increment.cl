kernel void increment(global volatile uint *value) {
    value[get_global_id(0)] += 1;
}
