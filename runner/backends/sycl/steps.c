/* The steps that call SYCL, through dpctl's C interface. A failed submission returns NULL. */
#include "../steps.h"

#define DPCTL_COMPLETE 3
enum { HOST, DEVICE, SHARED }; /* the `flags` of a memory that steps allocate */
enum { ALIGNMENT = 128 };

// clang-format off
#define ARGUMENTS void **, const int *, size_t
#define SIZES const size_t *
#define EVENTS void **, size_t
/* Each name is that of a function less its prefix DPCTL, but `flush` is SYCL's own. */
#define CALLS(CALL) \
    CALL(Queue_SubmitRange, void *, (void *, void *, ARGUMENTS, SIZES, size_t, EVENTS)) \
    CALL(Queue_SubmitNDRange, void *, (void *, void *, ARGUMENTS, SIZES, SIZES, size_t, EVENTS)) \
    CALL(Queue_Memcpy, void *, (void *, void *, const void *, size_t)) \
    CALL(Queue_MemcpyWithEvents, void *, (void *, void *, const void *, size_t, EVENTS)) \
    CALL(Queue_Fill8, void *, (void *, void *, uint8_t, size_t)) \
    CALL(Queue_Fill16, void *, (void *, void *, uint16_t, size_t)) \
    CALL(Queue_Fill32, void *, (void *, void *, uint32_t, size_t)) \
    CALL(Queue_Fill64, void *, (void *, void *, uint64_t, size_t)) \
    CALL(Queue_Fill128, void *, (void *, void *, uint64_t *, size_t)) \
    CALL(Queue_SubmitBarrierForEvents, void *, (void *, EVENTS)) \
    CALL(Queue_Prefetch, void *, (void *, const void *, size_t)) \
    CALL(aligned_alloc_host, void *, (size_t, size_t, void *)) \
    CALL(aligned_alloc_device, void *, (size_t, size_t, void *)) \
    CALL(aligned_alloc_shared, void *, (size_t, size_t, void *)) \
    CALL(free_with_queue, void, (void *, void *)) \
    CALL(flush, void, (void *)) \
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

static void *copy(const struct lane *lane, const struct step *step, void *to, const void *from) {
    const struct calls *sycl = lane->calls;
    if (!step->after_count)
        return sycl->Queue_Memcpy(step->queue, to, from, step->nbytes);
    return sycl->Queue_MemcpyWithEvents(step->queue, to, from, step->nbytes, lane->wait_list,
                                        step->after_count);
}

static void *fill(const struct calls *sycl, const struct step *step, void *start) {
    size_t count = step->nbytes / step->host_bytes;
    switch (step->host_bytes) {
    case 1:
        return sycl->Queue_Fill8(step->queue, start, *(uint8_t *)step->host, count);
    case 2:
        return sycl->Queue_Fill16(step->queue, start, *(uint16_t *)step->host, count);
    case 4:
        return sycl->Queue_Fill32(step->queue, start, *(uint32_t *)step->host, count);
    case 8:
        return sycl->Queue_Fill64(step->queue, start, *(uint64_t *)step->host, count);
    }
    return sycl->Queue_Fill128(step->queue, start, step->host, count);
}

static int allocate(const struct calls *sycl, struct memory *m, void *queue) {
    m->handle = (m->flags == HOST     ? sycl->aligned_alloc_host
                 : m->flags == DEVICE ? sycl->aligned_alloc_device
                                      : sycl->aligned_alloc_shared)(ALIGNMENT, m->bytes, queue);
    return m->handle ? DONE : CALL_FAILED;
}

static int perform(struct lane *lane, const struct step *step, int64_t *row) {
    const struct calls *sycl = lane->calls;
    size_t count = step->after_count;
    void *queue = step->queue, **list = lane->wait_list, *event;
    char *start = step->memory ? (char *)step->memory->handle + step->offset : NULL;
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
        return keep(lane, copy(lane, step, start, step->host), step->event, step->blocking);
    case Read:
        return keep(lane, copy(lane, step, step->host, start), step->event, step->blocking);
    case Copy:
        event = copy(lane, step, (char *)step->target->handle + step->target_offset, start);
        return keep(lane, event, step->event, 0);
    case Fill:
        return keep(lane, fill(sycl, step, start), step->event, 0);
    case Barrier:
        return keep(lane, sycl->Queue_SubmitBarrierForEvents(queue, list, count), step->event, 0);
    case Prefetch:
        return keep(lane, sycl->Queue_Prefetch(queue, start, step->memory->bytes), step->event, 0);
    case Alloc:
        return allocate(sycl, step->memory, queue);
    case Free:
        sycl->free_with_queue(start, queue);
        return DONE;
    case SetArgument: /* each launch takes all its arguments */
        if (step->memory)
            step->launch->arguments[step->index] = start;
        return DONE;
    case Flush:
        sycl->flush(queue);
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
    case Collect:     /* there is no "queued" stamp */
        if (!list[0]) /* a jump passed over the command */
            return DONE;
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
const struct backend backend = {call_names, 0, NULL, perform, NULL};
