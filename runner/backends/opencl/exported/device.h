/* Opens an OpenCL device, and makes its queues, buffers and kernels. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "building.h"

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue setup_queue;
static _Thread_local cl_int status;

/* The result of a call that reports through `status`. */
#define MADE(call)                                                                                 \
    ({                                                                                             \
        __auto_type made_ = (call);                                                                \
        check(status, #call);                                                                      \
        made_;                                                                                     \
    })

static inline void *extension(const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function)
        fail("this driver has no %s", name);
    return function;
}

static inline void open_device(const char *wanted, cl_uint index) {
    cl_platform_id platforms[32];
    cl_device_id devices[32];
    cl_uint platform_count = 0, count = 0;
    add_driver(EXTRA_DRIVER);
    wanted = platform_to_use(wanted);
    clGetPlatformIDs(32, platforms, &platform_count);
    for (cl_uint i = 0; i < platform_count && i < 32 && count <= index; i++) {
        char name[256];
        CHECK(
            clGetPlatformInfo(platform = platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (strcmp(name, wanted) ||
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 32, devices, &count))
            count = 0;
    }
    if (count <= index)
        fail("the platform %s has no device %u here. Name another in PLATFORM", wanted, index);
    device = devices[index];
    context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    setup_queue = MADE(clCreateCommandQueue(context, device, 0, &status));
}

static inline void enter_thread(void) {}

enum { NO_HINT, HIGH_HINT = 1, MEDIUM_HINT = 2, LOW_HINT = 4 };

static inline cl_command_queue new_queue(cl_command_queue_properties flags, int priority,
                                         int throttle) {
    enum { PRIORITY = 0x1096, THROTTLE = 0x1097 };
    cl_queue_properties asked[7] = {CL_QUEUE_PROPERTIES, flags}, *next = asked + 2;
    if (priority)
        *next++ = PRIORITY, *next++ = priority;
    if (throttle)
        *next++ = THROTTLE, *next++ = throttle;
    if (priority || throttle)
        return MADE(clCreateCommandQueueWithProperties(context, device, asked, &status));
    return MADE(clCreateCommandQueue(context, device, flags, &status));
}

/* Memory */

struct buffer {
    size_t bytes;
    cl_mem memory; /* or else */
    char *pointer; /* to SVM or USM */
    int is_usm, is_mapped_for_good, is_absent;
    size_t region[3];          /* of an image */
    char *view;                /* the buffer itself, while the host may touch it */
    char *outgoing, *incoming; /* what a write sends, and where a read arrives */
};

static const size_t origin[3];
#define CORNER(offset, pitch) ((size_t[]){(offset) % (pitch), (offset) / (pitch), 0})

static inline struct buffer new_memory(size_t bytes, cl_mem_flags flags, void *storage) {
    size_t size = (bytes + 63) / 64 * 64; /* or Intel's drivers would copy a host pointer's data */
    return (struct buffer){bytes, MADE(clCreateBuffer(context, flags, size, storage, &status))};
}

/* The one kind of buffer in which a running NVIDIA kernel sees the host's writes. */
static inline struct buffer new_nvidia_host_memory(size_t bytes, cl_mem_flags flags) {
    enum { CL_MEM_LOCATION_HOST_NV = 1 };
    cl_mem (*create)(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *) =
        extension("clCreateBufferNV");
    return (struct buffer){
        bytes, MADE(create(context, flags, CL_MEM_LOCATION_HOST_NV, bytes, NULL, &status))};
}

static inline struct buffer mapped_for_good(struct buffer buffer) {
    buffer.view =
        MADE(clEnqueueMapBuffer(setup_queue, buffer.memory, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                buffer.bytes, 0, NULL, NULL, &status));
    buffer.is_mapped_for_good = 1;
    return buffer;
}

static inline char *pinned_bytes(size_t bytes) {
    return mapped_for_good(new_memory(bytes, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, NULL)).view;
}

static inline struct buffer new_svm(size_t bytes, cl_svm_mem_flags flags) {
    char *pointer = clSVMAlloc(context, flags, bytes, 128);
    check(!pointer, "clSVMAlloc");
    return (struct buffer){bytes, .pointer = pointer, .view = pointer};
}

#define EVENTS cl_uint, const cl_event *, cl_event *
static cl_int (*enqueue_usm_copy)(cl_command_queue, cl_bool, void *, const void *, size_t, EVENTS);
static cl_int (*enqueue_usm_fill)(cl_command_queue, void *, const void *, size_t, size_t, EVENTS);
static cl_int (*set_usm_argument)(cl_kernel, cl_uint, const void *);
static cl_int (*enqueue_usm_migration)(cl_command_queue, const void *, size_t, cl_bitfield, EVENTS);
static cl_int (*free_usm)(cl_context, void *);
static void *(*usm_on_host)(cl_context, void *, size_t, cl_uint, cl_int *);
static void *(*usm_elsewhere[2])(cl_context, cl_device_id, void *, size_t, cl_uint, cl_int *);
enum { USM_DEVICE, USM_SHARED, USM_HOST };

/* The calls of cl_intel_unified_shared_memory. */
static inline void load_usm(void) {
    enqueue_usm_copy = extension("clEnqueueMemcpyINTEL");
    enqueue_usm_fill = extension("clEnqueueMemFillINTEL");
    enqueue_usm_migration = extension("clEnqueueMigrateMemINTEL");
    set_usm_argument = extension("clSetKernelArgMemPointerINTEL");
    free_usm = extension("clMemFreeINTEL");
    usm_on_host = extension("clHostMemAllocINTEL");
    usm_elsewhere[USM_DEVICE] = extension("clDeviceMemAllocINTEL");
    usm_elsewhere[USM_SHARED] = extension("clSharedMemAllocINTEL");
}

static inline struct buffer new_usm(size_t bytes, int place) {
    char *pointer =
        MADE(place == USM_HOST ? usm_on_host(context, NULL, bytes, 128, &status)
                               : usm_elsewhere[place](context, device, NULL, bytes, 128, &status));
    return (struct buffer){bytes, .pointer = pointer, .is_usm = 1, .view = pointer};
}

/* A side that it lacks is 0. */
static inline struct buffer new_image(size_t bytes, cl_mem_flags flags, void *storage,
                                      cl_channel_order order, cl_channel_type type, size_t width,
                                      size_t height, size_t depth) {
    cl_image_format format = {order, type};
    cl_image_desc shape = {depth    ? CL_MEM_OBJECT_IMAGE3D
                           : height ? CL_MEM_OBJECT_IMAGE2D
                                    : CL_MEM_OBJECT_IMAGE1D,
                           width, height, depth};
    cl_mem image = MADE(clCreateImage(context, flags, &format, &shape, storage, &status));
    return (struct buffer){bytes, image, .region = {width, height ? height : 1, depth ? depth : 1}};
}

static inline cl_sampler sampler_of(cl_bool is_normalized, cl_addressing_mode address,
                                    cl_filter_mode filter) {
    return MADE(clCreateSampler(context, is_normalized, address, filter, &status));
}

static inline cl_mem window_into(cl_mem whole, size_t start, size_t bytes) {
    cl_buffer_region part = {start, bytes};
    return MADE(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, &status));
}

static inline void copy_now(const struct buffer *buffer, void *to, const void *from) {
    CHECK((buffer->is_usm ? enqueue_usm_copy : clEnqueueSVMMemcpy)(setup_queue, CL_TRUE, to, from,
                                                                   buffer->bytes, 0, NULL, NULL));
}

static inline void upload(struct buffer *buffer, const void *data) {
    if (buffer->is_mapped_for_good)
        memcpy(buffer->view, data, buffer->bytes);
    else if (buffer->pointer)
        copy_now(buffer, buffer->pointer, data);
    else if (buffer->region[0])
        CHECK(clEnqueueWriteImage(setup_queue, buffer->memory, CL_TRUE, origin, buffer->region, 0,
                                  0, data, 0, NULL, NULL));
    else
        CHECK(clEnqueueWriteBuffer(setup_queue, buffer->memory, CL_TRUE, 0, buffer->bytes, data, 0,
                                   NULL, NULL));
    CHECK(clFinish(setup_queue)); /* a blocking write may return before the device has the data */
}

static inline void download(struct buffer *buffer, void *data) {
    if (buffer->is_mapped_for_good)
        memcpy(data, buffer->view, buffer->bytes);
    else if (buffer->pointer)
        copy_now(buffer, data, buffer->pointer);
    else if (buffer->region[0])
        CHECK(clEnqueueReadImage(setup_queue, buffer->memory, CL_TRUE, origin, buffer->region, 0, 0,
                                 data, 0, NULL, NULL));
    else
        CHECK(clEnqueueReadBuffer(setup_queue, buffer->memory, CL_TRUE, 0, buffer->bytes, data, 0,
                                  NULL, NULL));
}

/* Kernels */

static inline cl_program build(const char *file, const char *options, enum language language) {
    return build_for(context, device, file, options, language);
}

static inline cl_program build_spirv(const char *file, const char *options) {
    size_t size;
    const char *module = read_file(file, &size);
    return built(MADE(clCreateProgramWithIL(context, module, size, &status)), device, options);
}

static inline cl_program build_binary(const char *file, const char *options) {
    size_t size;
    const unsigned char *binary = (const unsigned char *)read_file(file, &size);
    cl_program program =
        MADE(clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status));
    return built(program, device, options);
}

static inline cl_kernel kernel_of(cl_program program, const char *name) {
    return MADE(clCreateKernel(program, name, &status));
}

/* Launches that are recorded once, through cl_khr_command_buffer */

struct recording {
    void *commands;
    cl_uint count, last; /* provisional versions order commands by sync points alone */
};

static cl_int (*enqueue_recording)(cl_uint, cl_command_queue *, void *, EVENTS);

#define POINTS cl_uint, const cl_uint *, cl_uint *, void *
#define MOVED cl_mem, const void *, size_t, size_t, size_t, POINTS
static void *(*create_recording)(cl_uint, cl_command_queue *, cl_ulong *, cl_int *);
static cl_int (*add_launch)(void *, void *, void *, cl_kernel, cl_uint, const size_t *,
                            const size_t *, const size_t *, POINTS);
static cl_int (*finalize_recording)(void *), (*release_recording)(void *);
static void *add_fill, *add_copy;
static int moves_take_properties;
static cl_ulong *recording_properties;

static inline void open_recordings(void) {
    enum { CAPABILITIES = 0x12A9, CAN_BE_PENDING_TWICE = 4, FLAGS = 0x1293, SIMULTANEOUS_USE = 1 };
    enum { EXTENSIONS_WITH_VERSION = 0x1060, VERSION_0_9_5 = 9 << 12 | 5, MOST_EXTENSIONS = 1024 };
    create_recording = extension("clCreateCommandBufferKHR");
    add_launch = extension("clCommandNDRangeKernelKHR");
    add_fill = extension("clCommandFillBufferKHR");
    add_copy = extension("clCommandCopyBufferKHR");
    finalize_recording = extension("clFinalizeCommandBufferKHR");
    release_recording = extension("clReleaseCommandBufferKHR");
    enqueue_recording = extension("clEnqueueCommandBufferKHR");
    /* A driver may count a recording as pending for a moment after its event is complete. */
    static cl_ulong can, twice[] = {FLAGS, SIMULTANEOUS_USE, 0};
    CHECK(clGetDeviceInfo(device, CAPABILITIES, sizeof can, &can, NULL));
    recording_properties = can & CAN_BE_PENDING_TWICE ? twice : NULL;
    static struct {
        cl_uint version;
        char name[64];
    } all[MOST_EXTENSIONS];
    CHECK(clGetDeviceInfo(device, EXTENSIONS_WITH_VERSION, sizeof all, all, NULL));
    for (int i = 0; i < MOST_EXTENSIONS; i++)
        if (!strcmp(all[i].name, "cl_khr_command_buffer"))
            moves_take_properties = all[i].version >= VERSION_0_9_5;
}

static inline void start_recording(struct recording *recording, cl_command_queue queue) {
    if (!create_recording)
        open_recordings();
    if (recording->commands)
        CHECK(release_recording(recording->commands));
    *recording = (struct recording){MADE(create_recording(1, &queue, recording_properties, &status))};
}

#define AFTER_THE_LAST has_last, has_last ? &last : NULL, &recording->last, NULL

static inline void record(struct recording *recording, cl_kernel kernel, cl_uint dimensions,
                          const size_t *offset, const size_t *global, const size_t *local) {
    cl_uint last = recording->last, has_last = recording->count++ > 0;
    CHECK(add_launch(recording->commands, NULL, NULL, kernel, dimensions, offset, global, local,
                     AFTER_THE_LAST));
}

/* `add` is add_fill or add_copy, and the rest is what clEnqueueFillBuffer or its like takes. */
static inline void record_move(struct recording *recording, void *add, cl_mem memory,
                               const void *other, size_t first, size_t second, size_t bytes) {
    cl_uint last = recording->last, has_last = recording->count++ > 0;
    cl_int (*add_now)(void *, void *, void *, MOVED) = add, (*add_then)(void *, void *, MOVED) = add;
    void *commands = recording->commands;
    if (moves_take_properties)
        CHECK(add_now(commands, NULL, NULL, memory, other, first, second, bytes, AFTER_THE_LAST));
    else
        CHECK(add_then(commands, NULL, memory, other, first, second, bytes, AFTER_THE_LAST));
}

static inline void end_recording(struct recording *recording) {
    CHECK(finalize_recording(recording->commands));
}

/* Events. These functions are a part of samples. */

static inline cl_event new_gate(void) { return MADE(clCreateUserEvent(context, &status)); }

static inline void poll_events(int count, const cl_event *events) {
    for (cl_int done = 0, state; done < count; done += state == CL_COMPLETE) {
        CHECK(clGetEventInfo(events[done], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                             NULL));
        check(state < 0 ? state : 0, "a command");
    }
}

static inline void CL_CALLBACK on_complete(cl_event event, cl_int state, void *arrived) {
    check(state, "a command");
    sem_post(arrived);
}

static inline void await_callbacks(int count, const cl_event *events) {
    for (int i = 0; i < count; i++)
        CHECK(clSetEventCallback(events[i], CL_COMPLETE, on_complete, arrivals()));
    await_arrivals(count);
}

/* The events of a loop's earlier passes. As in the cell, none is released inside the sample. */
static __thread cl_event *set_aside;
static __thread size_t set_aside_count, set_aside_room;

/* Makes room for another event. The last one stays valid until `release`. */
static inline cl_event *emptied(cl_event *place) {
    if (set_aside_count == set_aside_room) {
        set_aside_room = 2 * set_aside_room + 64;
        set_aside = (cl_event *)realloc(set_aside, set_aside_room * sizeof *set_aside);
        check(!set_aside, "realloc");
    }
    if (*place)
        set_aside[set_aside_count++] = *place;
    return place;
}

static inline void release(int count, cl_event *events) {
    while (set_aside_count)
        CHECK(clReleaseEvent(set_aside[--set_aside_count]));
    for (int i = 0; i < count; events[i++] = NULL)
        if (events[i])
            CHECK(clReleaseEvent(events[i]));
}
