/* The baselines for examples/sequence/poisson.yaml and allocating.yaml, through OpenCL.
 * Usage: plain_host PLATFORM_NAME WARMUP_MS SAMPLING_MS KERNEL_FOLDER CASE
 * Prints the median microseconds of a sample. CASE is 0 for the solver, and 1 for the other. */
#include <math.h>

#include "plain.h"

enum { CELLS = 262144, SIDE = 512, SUMS = CELLS / 1024, ITEMS = 1048576 };

static cl_context context;
static cl_device_id device;
static cl_command_queue queue;
static cl_kernel laplace, descend, redirect, into, out_of;
static cl_mem p, q, x, r, sums;
static float *right_side, *host_sums;

static cl_kernel kernel_in(const char *folder, const char *file, const char *name) {
    static char path[4096], text[8192];
    const char *source = memset(text, 0, sizeof text);
    cl_int error;
    snprintf(path, sizeof path, "%s/%s", folder, file);
    FILE *stream = fopen(path, "r");
    check(!stream || !fread(text, 1, sizeof text - 1, stream), path);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "clBuildProgram");
    return clCreateKernel(program, name, &error);
}

static cl_mem buffer_of(size_t words) {
    cl_int error;
    cl_mem made = clCreateBuffer(context, CL_MEM_READ_WRITE, 4 * words, NULL, &error);
    check(error, "clCreateBuffer");
    return made;
}

#define SET(kernel, index, value) check(clSetKernelArg(kernel, index, sizeof(value), &(value)), "set")

static void launch(cl_kernel kernel, size_t items, size_t group) {
    const size_t *local = group ? &group : NULL;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, local, 0, NULL, NULL), "launch");
}

static double summed(cl_kernel kernel) {
    double sum = 0;
    launch(kernel, CELLS / 4, 256);
    check(clEnqueueReadBuffer(queue, sums, CL_TRUE, 0, 4 * SUMS, host_sums, 0, NULL, NULL), "read");
    for (int i = 0; i < SUMS; i++)
        sum += host_sums[i];
    return sum;
}

static void start_afresh(void) {
    float zero = 0;
    SET(descend, 0, zero);
    check(clEnqueueWriteBuffer(queue, r, CL_FALSE, 0, 4 * CELLS, right_side, 0, NULL, NULL), "write");
    check(clEnqueueCopyBuffer(queue, r, p, 0, 0, 4 * CELLS, 0, NULL, NULL), "copy");
    check(clEnqueueFillBuffer(queue, q, &zero, 4, 0, 4 * CELLS, 0, NULL, NULL), "fill");
    check(clEnqueueFillBuffer(queue, x, &zero, 4, 0, 4 * CELLS, 0, NULL, NULL), "fill");
    check(clFinish(queue), "clFinish");
}

static void solve(void) {
    double rr = summed(descend), enough = 1e-12 * rr;
    for (int pass = 0; pass < 100; pass++) {
        float alpha = rr / summed(laplace);
        SET(descend, 0, alpha);
        double last = rr;
        float beta = (rr = summed(descend)) / last;
        SET(redirect, 0, beta);
        launch(redirect, CELLS, 256);
        if (rr < enough)
            break;
    }
    check(clFinish(queue), "clFinish");
}

static void allocate_in_each_pass(void) {
    for (int pass = 0; pass < 8; pass++) {
        cl_mem between = buffer_of(ITEMS);
        SET(into, 1, between);
        launch(into, ITEMS, 0);
        SET(out_of, 0, between);
        launch(out_of, ITEMS, 0);
        check(clFinish(queue), "clFinish");
        check(clReleaseMemObject(between), "clReleaseMemObject");
    }
}

static double median_for(void (*untimed)(void), void (*sample)(void), double duration_ms) {
    size_t count = 0;
    double end = microseconds() + 1000 * duration_ms, stop;
    do {
        if (untimed)
            untimed();
        double start = microseconds();
        sample();
        stop = microseconds();
        samples[count++] = stop - start;
    } while (stop < end && count < MOST_SAMPLES);
    return median_of_samples(count);
}

static void report(void (*untimed)(void), void (*sample)(void), char **argv) {
    median_for(untimed, sample, 0); /* some drivers compile at the first launch */
    median_for(untimed, sample, atof(argv[2]));
    printf("%f\n", median_for(untimed, sample, atof(argv[3])));
}

static double wanted(long i) {
    i &= CELLS - 1;
    return sin(i * i);
}

static void solver(char **argv) {
    int cells = CELLS, side = SIDE;
    laplace = kernel_in(argv[4], "poisson.cl", "laplace");
    descend = kernel_in(argv[4], "poisson.cl", "descend");
    redirect = kernel_in(argv[4], "poisson.cl", "redirect");
    r = buffer_of(CELLS), x = buffer_of(CELLS), p = buffer_of(CELLS), q = buffer_of(CELLS);
    sums = buffer_of(SUMS);
    right_side = aligned_alloc(4096, 4 * CELLS), host_sums = aligned_alloc(4096, 4096);
    for (long i = 0; i < CELLS; i++)
        right_side[i] =
            4.125 * wanted(i) - wanted(i - 1) - wanted(i + 1) - wanted(i - SIDE) - wanted(i + SIDE);
    SET(laplace, 0, p), SET(laplace, 1, q), SET(laplace, 2, sums);
    SET(laplace, 3, cells), SET(laplace, 4, side);
    SET(descend, 1, p), SET(descend, 2, q), SET(descend, 3, x), SET(descend, 4, r);
    SET(descend, 5, sums), SET(descend, 6, cells);
    SET(redirect, 1, r), SET(redirect, 2, p);
    report(start_afresh, solve, argv);
    check(clEnqueueReadBuffer(queue, x, CL_TRUE, 0, 4 * CELLS, right_side, 0, NULL, NULL), "read");
    for (long i = 0; i < CELLS; i++)
        check(!(fabs(right_side[i] - wanted(i)) < 1e-3), "the solution");
}

static void allocating(char **argv) {
    int last = 5;
    into = kernel_in(argv[4], "stage.cl", "stage"), out_of = kernel_in(argv[4], "stage.cl", "stage");
    x = buffer_of(ITEMS), p = buffer_of(ITEMS);
    check(clEnqueueFillBuffer(queue, x, &last, 4, 0, 4 * ITEMS, 0, NULL, NULL), "fill");
    SET(into, 0, x), SET(out_of, 1, p);
    report(NULL, allocate_in_each_pass, argv);
    check(clEnqueueReadBuffer(queue, p, CL_TRUE, 4 * ITEMS - 4, 4, &last, 0, NULL, NULL), "read");
    check(last != 7, "the result");
}

int main(int argc, char **argv) {
    cl_int error;
    check(argc == 6 ? CL_SUCCESS : CL_INVALID_VALUE, "reading the arguments");
    device = find_device(argv[1]);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check(error, "clCreateContext");
    queue = clCreateCommandQueue(context, device, 0, &error);
    (atoi(argv[5]) ? allocating : solver)(argv);
}
