/* The steps that call SYCL, through dpctl's C interface. A failed submission returns NULL. */
#include "../steps.h"

#define DPCTL_COMPLETE 3

// clang-format off
#define ARGUMENTS void **, const int *, size_t
#define SIZES const size_t *
#define EVENTS void **, size_t
/* Each name is that of a function less its prefix DPCTL. */
#define CALLS(CALL) \
    CALL(Queue_SubmitRange, void *, (void *, void *, ARGUMENTS, SIZES, size_t, EVENTS)) \
    CALL(Queue_SubmitNDRange, void *, (void *, void *, ARGUMENTS, SIZES, SIZES, size_t, EVENTS)) \
    CALL(Queue_Memcpy, void *, (void *, void *, const void *, size_t)) \
    CALL(Queue_MemcpyWithEvents, void *, (void *, void *, const void *, size_t, EVENTS)) \
    CALL(Queue_Wait, void, (void *)) \
    CALL(Event_Wait, void, (void *)) \
    CALL(Event_GetCommandExecutionStatus, int, (void *)) \
    CALL(Event_GetProfilingInfoSubmit, uint64_t, (void *)) \
    CALL(Event_GetProfilingInfoStart, uint64_t, (void *)) \
    CALL(Event_GetProfilingInfoEnd, uint64_t, (void *)) \
    CALL(Event_Delete, void, (void *))

struct calls { CALLS(AS_MEMBER) };
// clang-format on

static inline int keep(struct lane *lane, void *event, int slot, int blocking) {
    const struct calls *sycl = lane->calls;
    if (!event)
        return CALL_FAILED;
    if (blocking)
        sycl->Event_Wait(event);
    if (slot == NONE)
        sycl->Event_Delete(event);
    else
        lane->events[slot] = event;
    return DONE;
}

static int perform(struct lane *lane, const struct step *step, int64_t *row) {
    const struct calls *sycl = lane->calls;
    size_t count = step->after_count;
    void *queue = step->queue, **list = lane->wait_list, *event;
    int error = 0;

    switch (step->op) {
    case Launch: {
        const struct launch *l = step->launch;
        for (int left = step->count; left && !error; left--) {
            if (l->local_size[0])
                event = sycl->Queue_SubmitNDRange(l->kernel, queue, l->arguments, l->argument_types,
                                                  l->argument_count, l->global_size, l->local_size,
                                                  l->dimensions, list, count);
            else
                event = sycl->Queue_SubmitRange(l->kernel, queue, l->arguments, l->argument_types,
                                                l->argument_count, l->global_size, l->dimensions,
                                                list, count);
            error = keep(lane, event, left == 1 ? step->event : NONE, 0);
        }
        return error;
    }
    case Write:
    case Read: {
        const struct memory *m = step->memory;
        void *to = step->op == Write ? m->handle : m->incoming;
        const void *from = step->op == Write ? m->outgoing : m->handle;
        event = count ? sycl->Queue_MemcpyWithEvents(queue, to, from, m->bytes, list, count)
                      : sycl->Queue_Memcpy(queue, to, from, m->bytes);
        return keep(lane, event, step->event, step->blocking);
    }
    case Flush: /* SYCL has none */
        return DONE;
    case Finish:
        sycl->Queue_Wait(queue);
        return DONE;
    case Wait:
        for (size_t i = 0; i < count; i++)
            sycl->Event_Wait(list[i]);
        return DONE;
    case Poll:
        for (size_t done = 0; done < count;)
            done += sycl->Event_GetCommandExecutionStatus(list[done]) == DPCTL_COMPLETE;
        return DONE;
    case Status:
        row[step->column] = sycl->Event_GetCommandExecutionStatus(list[0]) == DPCTL_COMPLETE;
        return DONE;
    case Collect: /* there is no "queued" stamp */
        row[step->column + 1] = sycl->Event_GetProfilingInfoSubmit(list[0]);
        row[step->column + 2] = sycl->Event_GetProfilingInfoStart(list[0]);
        row[step->column + 3] = sycl->Event_GetProfilingInfoEnd(list[0]);
        return DONE;
    case Release:
        for (int i = 0; i < lane->event_count; i++) {
            if (lane->events[i])
                sycl->Event_Delete(lane->events[i]);
            lane->events[i] = NULL;
        }
        return DONE;
    }
    return CALL_FAILED;
}

static const char *const call_names[] = {CALLS(AS_NAME) NULL};
const struct backend backend = {call_names, 0, NULL, perform};
