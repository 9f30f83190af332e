/* The baseline: launch + finish in plain OpenCL C, sharing no code with the product.
 * Usage: plain_launch PLATFORM_NAME WARMUP_MS SAMPLING_MS BATCH...
 * Prints, for each batch, the median microseconds per launch. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ITEMS 64
#define MOST_SAMPLES 1000000

static const char *source =
    "kernel void add(global const float *a, global const float *b, global float *c) {"
    "    size_t i = get_global_id(0);"
    "    c[i] = a[i] + b[i];"
    "}";
static double samples[MOST_SAMPLES];

static void check(cl_int error, const char *what) {
    if (error != CL_SUCCESS) {
        fprintf(stderr, "%s failed: %d\n", what, error);
        exit(1);
    }
}

static double microseconds(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static cl_device_id find_device(const char *wanted) {
    cl_platform_id platforms[16];
    cl_uint count;
    cl_device_id device = NULL;
    check(clGetPlatformIDs(16, platforms, &count), "clGetPlatformIDs");
    for (cl_uint i = 0; i < count && i < 16; i++) {
        char name[256];
        check(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL), "name");
        if (!strcmp(name, wanted))
            check(clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL), "devices");
    }
    check(device ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, wanted);
    return device;
}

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
    qsort(samples, count, sizeof *samples, ascending);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2 / batch;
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
