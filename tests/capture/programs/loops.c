// Usage: loops NAME [PASSES]. Each name is a loop of another shape, and prints a sum of its
// results.
#include "host.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { N = 4096, BYTES = N * sizeof(float) };
static int passes = 12;
static float out[N];

static const char *SOURCE =
    "kernel void smooth(global const float *now, global float *next, int step) {\n"
    "    int i = get_global_id(0), n = get_global_size(0);\n"
    "    next[i] = 0.5f * now[i] + 0.25f * (now[(i + 1) % n] + now[(i + n - 1) % n]) + 0.01f * "
    "step;\n"
    "}\n"
    "kernel void total(global const float *x, global float *sums, local float *tile) {\n"
    "    int own = get_local_id(0);\n"
    "    tile[own] = x[get_global_id(0)];\n"
    "    for (int rest = get_local_size(0) / 2; rest; rest /= 2) {\n"
    "        barrier(CLK_LOCAL_MEM_FENCE);\n"
    "        if (own < rest) tile[own] += tile[own + rest];\n"
    "    }\n"
    "    if (!own) sums[get_group_id(0)] = tile[0];\n"
    "}\n"
    "kernel void scale(global float *x, float factor) { x[get_global_id(0)] = factor * "
    "x[get_global_id(0)] + 1; }\n";

static void smooth(cl_kernel kernel, cl_mem from, cl_mem to, int step) {
    SET(kernel, 0, from), SET(kernel, 1, to), SET(kernel, 2, step);
    launch(kernel, N, 0);
}

static void swapping(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "smooth");
    cl_mem plates[] = {buffer(BYTES, randoms(N)), buffer(BYTES, NULL)};
    for (int t = 0; t < passes; t++)
        smooth(kernel, plates[t % 2], plates[1 - t % 2], 3 * t + 1);
    fetch(plates[passes % 2], BYTES, out);
}

static void nested(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "smooth");
    cl_mem plates[] = {buffer(BYTES, NULL), buffer(BYTES, NULL)};
    for (int frame = 0; frame < 4; frame++) {
        CHECK(clEnqueueWriteBuffer(queue, plates[0], CL_TRUE, 0, BYTES, randoms(N), 0, NULL, NULL));
        for (int t = 0; t < 5; t++)
            smooth(kernel, plates[t % 2], plates[1 - t % 2], 10 * frame + t);
        fetch(plates[1], BYTES, out);
    }
    clReleaseMemObject(plates[0]), clReleaseMemObject(plates[1]);
}

// The host reads sums and divides by them. Each pass has a buffer of its own for those.
static void feedback(void) {
    cl_program program = built(SOURCE, "");
    cl_kernel total = kernel_of(program, "total"), scale = kernel_of(program, "scale");
    cl_mem x = buffer(BYTES, randoms(N));
    for (int t = 0; t < passes; t++) {
        cl_mem sums = buffer(BYTES / 64, NULL);
        SET(total, 0, x), SET(total, 1, sums);
        CHECK(clSetKernelArg(total, 2, 64 * sizeof(float), NULL));
        launch(total, N, 64);
        fetch(sums, BYTES / 64, out);
        clReleaseMemObject(sums);
        SET(scale, 0, x), SET(scale, 1, (float)((N + 50 * t * t) / sum_of(out, N / 64)));
        launch(scale, N, 0);
    }
    fetch(x, BYTES, out);
}

// Each pass's result is a new buffer, which the next pass reads and then releases.
static void renewing(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "smooth");
    cl_mem now = buffer(BYTES, randoms(N));
    for (int t = 0; t < passes; t++) {
        cl_mem next = buffer(BYTES, NULL);
        smooth(kernel, now, next, 7);
        CHECK(clFinish(queue));
        clReleaseMemObject(now);
        now = next;
    }
    fetch(now, BYTES, out);
}

// It writes half of each new buffer and reads all of it, and then once more after the loop.
static void unwritten(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "smooth");
    cl_mem now = buffer(BYTES, randoms(N));
    for (int t = 0; t < passes; t++) {
        cl_mem next = buffer(BYTES, NULL);
        SET(kernel, 0, now), SET(kernel, 1, next), SET(kernel, 2, 7);
        launch(kernel, N / 2, 0);
        fetch(next, BYTES, out);
        clReleaseMemObject(now);
        now = next;
    }
    fetch(now, BYTES, out);
}

static void queues(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "smooth");
    cl_command_queue copier = new_queue(0);
    cl_mem in = buffer(BYTES, NULL), result = buffer(BYTES, NULL);
    size_t items = N;
    SET(kernel, 0, in), SET(kernel, 1, result), SET(kernel, 2, 1);
    for (int t = 0; t < passes; t++) {
        cl_event sent, done, got;
        CHECK(clEnqueueWriteBuffer(copier, in, CL_FALSE, 0, BYTES, randoms(N), 0, NULL, &sent));
        clFlush(copier);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 1, &sent, &done));
        clFlush(queue);
        CHECK(clEnqueueReadBuffer(copier, result, CL_FALSE, 0, BYTES, out, 1, &done, &got));
        CHECK(clWaitForEvents(1, &got));
        clReleaseEvent(sent), clReleaseEvent(done), clReleaseEvent(got);
    }
    clReleaseCommandQueue(copier);
}

static void mapping(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "smooth");
    cl_mem in = MADE(clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL, &status));
    cl_mem result = MADE(clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL, &status));
    for (int t = 0; t < passes; t++) {
        void *view = MADE(
            clEnqueueMapBuffer(queue, in, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, &status));
        memcpy(view, randoms(N), BYTES);
        CHECK(clEnqueueUnmapMemObject(queue, in, view, 0, NULL, NULL));
        smooth(kernel, in, result, t);
        view = MADE(clEnqueueMapBuffer(queue, result, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL,
                                       &status));
        memcpy(out, view, BYTES);
        CHECK(clEnqueueUnmapMemObject(queue, result, view, 0, NULL, NULL));
    }
    CHECK(clFinish(queue));
}

// Every kind of argument, a header, options, sub-buffers, a fill, a copy and a rectangle.
static void kinds(void) {
    FILE *header = fopen("gain.h", "w");
    fputs("typedef struct { int shift; float4 gain; } rule;\ntypedef struct { float mass; int id; "
          "} atom;\n",
          header);
    fclose(header);
    cl_kernel kernel =
        kernel_of(built("#include \"gain.h\"\n"
                        "kernel void mixed(rule how, float2 pair, ulong big, read_only image2d_t "
                        "picture, sampler_t by,\n"
                        "                  global const float *absent, global atom *atoms, global "
                        "float4 *part) {\n"
                        "    int i = get_global_id(0) - 8;\n"
                        "    float4 pixel = read_imagef(picture, by, (int2)(i % 16, i / 16));\n"
                        "    part[i] += pixel * how.gain * SCALE + pair.y + how.shift + big % 7 + "
                        "(absent != 0);\n"
                        "    atoms[i].mass += pixel.x, atoms[i].id += i;\n"
                        "}\n",
                        "-I . -D SCALE=2.5f"),
                  "mixed");
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
    cl_mem picture = MADE(clCreateImage(context, CL_MEM_READ_ONLY, &format, &shape, NULL, &status));
    cl_mem whole = buffer(4 * BYTES, randoms(4 * N)), atoms = buffer(256 * 8, randoms(512)),
           kept = buffer(BYTES, NULL);
    SET(kernel, 1, ((cl_float2){{1, 2}})), SET(kernel, 2, (cl_ulong)-3), SET(kernel, 3, picture);
    SET(kernel, 4,
        MADE(clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, &status)));
    SET(kernel, 5, (cl_mem)NULL), SET(kernel, 6, atoms);
    size_t offset = 8, items = 256, origin[3] = {0}, sides[] = {16, 16, 1}, corner[] = {16, 2, 0},
           tile[] = {32, 4, 1};
    for (int t = 0; t < 8; t++) {
        struct {
            cl_int shift;
            cl_float4 gain;
        } how = {t, {{1, 2, 3, 0.5f * t}}};
        cl_buffer_region region = {t * 4096, 4096};
        cl_mem part =
            MADE(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status));
        CHECK(clEnqueueWriteImage(queue, picture, CL_TRUE, origin, sides, 0, 0, randoms(256), 0,
                                  NULL, NULL));
        SET(kernel, 0, how), SET(kernel, 7, part);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, &offset, &items, NULL, 0, NULL, NULL));
        CHECK(clEnqueueFillBuffer(queue, kept, &(float){t + 0.5f}, 4, 0, BYTES, 0, NULL, NULL));
        CHECK(clEnqueueCopyBuffer(queue, whole, kept, t * 4096, 64, 1024, 0, NULL, NULL));
        CHECK(clEnqueueReadBufferRect(queue, kept, CL_TRUE, corner, origin, tile, 128, 0, 0, 0, out,
                                      0, NULL, NULL));
        clReleaseMemObject(part);
    }
    fetch(whole, BYTES, out);
}

static void svm(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "smooth");
    float *in = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0),
          *rows = clSVMAlloc(context, CL_MEM_READ_WRITE, 12 * BYTES, 0);
    for (int t = 0; t < 12; t++) {
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, in, randoms(N), BYTES, 0, NULL, NULL));
        CHECK(clSetKernelArgSVMPointer(kernel, 0, in));
        CHECK(clSetKernelArgSVMPointer(kernel, 1, rows + t * N));
        SET(kernel, 2, t);
        launch(kernel, N, 0);
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, out, rows + t * N, BYTES, 0, NULL, NULL));
    }
    clSVMFree(context, in), clSVMFree(context, rows);
}

// The host writes and reads Intel's shared memory with no call.
static void in_place(void) {
    clSharedMemAllocINTEL_fn allocate =
        clGetExtensionFunctionAddressForPlatform(platform, "clSharedMemAllocINTEL");
    clSetKernelArgMemPointerINTEL_fn set =
        clGetExtensionFunctionAddressForPlatform(platform, "clSetKernelArgMemPointerINTEL");
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "smooth");
    float *in = MADE(allocate(context, device, NULL, BYTES, 0, &status)),
          *result = MADE(allocate(context, device, NULL, BYTES, 0, &status));
    CHECK(set(kernel, 0, in)), CHECK(set(kernel, 1, result)), SET(kernel, 2, 1);
    for (int t = 0; t < passes; t++) {
        for (int i = 0; i < N; i++)
            in[i] = t ? result[i] / result[0] : i;
        launch(kernel, N, 0);
        CHECK(clFinish(queue));
    }
    memcpy(out, result, BYTES);
}

static cl_program from_binary(const char *file) {
    static unsigned char code[1 << 22];
    size_t bytes = fread(code, 1, sizeof code, fopen(file, "r"));
    cl_program program = MADE(clCreateProgramWithBinary(
        context, 1, &device, &bytes, &(const unsigned char *){code}, NULL, &status));
    CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    return program;
}

// It builds its source only if there is no binary from an earlier run.
static void cached(void) {
    if (access("cached.bin", F_OK)) {
        static unsigned char code[1 << 22];
        size_t bytes;
        cl_program program = built(SOURCE, "");
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL));
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(void *),
                               &(unsigned char *){code}, NULL));
        FILE *file = fopen("cached.bin", "w");
        fwrite(code, 1, bytes, file), fclose(file);
    }
    cl_kernel kernel = kernel_of(from_binary("cached.bin"), "smooth");
    cl_mem plates[] = {buffer(BYTES, randoms(N)), buffer(BYTES, NULL)};
    for (int t = 0; t < passes; t++)
        smooth(kernel, plates[t % 2], plates[1 - t % 2], t);
    fetch(plates[passes % 2], BYTES, out);
}

static void straight(void) {
    cl_program program = built(SOURCE, "");
    cl_kernel scale = kernel_of(program, "scale");
    cl_mem x = buffer(BYTES, randoms(N)), y = buffer(BYTES, NULL);
    smooth(kernel_of(program, "smooth"), x, y, 2);
    SET(scale, 0, y), SET(scale, 1, 3.0f);
    launch(scale, N, 64);
    fetch(y, BYTES, out);
}

static void *scaling(void *items) {
    cl_command_queue own = new_queue(0);
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "scale");
    cl_mem x = buffer((size_t)items * 4, randoms((size_t)items));
    SET(kernel, 0, x), SET(kernel, 1, 0.99f);
    for (int t = 0; t < passes; t++) {
        CHECK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, (size_t *)&items, NULL, 0, NULL, NULL));
        CHECK(clFinish(own));
    }
    clReleaseMemObject(x);
    return NULL;
}

// The second takes far longer.
static void two_loops(void) { swapping(), scaling((void *)(1 << 22)); }

static void threads(void) {
    pthread_t other;
    pthread_create(&other, NULL, scaling, (void *)(1 << 16));
    scaling((void *)N);
    pthread_join(other, NULL);
}

static void atomics(void) {
    cl_kernel kernel = kernel_of(
        built("kernel void queue_up(global int *count, global int *order, global float *twice) {\n"
              "    int i = get_global_id(0);\n"
              "    order[atomic_inc(count) % get_global_size(0)] = i, twice[i] += 2 * i;\n"
              "}\n",
              ""),
        "queue_up");
    enum { MANY = 1 << 18 };
    cl_mem count = buffer(4, &(int){0}), order = buffer(4 * MANY, NULL),
           twice = buffer(4 * MANY, randoms(MANY));
    SET(kernel, 0, count), SET(kernel, 1, order), SET(kernel, 2, twice);
    for (int t = 0; t < 4; t++)
        launch(kernel, MANY, 64);
    fetch(twice, BYTES, out);
}

static void migrating(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "scale");
    cl_mem x = buffer(BYTES, randoms(N));
    SET(kernel, 0, x), SET(kernel, 1, 0.5f);
    for (int t = 0; t < passes; t++) {
        CHECK(clEnqueueMigrateMemObjects(queue, 1, &x, 0, 0, NULL, NULL));
        launch(kernel, N, 0);
        fetch(x, BYTES, out);
    }
}

// A launch waits for a user event, which the host sets only after its next command.
static void gated(void) {
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "scale");
    cl_mem x = buffer(BYTES, randoms(N));
    size_t items = N;
    SET(kernel, 0, x), SET(kernel, 1, 0.5f);
    for (int t = 0; t < passes; t++) {
        cl_event gate = MADE(clCreateUserEvent(context, &status));
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 1, &gate, NULL));
        CHECK(clEnqueueReadBuffer(queue, x, CL_FALSE, 0, BYTES, out, 0, NULL, NULL));
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        CHECK(clFinish(queue));
    }
    clReleaseMemObject(x);
}

// A kernel waits for the host, which first makes a buffer. It gives up after a minute or so.
static void awaiting(void) {
    cl_kernel kernel = kernel_of(built("kernel void await(volatile global int *flags) {\n"
                                       "    for (long i = 0; i < 1L << 37 && !flags[0]; i++) {}\n"
                                       "    flags[1] = flags[0];\n"
                                       "}\n",
                                       ""),
                                 "await");
    volatile int *flags =
        clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, 8, 0);
    flags[0] = flags[1] = 0;
    CHECK(clSetKernelArgSVMPointer(kernel, 0, (void *)flags));
    launch(kernel, 1, 0);
    CHECK(clFlush(queue));
    clReleaseMemObject(buffer(BYTES, NULL));
    flags[0] = 1;
    CHECK(clFinish(queue));
    exit(!flags[1]);
}

static void crashing(void) { nested(), raise(SIGKILL); }

static volatile sig_atomic_t signals;
static void count_signal(int number) { signals += number > 0; }

// It runs until a signal comes, and ends with the number of those that came.
static void endless(void) {
    signal(SIGINT, count_signal), signal(SIGTERM, count_signal);
    cl_kernel kernel = kernel_of(built(SOURCE, ""), "scale");
    SET(kernel, 0, buffer(BYTES, randoms(N))), SET(kernel, 1, 0.999f);
    for (int t = 0; !signals && t < 60000; t++) {
        launch(kernel, N, 0);
        CHECK(clFinish(queue));
        if (t == 40)
            puts("running"), fflush(stdout);
        usleep(1000);
    }
    usleep(500000);
    exit(10 + signals);
}

int main(int count, char **words) {
#define NAMED(name)                                                                                \
    { #name, name }
    struct {
        const char *name;
        void (*run)(void);
    } loops[] = {NAMED(swapping), NAMED(nested),   NAMED(feedback),  NAMED(renewing),
                 NAMED(queues),   NAMED(mapping),  NAMED(kinds),     NAMED(svm),
                 NAMED(in_place), NAMED(cached),   NAMED(straight),  NAMED(two_loops),
                 NAMED(threads),  NAMED(atomics),  NAMED(migrating), NAMED(gated),
                 NAMED(awaiting), NAMED(crashing), NAMED(endless),   NAMED(unwritten)};
    passes = count > 2 ? atoi(words[2]) : passes;
    open_device();
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++)
        if (!strcmp(words[1], loops[i].name))
            loops[i].run();
    printf("%.9g\n", sum_of(out, N));
}
