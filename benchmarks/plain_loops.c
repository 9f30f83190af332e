/* The baselines for a loop whose arguments change, and for two threads.
 * Usage: plain_loops PLATFORM_NAME WARMUP_MS SAMPLING_MS CASE
 * Prints the median microseconds of a sample. CASE is 0 for the loop, or else the number of queues
 * that two threads use. */
#include <pthread.h>
#include <stdatomic.h>

#include "plain.h"

#define ROWS 16
#define BATCH 8

static const char *source = "kernel void stamp(uint n, global uint *out) {"
                            "    if (get_global_id(0) == 0) out[n] = n + 1;"
                            "}";

struct submitter {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem out;
};

static struct submitter first, second;
static atomic_long started, finished; /* samples, as the second thread sees them */

static void launch(const struct submitter *by, size_t items) {
    check(clEnqueueNDRangeKernel(by->queue, by->kernel, 1, NULL, &items, NULL, 0, NULL, NULL),
          "launch");
}

static void changing_loop(void) {
    for (cl_uint row = 0; row < ROWS; row++) {
        check(clSetKernelArg(first.kernel, 0, sizeof row, &row), "clSetKernelArg");
        launch(&first, ROWS - row);
    }
    check(clFinish(first.queue), "clFinish");
}

static void batch(const struct submitter *by) {
    for (int i = 0; i < BATCH; i++)
        launch(by, 1);
    check(clFinish(by->queue), "clFinish");
}

static void *second_thread(void *unused) {
    for (long done = 0, due; (due = started) >= 0;)
        if (due > done) {
            batch(&second);
            finished = ++done;
        }
    return unused;
}

static void both_threads(void) {
    long due = ++started;
    batch(&first);
    while (finished < due) {
    }
}

static double median_for(void (*sample)(void), double duration_ms) {
    size_t count = 0;
    double end = microseconds() + 1000 * duration_ms, stop;
    do {
        double start = microseconds();
        sample();
        stop = microseconds();
        samples[count++] = stop - start;
    } while (stop < end && count < MOST_SAMPLES);
    return median_of_samples(count);
}

static void report(void (*sample)(void), char **argv) {
    sample(); /* some drivers compile at the first launch */
    median_for(sample, atof(argv[2]));
    printf("%f\n", median_for(sample, atof(argv[3])));
}

static struct submitter new_submitter(cl_context context, cl_device_id device, cl_program program) {
    cl_int error;
    cl_uint row = 0;
    struct submitter made = {clCreateCommandQueue(context, device, 0, &error),
                             clCreateKernel(program, "stamp", &error),
                             clCreateBuffer(context, CL_MEM_READ_WRITE, 4 * ROWS, NULL, &error)};
    check(clSetKernelArg(made.kernel, 0, sizeof row, &row), "clSetKernelArg");
    check(clSetKernelArg(made.kernel, 1, sizeof made.out, &made.out), "clSetKernelArg");
    return made;
}

int main(int argc, char **argv) {
    cl_int error;
    cl_uint out[ROWS];
    pthread_t thread;
    check(argc == 5 ? CL_SUCCESS : CL_INVALID_VALUE, "reading the arguments");
    cl_device_id device = find_device(argv[1]);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check(error, "clCreateContext");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "clBuildProgram");
    first = new_submitter(context, device, program);
    second = new_submitter(context, device, program);

    if (atoi(argv[4]) == 0) {
        report(changing_loop, argv);
        check(
            clEnqueueReadBuffer(first.queue, first.out, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL),
            "read");
        for (cl_uint row = 0; row < ROWS; row++)
            check(out[row] == row + 1 ? CL_SUCCESS : CL_INVALID_VALUE, "the rows");
        return 0;
    }
    if (atoi(argv[4]) == 1) {
        second.queue = first.queue;
        check(clSetKernelArg(second.kernel, 1, sizeof first.out, &first.out), "clSetKernelArg");
    }
    pthread_create(&thread, NULL, second_thread, NULL);
    report(both_threads, argv);
    started = -1;
    return pthread_join(thread, NULL);
}
