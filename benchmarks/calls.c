// Usage: calls PASSES. Each pass sets three arguments, launches a tiny kernel and flushes.
// It prints the median ns of each of those calls, from the last half of the passes.
#include "../examples/programs/host.h"

enum { BLOCK = 50, KINDS = 3 };

int main(int count, char **words) {
    int blocks = (count > 1 ? atoi(words[1]) : 20000) / BLOCK;
    open_device();
    cl_kernel add = kernel_of(built("kernel void add(global const int *x, global int *y, int by) {"
                                    "y[get_global_id(0)] = x[get_global_id(0)] + by; }",
                                    ""),
                              "add");
    cl_mem buffers[] = {buffer(256, randoms(64)), buffer(256, NULL)};
    double *times_us = calloc(KINDS * blocks, sizeof *times_us);
    for (int block = 0; block < blocks; block++) {
        for (int pass = 0; pass < BLOCK; pass++) {
            double began_us = now_us();
            SET(add, 0, buffers[pass % 2]), SET(add, 1, buffers[1 - pass % 2]), SET(add, 2, pass);
            double set_us = now_us();
            launch(add, 64, 64);
            double launched_us = now_us();
            CHECK(clFlush(queue));
            times_us[block] += (set_us - began_us) / 3,
                times_us[blocks + block] += launched_us - set_us;
            times_us[2 * blocks + block] += now_us() - launched_us;
        }
        CHECK(clFinish(queue));
    }
    for (int kind = 0; kind < KINDS; kind++) {
        double *later = times_us + kind * blocks + blocks / 2;
        qsort(later, blocks / 2, sizeof *later, by_value);
        printf("%f\n", 1000 * later[blocks / 4] / BLOCK);
    }
}
