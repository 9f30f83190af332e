// What these programs share. Each runs on the first GPU, or else on the first device.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

#define CHECK(call) check(call, __LINE__)
#define MADE(call)                                                                                 \
    ({                                                                                             \
        cl_int status;                                                                             \
        __auto_type made = call;                                                                   \
        CHECK(status);                                                                             \
        made;                                                                                      \
    })
#define SET(kernel, index, value)                                                                  \
    ({                                                                                             \
        __auto_type given = value;                                                                 \
        CHECK(clSetKernelArg(kernel, index, sizeof given, &given));                                \
    })

static inline void check(cl_int status, int line) {
    if (status)
        fprintf(stderr, "OpenCL error %d in line %d\n", status, line), exit(99);
}

static inline cl_command_queue new_queue(cl_command_queue_properties flags) {
    return MADE(clCreateCommandQueue(context, device, flags, &status));
}

static inline void open_device(void) {
    cl_platform_id platforms[16];
    cl_uint count;
    CHECK(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = 0; i < count && !device; i++)
        clGetDeviceIDs(platform = platforms[i], CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    if (!device)
        CHECK(clGetDeviceIDs(platform = platforms[0], CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    queue = new_queue(0);
}

static inline cl_program built(const char *source, const char *options) {
    cl_program program = MADE(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
    return program;
}

static inline cl_kernel kernel_of(cl_program program, const char *name) {
    return MADE(clCreateKernel(program, name, &status));
}

static inline cl_mem buffer(size_t bytes, void *host) {
    return MADE(clCreateBuffer(context, host ? CL_MEM_COPY_HOST_PTR : 0, bytes, host, &status));
}

static inline float *randoms(size_t count) {
    float *numbers = malloc(count * sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = 1 + drand48();
    return numbers;
}

static inline void launch(cl_kernel kernel, size_t items, size_t group) {
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, group ? &group : NULL, 0, NULL,
                                 NULL));
}

static inline void fetch(cl_mem from, size_t bytes, void *to) {
    CHECK(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}

static inline double sum_of(const float *numbers, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += numbers[i];
    return sum;
}

static inline double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static inline int by_value(const void *one, const void *other) {
    double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

static inline void print_median(double *times_us, size_t count) {
    qsort(times_us, count, sizeof *times_us, by_value);
    printf("%.1f us a pass\n", times_us[count / 2]);
}
