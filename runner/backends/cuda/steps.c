/* The steps that call CUDA's driver API. Its error codes are positive, so they are negated. */
#include <semaphore.h>
#include <string.h>
#include <time.h>

#include "../steps.h"

enum { CUDA_ERROR_NOT_READY = 600, CU_STREAM_WAIT_VALUE_GEQ = 0 };
enum { CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
enum { CU_STREAM_CAPTURE_MODE_RELAXED = 2 };
enum { CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_ARRAY = 3, CU_MEMORYTYPE_UNIFIED = 4 };
enum { CU_MEM_ATTACH_GLOBAL = 1, CU_MEM_LOCATION_TYPE_DEVICE = 1, CU_MEM_LOCATION_TYPE_HOST = 2 };
/* A memory's `code`, as memories.py numbers them. To allocate, POOL has its pool as `owner`, and
 * REGISTERED its bytes as `source`; that and PINNED have `flags`. */
enum { DEVICE, POOL, MANAGED, PINNED, REGISTERED };
enum { STARTED = 2, ENDED = 3 }; /* among a command's stamps */
#define NS_PER_MS 1e6
#define NS_PER_S 1000000000

/* CUDA_MEMCPY3D. */
struct copy_3d {
    struct side {
        size_t x, y, z, level;
        int type;
        void *host, *device, *array, *reserved;
        size_t pitch, height;
    } from, to;
    size_t row_bytes, height, depth;
};

struct location {
    int type, id;
};

/* CUlaunchConfig, and the one CUlaunchAttribute that it can have here. */
struct configuration {
    unsigned grid[3], block[3], local_bytes;
    void *stream;
    const struct attribute {
        int64_t id;
        int value[16];
    } *attributes;
    unsigned attribute_count;
};

static const struct attribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};

// clang-format off
#define THREE unsigned, unsigned, unsigned
#define CALLS(CALL) \
    CALL(cuLaunchKernel, int, (void *, THREE, THREE, unsigned, void *, void **, void **)) \
    CALL(cuLaunchKernelEx, int, (const struct configuration *, void *, void **, void **)) \
    CALL(cuGraphLaunch, int, (void *, void *)) \
    CALL(cuStreamBeginCapture, int, (void *, int)) \
    CALL(cuStreamBeginCaptureToGraph, int, (void *, void *, void *, void *, size_t, int)) \
    CALL(cuStreamEndCapture, int, (void *, void **)) \
    CALL(cuGraphInstantiateWithFlags, int, (void **, void *, unsigned long long)) \
    CALL(cuGraphExecUpdate, int, (void *, void *, void *)) \
    CALL(cuGraphUpload, int, (void *, void *)) \
    CALL(cuGraphExecDestroy, int, (void *)) \
    CALL(cuGraphDestroy, int, (void *)) \
    CALL(cuMemcpyAsync, int, (void *, const void *, size_t, void *)) \
    CALL(cuMemcpy3DAsync, int, (const struct copy_3d *, void *)) \
    CALL(cuMemsetD8Async, int, (void *, uint8_t, size_t, void *)) \
    CALL(cuMemsetD16Async, int, (void *, uint16_t, size_t, void *)) \
    CALL(cuMemsetD32Async, int, (void *, uint32_t, size_t, void *)) \
    CALL(cuMemPrefetchAsync, int, (void *, size_t, struct location, unsigned, void *)) \
    CALL(cuMemAlloc, int, (void **, size_t)) \
    CALL(cuMemAllocFromPoolAsync, int, (void **, size_t, void *, void *)) \
    CALL(cuMemAllocManaged, int, (void **, size_t, unsigned)) \
    CALL(cuMemHostAlloc, int, (void **, size_t, unsigned)) \
    CALL(cuMemHostRegister, int, (void *, size_t, unsigned)) \
    CALL(cuMemHostGetDevicePointer, int, (void **, void *, unsigned)) \
    CALL(cuMemFree, int, (void *)) \
    CALL(cuMemFreeAsync, int, (void *, void *)) \
    CALL(cuMemFreeHost, int, (void *)) \
    CALL(cuMemHostUnregister, int, (void *)) \
    CALL(cuStreamSynchronize, int, (void *)) \
    CALL(cuStreamQuery, int, (void *)) \
    CALL(cuStreamWaitEvent, int, (void *, void *, unsigned)) \
    CALL(cuStreamWaitValue32, int, (void *, void *, uint32_t, unsigned)) \
    CALL(cuLaunchHostFunc, int, (void *, void (*)(void *), void *)) \
    CALL(cuEventRecord, int, (void *, void *)) \
    CALL(cuEventQuery, int, (void *)) \
    CALL(cuEventSynchronize, int, (void *)) \
    CALL(cuEventElapsedTime, int, (float *, void *, void *))

struct calls { CALLS(AS_MEMBER) };
// clang-format on

/* What a lane keeps as a step's event. streams.py makes it, and leaves null what is not needed. */
struct marker {
    void *stream, *start, *end, *epoch;
    uint32_t *gate;   /* a word that the device sees */
    uint32_t opening; /* the value with which the host will open it */
};

/* A recording, which graphs.py makes. One that repeats has the body of a `while` node in `whole`. */
struct graph {
    void *runnable, *whole, *body, *go_on, **arguments;
};

struct state {
    sem_t arrived; /* a host function */
    /* Times between events are floats, so they are taken from an event of the same sample. */
    void *base;
    int64_t base_ns;
};

static void prepare(struct lane *lane) { sem_init(&((struct state *)lane->state)->arrived, 0, 0); }

static void on_arrival(void *state) { sem_post(&((struct state *)state)->arrived); }

/* A kernel's fault is the whole context's, so the default stream tells of it. */
static int failure(struct lane *lane) {
    int error = ((const struct calls *)lane->calls)->cuStreamQuery(NULL);
    return error == CUDA_ERROR_NOT_READY ? 0 : -error;
}

static struct timespec next_look(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    int64_t ns = time.tv_nsec + LOOK_AGAIN_NS;
    return (struct timespec){time.tv_sec + ns / NS_PER_S, ns % NS_PER_S};
}

/* No host function runs after a fault. */
static int await_host_functions(struct lane *lane, int count, struct marker **list) {
    const struct calls *cu = lane->calls;
    struct state *state = lane->state;
    int error = 0, set = 0;
    while (set < count && !(error = cu->cuLaunchHostFunc(list[set]->stream, on_arrival, state)))
        set++;
    while (set && !error) {
        struct timespec deadline = next_look();
        if (sem_timedwait(&state->arrived, &deadline) == 0)
            set--;
        else
            error = -failure(lane);
    }
    return error;
}

static inline int launch(const struct calls *cu, const struct step *step) {
    const struct launch *l = step->launch;
    const size_t *grid = l->global_size, *block = l->local_size;
    if (l->starts_early) {
        struct configuration how = {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]},
                                    l->local_bytes, step->queue, &early, 1};
        return cu->cuLaunchKernelEx(&how, l->kernel, l->arguments, NULL);
    }
    return cu->cuLaunchKernel(l->kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                              l->local_bytes, step->queue, l->arguments, NULL);
}

static int begin_recording(const struct calls *cu, const struct graph *graph, void *stream) {
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    return graph->body ? cu->cuStreamBeginCaptureToGraph(stream, graph->body, NULL, NULL, 0, mode)
                       : cu->cuStreamBeginCapture(stream, mode);
}

static int make_runnable(const struct calls *cu, struct graph *graph, void *captured, int renewal) {
    void *why_not[3]; /* CUgraphExecUpdateResultInfo */
    if (graph->runnable && renewal == UPDATE)
        return cu->cuGraphExecUpdate(graph->runnable, captured, why_not);
    int error = graph->runnable ? cu->cuGraphExecDestroy(graph->runnable) : 0;
    graph->runnable = NULL;
    return error ? error : cu->cuGraphInstantiateWithFlags(&graph->runnable, captured, 0);
}

static int end_recording(const struct calls *cu, const struct step *step) {
    struct graph *graph = step->handle;
    void *stream = step->queue, *captured = NULL;
    int error = 0;
    if (graph->body)
        error = cu->cuLaunchKernel(graph->go_on, 1, 1, 1, 1, 1, 1, 0, stream, graph->arguments, NULL);
    error = error ? error : cu->cuStreamEndCapture(stream, &captured);
    error = error ? error : make_runnable(cu, graph, graph->body ? graph->whole : captured, step->flags);
    if (!error && !graph->body)
        error = cu->cuGraphDestroy(captured);
    if (error || step->flags != AHEAD)
        return error;
    error = cu->cuGraphUpload(graph->runnable, stream);
    return error ? error : cu->cuStreamSynchronize(stream);
}

static int copy_image(const struct calls *cu, const struct step *step) {
    const struct memory *m = step->memory;
    size_t height = m->region[1], depth = m->region[2], row_bytes = m->bytes / height / depth;
    struct side host = {
        .type = CU_MEMORYTYPE_HOST, .host = step->host, .pitch = row_bytes, .height = height};
    struct side array = {.type = CU_MEMORYTYPE_ARRAY, .array = m->handle};
    struct copy_3d copy = {step->op == Write ? host : array, step->op == Write ? array : host,
                           row_bytes, height, depth};
    return cu->cuMemcpy3DAsync(&copy, step->queue);
}

static int copy_rectangle(const struct calls *cu, const struct step *step, void *start) {
    void *elsewhere =
        step->op == Copy ? (char *)step->target->handle + step->target_offset : step->host;
    struct side own = {.type = CU_MEMORYTYPE_UNIFIED, .device = start, .pitch = step->pitch};
    struct side other = {
        .type = CU_MEMORYTYPE_UNIFIED, .device = elsewhere, .pitch = step->other_pitch};
    own.height = other.height = step->rows;
    struct copy_3d copy = {step->op == Write ? other : own, step->op == Write ? own : other,
                           step->nbytes, step->rows, 1};
    return cu->cuMemcpy3DAsync(&copy, step->queue);
}

static int allocate(const struct calls *cu, struct memory *m, void *stream) {
    switch (m->code) {
    case DEVICE:
        return cu->cuMemAlloc(&m->handle, m->bytes);
    case POOL:
        return cu->cuMemAllocFromPoolAsync(&m->handle, m->bytes, m->owner, stream);
    case MANAGED:
        return cu->cuMemAllocManaged(&m->handle, m->bytes, CU_MEM_ATTACH_GLOBAL);
    case PINNED:
        return cu->cuMemHostAlloc(&m->handle, m->bytes, m->flags);
    }
    int error = cu->cuMemHostRegister(m->source, m->bytes, m->flags);
    return error ? error : cu->cuMemHostGetDevicePointer(&m->handle, m->source, 0);
}

static int release(const struct calls *cu, const struct memory *m, void *stream) {
    switch (m->code) {
    case POOL:
        return cu->cuMemFreeAsync(m->handle, stream);
    case PINNED:
        return cu->cuMemFreeHost(m->handle);
    case REGISTERED:
        return cu->cuMemHostUnregister(m->source);
    }
    return cu->cuMemFree(m->handle);
}

/* A longer pattern repeats its first four bytes, or the step would have been refused. */
static int fill(const struct calls *cu, const struct step *step, void *start) {
    if (step->host_bytes == 1)
        return cu->cuMemsetD8Async(start, *(uint8_t *)step->host, step->nbytes, step->queue);
    if (step->host_bytes == 2)
        return cu->cuMemsetD16Async(start, *(uint16_t *)step->host, step->nbytes / 2, step->queue);
    return cu->cuMemsetD32Async(start, *(uint32_t *)step->host, step->nbytes / 4, step->queue);
}

static inline int submit(const struct calls *cu, const struct step *step) {
    char *start = step->memory ? (char *)step->memory->handle + step->offset : NULL;
    if (step->pitch)
        return copy_rectangle(cu, step, start);
    switch (step->op) {
    case Launch:
        return launch(cu, step);
    case Replay:
        return cu->cuGraphLaunch(((struct graph *)step->handle)->runnable, step->queue);
    case Write:
    case Read:
        if (step->memory->region[0])
            return copy_image(cu, step);
        if (step->op == Write)
            return cu->cuMemcpyAsync(start, step->host, step->nbytes, step->queue);
        return cu->cuMemcpyAsync(step->host, start, step->nbytes, step->queue);
    case Copy:
        return cu->cuMemcpyAsync((char *)step->target->handle + step->target_offset, start,
                                 step->nbytes, step->queue);
    case Fill:
        return fill(cu, step, start);
    case Prefetch: { /* `handle` is the number of the device */
        int type = step->to_host ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE;
        struct location to = {type, step->to_host ? 0 : (intptr_t)step->handle};
        return cu->cuMemPrefetchAsync(start, step->memory->bytes, to, 0, step->queue);
    }
    case HostTask:
        return cu->cuLaunchHostFunc(step->queue, step->task, (void *)&step->nanoseconds);
    }
    return 0; /* a barrier is only its waits */
}

/* Its waits, its work between its events, and the host's wait if it blocks. */
static inline int command(struct lane *lane, const struct step *step, struct marker **list) {
    const struct calls *cu = lane->calls;
    struct marker *own = step->own_event;
    void *stream = step->queue;
    int error = 0;
    for (int i = 0; i < step->after_count && !error; i++)
        error = list[i]->gate ? cu->cuStreamWaitValue32(stream, list[i]->gate, list[i]->opening,
                                                        CU_STREAM_WAIT_VALUE_GEQ)
                              : cu->cuStreamWaitEvent(stream, list[i]->end, 0);
    for (int left = step->count; left > 1 && !error; left--)
        error = launch(cu, step);
    if (own && own->start && !error)
        error = cu->cuEventRecord(own->start, stream);
    if (!error)
        error = submit(cu, step);
    if (own && own->end && !error)
        error = cu->cuEventRecord(own->end, stream);
    return step->blocking && !error ? cu->cuStreamSynchronize(stream) : error;
}

static int ns_between(const struct calls *cu, void *first, void *second, int64_t *ns) {
    float ms = 0;
    int error = cu->cuEventElapsedTime(&ms, first, second);
    *ns = ms * NS_PER_MS + (ms < 0 ? -0.5 : 0.5);
    return error;
}

static int collect(struct lane *lane, const struct marker *marker, int64_t *stamps) {
    const struct calls *cu = lane->calls;
    struct state *state = lane->state;
    int error = 0;
    if (!state->base)
        error = ns_between(cu, marker->epoch, state->base = marker->start, &state->base_ns);
    error = error ? error : ns_between(cu, state->base, marker->start, &stamps[STARTED]);
    error = error ? error : ns_between(cu, state->base, marker->end, &stamps[ENDED]);
    stamps[STARTED] += state->base_ns;
    stamps[ENDED] += state->base_ns;
    return error;
}

static int perform(struct lane *lane, const struct step *step, int64_t *row) {
    const struct calls *cu = lane->calls;
    struct marker **list = (struct marker **)lane->wait_list;
    int count = step->after_count, error = 0;
    if (step->event != NONE)
        lane->events[step->event] = step->own_event;

    switch (step->op) {
    case Launch:
    case Replay:
    case Write:
    case Read:
    case Copy:
    case Fill:
    case Prefetch:
    case HostTask:
    case Barrier:
        return -command(lane, step, list);
    case BeginRecording:
        return -begin_recording(cu, step->handle, step->queue);
    case EndRecording:
        return -end_recording(cu, step);
    case Alloc:
        return -allocate(cu, step->memory, step->queue);
    case Free:
        return -release(cu, step->memory, step->queue);
    case SetArgument:
        if (step->memory)
            *(void **)step->launch->arguments[step->index] = step->memory->handle;
        return DONE;
    case Flush: /* CUDA has none */
        return DONE;
    case Finish:
        return -cu->cuStreamSynchronize(step->queue);
    case Wait:
        for (int i = 0; i < count && !error; i++)
            error = cu->cuEventSynchronize(list[i]->end);
        return -error;
    case Poll:
        for (int i = 0; i < count && !error; i++)
            while ((error = cu->cuEventQuery(list[i]->end)) == CUDA_ERROR_NOT_READY) {
            }
        return -error;
    case Callback:
        return -await_host_functions(lane, count, list);
    case Gate:
        ((struct marker *)step->own_event)->opening++;
        return DONE;
    case Open:
        __atomic_store_n(list[0]->gate, list[0]->opening, __ATOMIC_RELEASE);
        return DONE;
    case Status:
        error = cu->cuEventQuery(list[0]->end);
        row[step->column] = !error;
        return error == CUDA_ERROR_NOT_READY ? DONE : -error;
    case Collect: /* a command that a jump passed over has no event */
        return list[0] ? -collect(lane, list[0], row + step->column) : DONE;
    case Release:
        memset(lane->events, 0, lane->event_count * sizeof *lane->events);
        ((struct state *)lane->state)->base = NULL;
        return DONE;
    }
    return CALL_FAILED;
}

static const char *const call_names[] = {CALLS(AS_NAME) NULL};
const struct backend backend = {call_names, sizeof(struct state), prepare, perform, failure};
