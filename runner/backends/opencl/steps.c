/* The steps that call OpenCL. Handles are void *, and the constants are the standard's. */
#include <errno.h>
#include <semaphore.h>

#include "../steps.h"

#define CL_COMPLETE 0
#define CL_MEM_OBJECT_ALLOCATION_FAILURE -4
#define CL_EVENT_COMMAND_EXECUTION_STATUS 0x11D3
#define CL_PROFILING_COMMAND_QUEUED 0x1280

/* The codes of pointers, as memories and as arguments. Any other argument's code is its size. */
enum { SVM = 0, USM = -1 };
/* Intel's USM has calls of its own, which take what those for SVM do. */
#define FOR_POINTER(code, svm, usm) ((code) == USM ? cl->usm : cl->svm)
#define COPY_POINTER(memory) FOR_POINTER((memory)->code, clEnqueueSVMMemcpy, clEnqueueMemcpyINTEL)
#define FILL_POINTER(memory) FOR_POINTER((memory)->code, clEnqueueSVMMemFill, clEnqueueMemFillINTEL)
#define SET_POINTER(code) FOR_POINTER(code, clSetKernelArgSVMPointer, clSetKernelArgMemPointerINTEL)
/* To allocate, a memory has its context as `owner`, and the call's `flags`. `source` is a cl_mem's
 * host pointer, or USM's device. USM has one of these for flags. */
enum { USM_HOST, USM_DEVICE, USM_SHARED };
enum { ALIGNMENT = 128, CL_MIGRATE_MEM_OBJECT_HOST = 1 };

// clang-format off
#define EVENTS uint32_t, void **, void **
#define SIZES const size_t *
#define REGION SIZES, SIZES, size_t, size_t
#define RECTANGLES SIZES, SIZES, SIZES, size_t, size_t, size_t, size_t
#define POINTS uint32_t, const uint32_t *, uint32_t *, void *
#define FILLED void *, void *, size_t, size_t, size_t, POINTS
#define USM_ASKED void *, size_t, uint32_t, int *
#define CALLS(CALL) \
    CALL(clEnqueueNDRangeKernel, int, (void *, void *, uint32_t, SIZES, SIZES, SIZES, EVENTS)) \
    CALL(clEnqueueCommandBufferKHR, int, (uint32_t, void **, void *, EVENTS)) \
    CALL(clCreateCommandBufferKHR, void *, (uint32_t, void *const *, const uint64_t *, int *)) \
    CALL(clCommandNDRangeKernelKHR, int, \
         (void *, void *, void *, void *, uint32_t, SIZES, SIZES, SIZES, POINTS)) \
    CALL(clCommandFillBufferKHR, int, (void *, void *, void *, FILLED)) \
    CALL(clCommandCopyBufferKHR, int, (void *, void *, void *, FILLED)) \
    CALL(clFinalizeCommandBufferKHR, int, (void *)) \
    CALL(clReleaseCommandBufferKHR, int, (void *)) \
    CALL(clEnqueueWriteBuffer, int, (void *, void *, uint32_t, size_t, size_t, void *, EVENTS)) \
    CALL(clEnqueueReadBuffer, int, (void *, void *, uint32_t, size_t, size_t, void *, EVENTS)) \
    CALL(clEnqueueWriteImage, int, (void *, void *, uint32_t, REGION, void *, EVENTS)) \
    CALL(clEnqueueReadImage, int, (void *, void *, uint32_t, REGION, void *, EVENTS)) \
    CALL(clEnqueueFillBuffer, int, (void *, void *, void *, size_t, size_t, size_t, EVENTS)) \
    CALL(clEnqueueCopyBuffer, int, (void *, void *, void *, size_t, size_t, size_t, EVENTS)) \
    CALL(clEnqueueWriteBufferRect, int, (void *, void *, uint32_t, RECTANGLES, void *, EVENTS)) \
    CALL(clEnqueueReadBufferRect, int, (void *, void *, uint32_t, RECTANGLES, void *, EVENTS)) \
    CALL(clEnqueueCopyBufferRect, int, (void *, void *, void *, RECTANGLES, EVENTS)) \
    CALL(clEnqueueMigrateMemObjects, int, (void *, uint32_t, void **, uint64_t, EVENTS)) \
    CALL(clEnqueueSVMMigrateMem, int, (void *, uint32_t, void **, SIZES, uint64_t, EVENTS)) \
    CALL(clEnqueueMigrateMemINTEL, int, (void *, void *, size_t, uint64_t, EVENTS)) \
    CALL(clEnqueueNativeKernel, int, \
         (void *, void (*)(void *), const void *, size_t, uint32_t, void *, void *, EVENTS)) \
    CALL(clCreateBuffer, void *, (void *, uint64_t, size_t, void *, int *)) \
    CALL(clReleaseMemObject, int, (void *)) \
    CALL(clSVMAlloc, void *, (void *, uint64_t, size_t, uint32_t)) \
    CALL(clSVMFree, void, (void *, void *)) \
    CALL(clHostMemAllocINTEL, void *, (void *, USM_ASKED)) \
    CALL(clDeviceMemAllocINTEL, void *, (void *, void *, USM_ASKED)) \
    CALL(clSharedMemAllocINTEL, void *, (void *, void *, USM_ASKED)) \
    CALL(clMemFreeINTEL, int, (void *, void *)) \
    CALL(clEnqueueSVMMemFill, int, (void *, void *, void *, size_t, size_t, EVENTS)) \
    CALL(clEnqueueBarrierWithWaitList, int, (void *, EVENTS)) \
    CALL(clSetKernelArg, int, (void *, uint32_t, size_t, const void *)) \
    CALL(clSetKernelArgSVMPointer, int, (void *, uint32_t, const void *)) \
    CALL(clEnqueueMapBuffer, void *, \
         (void *, void *, uint32_t, uint64_t, size_t, size_t, EVENTS, int *)) \
    CALL(clEnqueueUnmapMemObject, int, (void *, void *, void *, EVENTS)) \
    CALL(clEnqueueSVMMemcpy, int, (void *, uint32_t, void *, const void *, size_t, EVENTS)) \
    CALL(clEnqueueSVMMap, int, (void *, uint32_t, uint64_t, void *, size_t, EVENTS)) \
    CALL(clEnqueueSVMUnmap, int, (void *, void *, EVENTS)) \
    CALL(clEnqueueMemcpyINTEL, int, (void *, uint32_t, void *, const void *, size_t, EVENTS)) \
    CALL(clEnqueueMemFillINTEL, int, (void *, void *, void *, size_t, size_t, EVENTS)) \
    CALL(clSetKernelArgMemPointerINTEL, int, (void *, uint32_t, const void *)) \
    CALL(clFlush, int, (void *)) \
    CALL(clFinish, int, (void *)) \
    CALL(clWaitForEvents, int, (uint32_t, void **)) \
    CALL(clGetEventInfo, int, (void *, uint32_t, size_t, void *, size_t *)) \
    CALL(clGetEventProfilingInfo, int, (void *, uint32_t, size_t, void *, size_t *)) \
    CALL(clSetEventCallback, int, (void *, int, void (*)(void *, int, void *), void *)) \
    CALL(clCreateUserEvent, void *, (void *, int *)) \
    CALL(clSetUserEventStatus, int, (void *, int)) \
    CALL(clReleaseEvent, int, (void *))

struct calls { CALLS(AS_MEMBER) };
// clang-format on

/* A lane's state: mostly how the driver's thread tells it of completed events. */
struct callbacks {
    sem_t arrived;
    int error;
    void *flushed; /* the queue that a spinning host waits for */
};

static void prepare(struct lane *lane) {
    sem_init(&((struct callbacks *)lane->state)->arrived, 0, 0);
}

static void on_complete(void *event, int status, void *state) {
    struct callbacks *callbacks = state;
    (void)event;
    if (status < 0)
        __atomic_store_n(&callbacks->error, status, __ATOMIC_RELAXED);
    sem_post(&callbacks->arrived);
}

static int await_callbacks(struct lane *lane, uint32_t count, void **events) {
    const struct calls *cl = lane->calls;
    struct callbacks *callbacks = lane->state;
    int error = 0;
    uint32_t set = 0;
    while (set < count &&
           !(error = cl->clSetEventCallback(events[set], CL_COMPLETE, on_complete, callbacks)))
        set++;
    while (set)
        if (sem_wait(&callbacks->arrived) == 0 || errno != EINTR)
            set--;
    return error ? error : __atomic_exchange_n(&callbacks->error, 0, __ATOMIC_RELAXED);
}

static inline int status_of(const struct calls *cl, void *event, int *status) {
    int error =
        cl->clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *status, status, NULL);
    return error ? error : *status < 0 ? *status : 0;
}

static const size_t origin[DIMENSIONS];

static int allocate(const struct calls *cl, struct memory *m) {
    int error = 0;
    if (!m->is_pointer)
        m->handle = cl->clCreateBuffer(m->owner, m->flags, m->bytes, m->source, &error);
    else if (m->code == SVM)
        m->handle = cl->clSVMAlloc(m->owner, m->flags, m->bytes, ALIGNMENT);
    else if (m->flags == USM_HOST)
        m->handle = cl->clHostMemAllocINTEL(m->owner, NULL, m->bytes, ALIGNMENT, &error);
    else
        m->handle = (m->flags == USM_DEVICE ? cl->clDeviceMemAllocINTEL : cl->clSharedMemAllocINTEL)(
            m->owner, m->source, NULL, m->bytes, ALIGNMENT, &error);
    return error || m->handle ? error : CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

static int release(const struct calls *cl, const struct memory *m) {
    if (!m->is_pointer)
        return cl->clReleaseMemObject(m->handle);
    if (m->code == USM)
        return cl->clMemFreeINTEL(m->owner, m->handle);
    cl->clSVMFree(m->owner, m->handle);
    return DONE;
}

static int move_rectangle(const struct calls *cl, const struct step *step, uint32_t count,
                          void **list, void **event) {
    size_t pitch = step->pitch, other = step->other_pitch;
    size_t start[] = {step->offset % pitch, step->offset / pitch, 0};
    size_t region[] = {step->nbytes, step->rows, 1};
    if (step->op == Copy) {
        size_t to[] = {step->target_offset % other, step->target_offset / other, 0};
        return cl->clEnqueueCopyBufferRect(step->queue, step->memory->handle, step->target->handle,
                                           start, to, region, pitch, 0, other, 0, count, list,
                                           event);
    }
    return (step->op == Write ? cl->clEnqueueWriteBufferRect : cl->clEnqueueReadBufferRect)(
        step->queue, step->memory->handle, step->blocking, start, origin, region, pitch, 0, other,
        0, step->host, count, list, event);
}

/* extensions.py makes it. Provisional versions order commands by sync points alone. */
struct recording {
    void *commands;
    const uint64_t *properties;
    uint32_t moves_take_properties, count, last;
};

/* A fill's parameters and a copy's have the same types, and gained one in version 0.9.5. */
static int record_move(const struct calls *cl, const struct step *step, const uint32_t *last) {
    struct recording *r = step->handle;
    int is_fill = step->op == Fill;
    void *memory = step->memory->handle, *other = is_fill ? step->host : step->target->handle;
    size_t first = is_fill ? step->host_bytes : step->offset;
    size_t second = is_fill ? step->offset : step->target_offset;
    void (*add)(void) =
        (void (*)(void))(is_fill ? cl->clCommandFillBufferKHR : cl->clCommandCopyBufferKHR);
#define MOVED memory, other, first, second, step->nbytes, last != NULL, last, &r->last, NULL
    if (r->moves_take_properties)
        return ((int (*)(void *, void *, void *, FILLED))add)(r->commands, NULL, NULL, MOVED);
    return ((int (*)(void *, void *, FILLED))add)(r->commands, NULL, MOVED);
}

static int record(const struct calls *cl, const struct step *step) {
    struct recording *r = step->handle;
    if (step->op == EndRecording)
        return cl->clFinalizeCommandBufferKHR(r->commands);
    if (step->op == BeginRecording) {
        int error = r->commands ? cl->clReleaseCommandBufferKHR(r->commands) : 0;
        r->count = 0;
        r->commands =
            error ? NULL : cl->clCreateCommandBufferKHR(1, &step->queue, r->properties, &error);
        return error;
    }
    uint32_t point = r->last, *last = r->count++ ? &point : NULL;
    if (step->op != Launch)
        return record_move(cl, step, last);
    const struct launch *l = step->launch;
    return cl->clCommandNDRangeKernelKHR(
        r->commands, NULL, NULL, l->kernel, l->dimensions, l->global_offset, l->global_size,
        l->local_size[0] ? l->local_size : NULL, last != NULL, last, &r->last, NULL);
}

static int perform(struct lane *lane, const struct step *step, int64_t *row) {
    const struct calls *cl = lane->calls;
    uint32_t count = step->after_count, blocking = step->blocking;
    void *queue = step->queue, **list = count ? lane->wait_list : NULL;
    void **event = step->event == NONE ? NULL : &lane->events[step->event];
    struct memory *m = step->memory;
    int error = 0, status;
    if (step->pitch)
        return move_rectangle(cl, step, count, list, event);
    if (step->handle && (step->op == Launch || step->op == Fill || step->op == Copy))
        return record(cl, step);

    switch (step->op) {
    case Launch: {
        const struct launch *l = step->launch;
        const size_t *local = l->local_size[0] ? l->local_size : NULL;
        for (int left = step->count; left && !error; left--)
            error = cl->clEnqueueNDRangeKernel(queue, l->kernel, l->dimensions, l->global_offset,
                                               l->global_size, local, count, list,
                                               left == 1 ? event : NULL);
        return error;
    }
    case BeginRecording:
    case EndRecording:
        return record(cl, step);
    case Replay:
        return cl->clEnqueueCommandBufferKHR(0, NULL, ((struct recording *)step->handle)->commands,
                                             count, list, event);
    case SetArgument: {
        const struct launch *l = step->launch;
        if (m) /* which is newly allocated */
            return m->is_pointer
                       ? SET_POINTER(m->code)(l->kernel, step->index, m->handle)
                       : cl->clSetKernelArg(l->kernel, step->index, sizeof m->handle, &m->handle);
        int code = l->argument_types[step->index];
        if (code == SVM || code == USM)
            return SET_POINTER(code)(l->kernel, step->index, l->arguments[step->index]);
        return cl->clSetKernelArg(l->kernel, step->index, code, l->arguments[step->index]);
    }
    case Write:
        if (m->is_pointer)
            return COPY_POINTER(m)(queue, blocking, (char *)m->handle + step->offset, step->host,
                                   step->nbytes, count, list, event);
        if (m->region[0])
            return cl->clEnqueueWriteImage(queue, m->handle, blocking, origin, m->region, 0, 0,
                                           step->host, count, list, event);
        return cl->clEnqueueWriteBuffer(queue, m->handle, blocking, step->offset, step->nbytes,
                                        step->host, count, list, event);
    case Read:
        if (m->is_pointer)
            return COPY_POINTER(m)(queue, blocking, step->host, (char *)m->handle + step->offset,
                                   step->nbytes, count, list, event);
        if (m->region[0])
            return cl->clEnqueueReadImage(queue, m->handle, blocking, origin, m->region, 0, 0,
                                          step->host, count, list, event);
        return cl->clEnqueueReadBuffer(queue, m->handle, blocking, step->offset, step->nbytes,
                                       step->host, count, list, event);
    case Fill:
        if (m->is_pointer)
            return FILL_POINTER(m)(queue, (char *)m->handle + step->offset, step->host,
                                   step->host_bytes, step->nbytes, count, list, event);
        return cl->clEnqueueFillBuffer(queue, m->handle, step->host, step->host_bytes, step->offset,
                                       step->nbytes, count, list, event);
    case Copy:
        if (m->is_pointer)
            return COPY_POINTER(m)(queue, 0, (char *)step->target->handle + step->target_offset,
                                   (char *)m->handle + step->offset, step->nbytes, count, list,
                                   event);
        return cl->clEnqueueCopyBuffer(queue, m->handle, step->target->handle, step->offset,
                                       step->target_offset, step->nbytes, count, list, event);
    case Alloc:
        return allocate(cl, m);
    case Free:
        return release(cl, m);
    case Prefetch: {
        uint64_t flags = step->to_host ? CL_MIGRATE_MEM_OBJECT_HOST : 0;
        if (!m->is_pointer)
            return cl->clEnqueueMigrateMemObjects(queue, 1, &m->handle, flags, count, list, event);
        if (m->code == USM)
            return cl->clEnqueueMigrateMemINTEL(queue, m->handle, m->bytes, flags, count, list,
                                                event);
        return cl->clEnqueueSVMMigrateMem(queue, 1, &m->handle, &m->bytes, flags, count, list,
                                          event);
    }
    case HostTask:
        return cl->clEnqueueNativeKernel(queue, step->task, &step->nanoseconds,
                                         sizeof step->nanoseconds, 0, NULL, NULL, count, list,
                                         event);
    case Barrier:
        return cl->clEnqueueBarrierWithWaitList(queue, count, list, event);
    case Map:
        if (m->is_pointer) {
            m->view = m->handle;
            return cl->clEnqueueSVMMap(queue, blocking, step->flags, m->handle, m->bytes, count,
                                       list, event);
        }
        m->view = cl->clEnqueueMapBuffer(queue, m->handle, blocking, step->flags, 0, m->bytes,
                                         count, list, event, &error);
        return error;
    case Unmap:
        if (m->is_pointer)
            return cl->clEnqueueSVMUnmap(queue, m->handle, count, list, event);
        return cl->clEnqueueUnmapMemObject(queue, m->handle, m->view, count, list, event);
    case Flush:
        return cl->clFlush(((struct callbacks *)lane->state)->flushed = queue);
    case Finish:
        return cl->clFinish(queue);
    case Wait:
        return cl->clWaitForEvents(count, list);
    case Poll:
        for (uint32_t done = 0; done < count && !error; done += !error && status == CL_COMPLETE)
            error = status_of(cl, list[done], &status);
        return error;
    case Callback:
        return await_callbacks(lane, count, list);
    case Gate:
        *event = cl->clCreateUserEvent(step->handle, &error);
        return error;
    case Open:
        return cl->clSetUserEventStatus(list[0], CL_COMPLETE);
    case Status:
        error = status_of(cl, list[0], &status);
        row[step->column] = !error && status == CL_COMPLETE;
        return error;
    case Collect:
        /* A stamp that the driver withholds stays zero, which flags the command. A command that
         * a jump passed over has no event. */
        for (int i = 0; i < STAMPS; i++)
            if (!list[0] || cl->clGetEventProfilingInfo(list[0], CL_PROFILING_COMMAND_QUEUED + i,
                                                        sizeof *row, &row[step->column + i], NULL))
                row[step->column + i] = 0;
        return 0;
    case Release:
        for (int i = 0; i < lane->event_count && !error; i++) {
            error = lane->events[i] ? cl->clReleaseEvent(lane->events[i]) : 0;
            lane->events[i] = NULL;
        }
        return error;
    }
    return CALL_FAILED;
}

static int failure(struct lane *lane) {
    void *queue = ((struct callbacks *)lane->state)->flushed;
    return queue ? ((const struct calls *)lane->calls)->clFlush(queue) : 0;
}

static const char *const call_names[] = {CALLS(AS_NAME) NULL};
const struct backend backend = {call_names, sizeof(struct callbacks), prepare, perform, failure};
