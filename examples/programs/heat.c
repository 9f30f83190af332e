// Usage: heat [SIDE] [FRAMES]. For each frame it uploads a plate, lets its heat flow for 40 steps,
// and downloads it. Like many a first draft, it waits after each launch.
#include "host.h"

enum { STEPS = 40 };

static const char *SOURCE =
    "kernel void flow(global const float *now, global float *next, int n) {\n"
    "    int x = get_global_id(0), y = get_global_id(1);\n"
    "    float around = now[y * n + max(x - 1, 0)] + now[y * n + min(x + 1, n - 1)] +\n"
    "                   now[max(y - 1, 0) * n + x] + now[min(y + 1, n - 1) * n + x];\n"
    "    next[y * n + x] = 0.5f * now[y * n + x] + 0.125f * around;\n"
    "}\n";

int main(int count, char **words) {
    int n = count > 1 ? atoi(words[1]) : 512, frames = count > 2 ? atoi(words[2]) : 200;
    size_t cells = (size_t)n * n, bytes = cells * sizeof(float), sides[] = {n, n},
           group[] = {16, 16};
    open_device();
    cl_kernel flow = kernel_of(built(SOURCE, ""), "flow");
    cl_mem plates[] = {buffer(bytes, NULL), buffer(bytes, NULL)};
    float *plate = randoms(cells), *result = malloc(bytes);
    double *times_us = malloc(frames * sizeof *times_us);
    SET(flow, 2, n);
    for (int frame = 0; frame < frames; frame++) {
        double began_us = now_us();
        plate[frame % cells] += 1;
        CHECK(clEnqueueWriteBuffer(queue, plates[0], CL_TRUE, 0, bytes, plate, 0, NULL, NULL));
        for (int step = 0; step < STEPS; step++) {
            SET(flow, 0, plates[step % 2]), SET(flow, 1, plates[1 - step % 2]);
            CHECK(clEnqueueNDRangeKernel(queue, flow, 2, NULL, sides, group, 0, NULL, NULL));
            CHECK(clFinish(queue));
        }
        fetch(plates[STEPS % 2], bytes, result);
        times_us[frame] = now_us() - began_us;
    }
    printf("heat %g\n", sum_of(result, cells));
    print_median(times_us, frames);
}
