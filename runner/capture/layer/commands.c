/* The hooks for launches, waits and queues, and for the commands that no step can do. */
#include "layer.h"

#define WITH_EVENTS .events = {count, list, event}

static int on_clEnqueueNDRangeKernel(void *queue, void *kernel, unsigned dimensions,
                                     const size_t *offset, const size_t *global,
                                     const size_t *local, EVENTS) {
    struct command launch = {.verb = LAUNCH,
                             .call = "clEnqueueNDRangeKernel",
                             .queue = queue,
                             WITH_EVENTS,
                             .kernel = kernel,
                             .dimensions = dimensions,
                             .global_offset = offset,
                             .global_size = global,
                             .local_size = local};
    return RECORDED(launch, NEXT(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global,
                                                         local, count, list, event));
}

static int on_clEnqueueTask(void *queue, void *kernel, EVENTS) {
    size_t one = 1;
    struct command launch = {.verb = LAUNCH,
                             .call = "clEnqueueTask",
                             .queue = queue,
                             WITH_EVENTS,
                             .kernel = kernel,
                             .dimensions = 1,
                             .global_size = &one,
                             .local_size = &one};
    return RECORDED(launch, NEXT(clEnqueueTask)(queue, kernel, count, list, event));
}

static int on_clEnqueueMarkerWithWaitList(void *queue, EVENTS) {
    struct command marker = {
        .verb = BARRIER, .call = "clEnqueueMarker", .queue = queue, WITH_EVENTS};
    return RECORDED(marker, NEXT(clEnqueueMarkerWithWaitList)(queue, count, list, event));
}

static int on_clEnqueueBarrierWithWaitList(void *queue, EVENTS) {
    struct command barrier = {
        .verb = BARRIER, .call = "clEnqueueBarrier", .queue = queue, WITH_EVENTS};
    return RECORDED(barrier, NEXT(clEnqueueBarrierWithWaitList)(queue, count, list, event));
}

static int on_clEnqueueMarker(void *queue, void **event) {
    struct command marker = {
        .verb = BARRIER, .call = "clEnqueueMarker", .queue = queue, .events.event = event};
    return RECORDED(marker, NEXT(clEnqueueMarker)(queue, event));
}

static int on_clEnqueueBarrier(void *queue) {
    struct command barrier = {.verb = BARRIER, .call = "clEnqueueBarrier", .queue = queue};
    return RECORDED(barrier, NEXT(clEnqueueBarrier)(queue));
}

static int on_clEnqueueWaitForEvents(void *queue, unsigned count, void *const *list) {
    struct command barrier = {.verb = BARRIER,
                              .call = "clEnqueueWaitForEvents",
                              .queue = queue,
                              .events = {count, list, NULL}};
    return RECORDED(barrier, NEXT(clEnqueueWaitForEvents)(queue, count, list));
}

static int on_clFlush(void *queue) {
    struct command flush = {.verb = FLUSH, .call = "clFlush", .queue = queue};
    return RECORDED(flush, NEXT(clFlush)(queue));
}

static int on_clFinish(void *queue) {
    struct command finish = {.verb = FINISH, .call = "clFinish", .queue = queue};
    return RECORDED(finish, NEXT(clFinish)(queue));
}

/* Libraries wait for old events now and then, to be rid of them. That would make passes differ. */
static int on_clWaitForEvents(unsigned count, void *const *list) {
    if (are_known_to_have_ended(count, list))
        return NEXT(clWaitForEvents)(count, list);
    struct command wait = {.verb = WAIT, .call = "clWaitForEvents", .events = {count, list, NULL}};
    return RECORDED(wait, NEXT(clWaitForEvents)(count, list));
}

/* To ask until the thread's last command is complete is one wait, from the first question on. */
static int on_clGetEventInfo(void *event, unsigned what, size_t room, void *value, size_t *size) {
    static __thread struct {
        void *event;
        int64_t since_ns, latest_ns;
    } asking;
    enum { LONGEST_BREAK_NS = 2000000 };
    if (what != CL_EVENT_COMMAND_EXECUTION_STATUS || !value || !is_awaited(event))
        return NEXT(clGetEventInfo)(event, what, room, value, size);
    int64_t asked_ns = programs_ns(now_ns());
    if (asking.event != event || asked_ns - asking.latest_ns > LONGEST_BREAK_NS)
        asking.event = event, asking.since_ns = asked_ns;
    asking.latest_ns = asked_ns;
    int status = NEXT(clGetEventInfo)(event, what, room, value, size);
    if (status || *(int *)value != CL_COMPLETE)
        return status;
    struct command poll = {.verb = POLL,
                           .call = "clGetEventInfo",
                           .events = {1, &event, NULL},
                           .called_ns = asking.since_ns};
    asking.event = NULL;
    return RECORDED(poll, status);
}

struct callback {
    void (*notify)(void *event, int status, void *user_data);
    void *user_data;
};

static void call_back(void *event, int status, void *given) {
    struct callback callback = *(struct callback *)given;
    bool was_in_one = is_in_a_callback;
    free(given);
    is_in_a_callback = true;
    callback.notify(event, status, callback.user_data);
    is_in_a_callback = was_in_one;
}

static int on_clSetEventCallback(void *event, int when, NOTIFY) {
    remark("clSetEventCallback");
    struct callback *callback = notify ? malloc(sizeof *callback) : NULL;
    if (!callback)
        return NEXT(clSetEventCallback)(event, when, notify, user_data);
    *callback = (struct callback){notify, user_data};
    int status = NEXT(clSetEventCallback)(event, when, call_back, callback);
    if (status)
        free(callback);
    return status;
}

static void *on_clCreateUserEvent(void *context, int *status) {
    void *event = NEXT(clCreateUserEvent)(context, status);
    LOCK();
    open_user_event(event);
    UNLOCK();
    return event;
}

static int on_clSetUserEventStatus(void *event, int given) {
    remark("clSetUserEventStatus");
    int status = NEXT(clSetUserEventStatus)(event, given);
    LOCK();
    close_user_event(event);
    UNLOCK();
    return status;
}

static int on_clRetainCommandQueue(void *handle) {
    LOCK();
    struct queue *queue = find(handle, QUEUE);
    if (queue && queue->object.references)
        queue->object.references++;
    UNLOCK();
    return NEXT(clRetainCommandQueue)(handle);
}

/* Once it is gone, nothing could tell when its commands have ended. */
static int on_clReleaseCommandQueue(void *handle) {
    LOCK();
    struct queue *queue = find(handle, QUEUE);
    bool is_last = queue && queue->object.references == 1 && is_saving();
    bool may_end_a_loop = is_last && is_new_here(QUEUE), is_busy = is_last && queue->is_busy;
    int64_t index = next_index();
    UNLOCK();
    if (may_end_a_loop)
        save_state(index, NEEDED);
    else if (is_busy)
        drain();
    LOCK();
    if (queue && queue->object.references)
        queue->object.references--;
    UNLOCK();
    return NEXT(clReleaseCommandQueue)(handle);
}

static int on_clEnqueueCommandBufferKHR(unsigned queue_count, void **given, void *commands,
                                        EVENTS) {
    struct command other = {.verb = OTHER,
                            .call = "clEnqueueCommandBufferKHR",
                            WITH_EVENTS,
                            .queue = queue_count && given ? given[0] : NULL};
    return RECORDED(other, EXTENSION(clEnqueueCommandBufferKHR,
                                     commands)(queue_count, given, commands, count, list, event));
}

/* Each of their parameters fits a word, and none has more than ten. A callee ignores the rest. */
#define TEN_WORDS                                                                                  \
    void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j

static int pass_on(int place, const char *call, int events_at, void *const *w) {
    struct command other = {
        .verb = OTHER,
        .call = call,
        .queue = w[0],
        .place.handle = w[1],
        .target.handle = w[2],
        .events = {(unsigned)(uintptr_t)w[events_at], w[events_at + 1], w[events_at + 2]}};
    int (*beneath)(TEN_WORDS) = next[place];
    return RECORDED(other, beneath(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9]));
}

#define AS_HOOK(place, name, events_at)                                                            \
    static int on_##name(TEN_WORDS) {                                                              \
        return pass_on(place, #name, events_at, (void *[]){a, b, c, d, e, f, g, h, i, j});         \
    }
OTHER_COMMANDS(AS_HOOK)

void hook_commands(struct hooks hooks) {
    HOOK(clEnqueueNDRangeKernel), HOOK(clEnqueueTask);
    HOOK(clEnqueueMarker), HOOK(clEnqueueMarkerWithWaitList), HOOK(clEnqueueWaitForEvents);
    HOOK(clEnqueueBarrier), HOOK(clEnqueueBarrierWithWaitList);
    HOOK(clFlush), HOOK(clFinish), HOOK(clWaitForEvents), HOOK(clGetEventInfo);
    HOOK(clSetEventCallback), HOOK(clCreateUserEvent), HOOK(clSetUserEventStatus);
    HOOK(clRetainCommandQueue), HOOK(clReleaseCommandQueue);
    HOOK_EXTENSION(clEnqueueCommandBufferKHR);
#define AS_ENTRY(place, name, events_at) hooks.calls[place] = on_##name;
    OTHER_COMMANDS(AS_ENTRY)
}
