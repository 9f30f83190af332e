/* The baseline: launch + finish in plain OpenCL C.
 * Usage: plain_launch PLATFORM_NAME WARMUP_MS SAMPLING_MS BATCH...
 * Prints, for each batch, the median microseconds per launch. */
#include "plain.h"

#define ITEMS 64

static const char *source =
    "kernel void add(global const float *a, global const float *b, global float *c) {"
    "    size_t i = get_global_id(0);"
    "    c[i] = a[i] + b[i];"
    "}";

static double median_for(cl_command_queue queue, cl_kernel kernel, int batch, double duration_us) {
    size_t items = ITEMS, count = 0;
    double end = microseconds() + duration_us, stop;
    do {
        double start = microseconds();
        for (int i = 0; i < batch; i++)
            check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL),
                  "launch");
        check(clFinish(queue), "clFinish");
        stop = microseconds();
        samples[count++] = stop - start;
    } while (stop < end && count < MOST_SAMPLES);
    return median_of_samples(count) / batch;
}

int main(int argc, char **argv) {
    cl_int error;
    cl_device_id device = find_device(argv[1]);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check(error, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &error);
    check(error, "clCreateCommandQueue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "clBuildProgram");
    cl_kernel kernel = clCreateKernel(program, "add", &error);
    check(error, "clCreateKernel");

    float data[ITEMS];
    cl_mem buffers[3];
    for (int i = 0; i < ITEMS; i++)
        data[i] = i + 0.5f;
    for (int i = 0; i < 3; i++) {
        buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof data, NULL, &error);
        check(clEnqueueWriteBuffer(queue, buffers[i], CL_TRUE, 0, sizeof data, data, 0, NULL, NULL),
              "write");
        check(clSetKernelArg(kernel, i, sizeof buffers[i], &buffers[i]), "clSetKernelArg");
    }
    median_for(queue, kernel, 1, 0); /* some drivers compile at the first launch */
    for (int i = 4; i < argc; i++) {
        median_for(queue, kernel, atoi(argv[i]), 1000 * atof(argv[2]));
        printf("%f\n", median_for(queue, kernel, atoi(argv[i]), 1000 * atof(argv[3])));
    }
    check(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof data, data, 0, NULL, NULL),
          "read");
    for (int i = 0; i < ITEMS; i++)
        check(data[i] == 2 * i + 1 ? CL_SUCCESS : CL_INVALID_VALUE, "the sum");
    return 0;
}
