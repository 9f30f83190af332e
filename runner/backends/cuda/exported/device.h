/* Opens a card through CUDA's driver API, and makes its streams, buffers and kernels. */
#include <cuda.h>
#include <nvrtc.h>

static CUdevice device;
static CUcontext context;
static CUstream setup_stream;

static inline void enter_thread(void) { CHECK(cuCtxSetCurrent(context)); }

static inline void open_device(int index) {
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, index));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    enter_thread();
    CHECK(cuStreamCreate(&setup_stream, CU_STREAM_NON_BLOCKING));
}

enum priority { USUAL_PRIORITY, LOW_PRIORITY, MEDIUM_PRIORITY, HIGH_PRIORITY };

static inline CUstream new_stream(enum priority priority, CUsynchronizationPolicy policy) {
    CUstream stream;
    int low, high;
    CHECK(cuCtxGetStreamPriorityRange(&low, &high));
    int numbers[] = {0, low, (low + high) >> 1, high};
    CHECK(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, numbers[priority]));
    CUstreamAttrValue value = {.syncPolicy = policy};
    if (policy != CU_SYNC_POLICY_AUTO)
        CHECK(cuStreamSetAttribute(stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
    return stream;
}

/* Memory */

struct buffer {
    size_t bytes;
    CUdeviceptr pointer;       /* what a kernel gets */
    char *view;                /* the buffer itself, where the host may touch it */
    char *outgoing, *incoming; /* what a write sends, and where a read arrives */
    CUarray image;
    size_t height, depth;
    int is_absent;
};

static inline CUmemLocation the_device(void) {
    return (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
}

static inline CUmemLocation the_host(void) { return (CUmemLocation){CU_MEM_LOCATION_TYPE_HOST}; }

static CUmemoryPool pool;

/* It keeps what is given back to it. By default a pool returns that at each wait. */
static inline void open_pool(void) {
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = the_device()};
    CHECK(cuMemPoolCreate(&pool, &properties));
    CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(cuuint64_t){-1}));
}

static inline struct buffer new_pool_memory(size_t bytes) {
    struct buffer made = {bytes};
    CHECK(cuMemAllocFromPoolAsync(&made.pointer, bytes, pool, setup_stream));
    CHECK(cuStreamSynchronize(setup_stream));
    return made;
}

static inline struct buffer new_memory(size_t bytes) {
    struct buffer made = {bytes};
    CHECK(cuMemAlloc(&made.pointer, bytes));
    return made;
}

static inline struct buffer new_managed_memory(size_t bytes) {
    struct buffer made = {bytes};
    CHECK(cuMemAllocManaged(&made.pointer, bytes, CU_MEM_ATTACH_GLOBAL));
    made.view = (char *)made.pointer;
    return made;
}

static inline struct buffer on_the_host(size_t bytes, void *view) {
    struct buffer made = {bytes, .view = view};
    CHECK(cuMemHostGetDevicePointer(&made.pointer, view, 0));
    return made;
}

static inline char *host_alloc(size_t bytes, unsigned flags) {
    void *made;
    CHECK(cuMemHostAlloc(&made, bytes, flags));
    return memset(made, 0, bytes);
}

static inline char *pinned_bytes(size_t bytes) { return host_alloc(bytes, 0); }

static inline struct buffer new_pinned_memory(size_t bytes) {
    return on_the_host(bytes, pinned_bytes(bytes));
}

static inline struct buffer new_mapped_memory(size_t bytes) {
    return on_the_host(bytes, host_alloc(bytes, CU_MEMHOSTALLOC_DEVICEMAP));
}

static inline struct buffer new_registered_memory(size_t bytes, size_t offset) {
    char *view = pageable_bytes(bytes + offset) + offset;
    CHECK(cuMemHostRegister(view, bytes, CU_MEMHOSTREGISTER_DEVICEMAP));
    return on_the_host(bytes, view);
}

/* A kernel gets a table: a texture for each of OpenCL's samplers, a surface, the sides and the
 * number of channels. A side that it lacks is 0 here. */
static inline struct buffer new_image(size_t bytes, CUarray_format format, int channels,
                                      int gives_integers, size_t width, size_t height,
                                      size_t depth) {
    enum { SAMPLERS = 32, ADDRESS_MODES = 5 };
    const CUaddress_mode modes[] = {CU_TR_ADDRESS_MODE_CLAMP, CU_TR_ADDRESS_MODE_CLAMP,
                                    CU_TR_ADDRESS_MODE_BORDER, CU_TR_ADDRESS_MODE_WRAP,
                                    CU_TR_ADDRESS_MODE_MIRROR};
    struct buffer made = {bytes, .height = height ? height : 1, .depth = depth ? depth : 1};
    CUDA_ARRAY3D_DESCRIPTOR shape = {width,  height,   depth,
                                     format, channels, CUDA_ARRAY3D_SURFACE_LDST};
    CHECK(cuArray3DCreate(&made.image, &shape));
    CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY, .res.array.hArray = made.image};
    unsigned long long table[] = {[SAMPLERS + 1] = width, made.height, made.depth, channels};
    CHECK(cuSurfObjectCreate(&table[SAMPLERS], &resource));
    for (int sampler = 0; sampler < SAMPLERS; sampler++) {
        int is_normalized = sampler % 2, address = sampler % 16 / 2, is_linear = sampler / 16;
        if (address >= ADDRESS_MODES || (is_linear && gives_integers))
            continue;
        CUDA_TEXTURE_DESC how = {{modes[address], modes[address], modes[address]},
                                 is_linear ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT,
                                 gives_integers * CU_TRSF_READ_AS_INTEGER |
                                     is_normalized * CU_TRSF_NORMALIZED_COORDINATES};
        CHECK(cuTexObjectCreate(&table[sampler], &resource, &how, NULL));
    }
    CHECK(cuMemAlloc(&made.pointer, sizeof table));
    CHECK(cuMemcpyHtoD(made.pointer, table, sizeof table));
    CHECK(cuStreamSynchronize(0));
    return made;
}

static inline void copy_image(const struct buffer *buffer, void *host, int is_write,
                              CUstream stream) {
    size_t row = buffer->bytes / buffer->height / buffer->depth;
    CUDA_MEMCPY3D copy = {.srcMemoryType = is_write ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_ARRAY,
                          .srcHost = host,
                          .srcArray = buffer->image,
                          .srcPitch = row,
                          .srcHeight = buffer->height,
                          .dstMemoryType = is_write ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_HOST,
                          .dstHost = host,
                          .dstArray = buffer->image,
                          .dstPitch = row,
                          .dstHeight = buffer->height,
                          .WidthInBytes = row,
                          .Height = buffer->height,
                          .Depth = buffer->depth};
    CHECK(cuMemcpy3DAsync(&copy, stream));
}

static inline CUresult copy_rectangle(CUdeviceptr to, size_t to_pitch, CUdeviceptr from,
                                      size_t pitch, size_t width, size_t rows, CUstream stream) {
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = from,
                          .srcPitch = pitch,
                          .srcHeight = rows,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = to,
                          .dstPitch = to_pitch,
                          .dstHeight = rows,
                          .WidthInBytes = width,
                          .Height = rows,
                          .Depth = 1};
    return cuMemcpy3DAsync(&copy, stream);
}

static inline void copy_now(struct buffer *buffer, void *host, int is_write) {
    CUdeviceptr ends[] = {buffer->pointer, (CUdeviceptr)host};
    if (buffer->image)
        copy_image(buffer, host, is_write, setup_stream);
    else
        CHECK(cuMemcpyAsync(ends[!is_write], ends[is_write], buffer->bytes, setup_stream));
    CHECK(cuStreamSynchronize(setup_stream));
}

static inline void upload(struct buffer *buffer, const void *data) {
    copy_now(buffer, (void *)data, 1);
}
static inline void download(struct buffer *buffer, void *data) { copy_now(buffer, data, 0); }

/* Kernels */

struct module {
    const char *file, **options; /* the list ends with NULL, and lasts until set_up() returns */
    CUmodule loaded;
};

static inline struct module source_of(const char *file, const char **options) {
    return (struct module){file, options};
}

static inline struct module load_ptx(const char *file) {
    struct module made = {file};
    CHECK(cuModuleLoadData(&made.loaded, read_file(file, NULL)));
    return made;
}

/* Builds a source, and returns the symbol of a kernel in it. The first build is the one loaded. */
static inline const char *compile(struct module *module, const char *name) {
    int major, minor, count = 3;
    char target[64], *text;
    CHECK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    CHECK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d%d", major, minor);
    while (module->options[count - 3])
        count++;
    const char *options[count], *symbol;
    options[0] = target, options[1] = "-Ikernels/include", options[2] = "-I" CUDA_HEADERS;
    memcpy(options + 3, module->options, (count - 3) * sizeof *options);

    nvrtcProgram program;
    size_t size;
    CHECK(nvrtcCreateProgram(&program, read_file(module->file, NULL), module->file, 0, NULL, NULL));
    CHECK(nvrtcAddNameExpression(program, name));
    if (nvrtcCompileProgram(program, count, options)) {
        CHECK(nvrtcGetProgramLogSize(program, &size));
        CHECK(nvrtcGetProgramLog(program, text = pageable_bytes(size)));
        fail("%s does not build:\n%s", module->file, text);
    }
    CHECK(nvrtcGetLoweredName(program, name, &symbol));
    CHECK(nvrtcGetCUBINSize(program, &size));
    CHECK(nvrtcGetCUBIN(program, text = pageable_bytes(size)));
    if (!module->loaded)
        CHECK(cuModuleLoadData(&module->loaded, text));
    return symbol;
}

static inline CUfunction function_of(struct module *module, const char *name, int local_bytes) {
    enum { LOCAL_BYTES_UNASKED = 48 * 1024 };
    CUfunction function;
    const char *symbol = module->options ? compile(module, name) : name;
    CHECK(cuModuleGetFunction(&function, module->loaded, symbol));
    if (local_bytes > LOCAL_BYTES_UNASKED)
        CHECK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 local_bytes));
    return function;
}

/* As cuLaunchKernel, for a kernel that may start while the last one runs. */
static inline CUresult launch_early(CUfunction kernel, unsigned x, unsigned y, unsigned z,
                                    unsigned block_x, unsigned block_y, unsigned block_z,
                                    unsigned local_bytes, CUstream stream, void **arguments,
                                    void **extra) {
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {x, y, z, block_x, block_y, block_z, local_bytes, stream, &early, 1};
    return cuLaunchKernelEx(&config, kernel, arguments, extra);
}

/* Graphs. The commands between a start and an end go into one. */

enum renewal { AHEAD, AGAIN, UPDATE }; /* the last two are a part of samples */

static inline void start_recording(CUstream stream) {
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
}

static inline void make_runnable(CUgraphExec *runnable, CUgraph graph, CUstream stream,
                                 enum renewal renewal) {
    if (*runnable && renewal == UPDATE) {
        CHECK(cuGraphExecUpdate(*runnable, graph, &(CUgraphExecUpdateResultInfo){0}));
    } else {
        if (*runnable)
            CHECK(cuGraphExecDestroy(*runnable));
        CHECK(cuGraphInstantiate(runnable, graph, 0));
    }
    CHECK(cuGraphDestroy(graph));
    if (renewal == AHEAD) {
        CHECK(cuGraphUpload(*runnable, stream));
        CHECK(cuStreamSynchronize(stream));
    }
}

static inline void end_recording(CUgraphExec *runnable, CUstream stream, enum renewal renewal) {
    CUgraph graph;
    CHECK(cuStreamEndCapture(stream, &graph));
    make_runnable(runnable, graph, stream, renewal);
}

/* The same for the body of a `while` node. The kernel `go_on` ends each of its rounds. */
static CUgraph repeating;
static CUgraphConditionalHandle condition;

static inline void start_repeating(CUstream stream) {
    CUcontext current;
    CUgraphNode node;
    CHECK(cuCtxGetCurrent(&current));
    CHECK(cuGraphCreate(&repeating, 0));
    CHECK(cuGraphConditionalHandleCreate(&condition, repeating, current, 1,
                                         CU_GRAPH_COND_ASSIGN_DEFAULT));
    CUgraphNodeParams loop = {
        .type = CU_GRAPH_NODE_TYPE_CONDITIONAL,
        .conditional = {condition, CU_GRAPH_COND_TYPE_WHILE, .size = 1, .ctx = current}};
    CHECK(cuGraphAddNode(&node, repeating, NULL, NULL, 0, &loop));
    CHECK(cuStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], NULL, NULL, 0,
                                      CU_STREAM_CAPTURE_MODE_RELAXED));
}

static inline void end_repeating(CUgraphExec *runnable, CUstream stream, CUfunction go_on,
                                 CUdeviceptr until, unsigned rounds) {
    CUgraph body;
    void *arguments[] = {&condition, &until, &rounds};
    CHECK(cuLaunchKernel(go_on, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
    CHECK(cuStreamEndCapture(stream, &body));
    make_runnable(runnable, repeating, stream, AHEAD);
}

/* Events */

static inline CUevent event_with(unsigned flags) {
    CUevent event;
    CHECK(cuEventCreate(&event, flags));
    return event;
}

/* A stream waits until the host has stored `opening` in the word. */
struct gate {
    char *word;
    uint32_t opening;
};

static inline struct gate new_gate(void) {
    return (struct gate){host_alloc(sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP)};
}

static inline void poll_event(CUevent event) {
    CUresult result;
    while ((result = cuEventQuery(event)) == CUDA_ERROR_NOT_READY) {
    }
    check(result, "a command");
}

static inline void on_arrival(void *arrived) { sem_post(arrived); }

/* No host function runs after a kernel's fault, so a long wait asks the driver now and then. */
static inline void await_host_functions(int count) {
    while (count) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec++;
        if (sem_timedwait(arrivals(), &deadline) == 0) {
            count--;
        } else {
            CUresult result = cuStreamQuery(NULL);
            check(result == CUDA_ERROR_NOT_READY ? 0 : result, "a command");
        }
    }
}
