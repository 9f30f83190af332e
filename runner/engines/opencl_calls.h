/* The steps that call OpenCL. Handles are void *, and the constants are the standard's. */
#include <errno.h>
#include <semaphore.h>

#define CL_COMPLETE 0
#define CL_EVENT_COMMAND_EXECUTION_STATUS 0x11D3
#define CL_PROFILING_COMMAND_QUEUED 0x1280
#define EVENTS uint32_t, void **, void **

/* In the order of CALLS in backends/opencl_steps.py. */
struct opencl_calls {
    int (*launch)(void *, void *, uint32_t, const size_t *, const size_t *, const size_t *, EVENTS);
    int (*write)(void *, void *, uint32_t, size_t, size_t, const void *, EVENTS);
    int (*read)(void *, void *, uint32_t, size_t, size_t, void *, EVENTS);
    void *(*map)(void *, void *, uint32_t, uint64_t, size_t, size_t, EVENTS, int *);
    int (*unmap)(void *, void *, void *, EVENTS);
    int (*svm_copy)(void *, uint32_t, void *, const void *, size_t, EVENTS);
    int (*svm_map)(void *, uint32_t, uint64_t, void *, size_t, EVENTS);
    int (*svm_unmap)(void *, void *, EVENTS);
    int (*flush)(void *);
    int (*finish)(void *);
    int (*wait)(uint32_t, void **);
    int (*event_info)(void *, uint32_t, size_t, void *, size_t *);
    int (*profiling_info)(void *, uint32_t, size_t, void *, size_t *);
    int (*set_callback)(void *, int, void (*)(void *, int, void *), void *);
    void *(*create_user_event)(void *, int *);
    int (*set_user_event)(void *, int);
    int (*release)(void *);
    int (*replay)(uint32_t, void **, void *, EVENTS);
};

static sem_t called_back;
static int callback_error;

static void on_complete(void *event, int status, void *data) {
    (void)event, (void)data;
    if (status < 0)
        __atomic_store_n(&callback_error, status, __ATOMIC_RELAXED);
    sem_post(&called_back);
}

__attribute__((constructor)) static void prepare_callbacks(void) { sem_init(&called_back, 0, 0); }

static int await_callbacks(const struct opencl_calls *cl, uint32_t count, void **events) {
    int error = 0;
    uint32_t set = 0;
    while (set < count && !(error = cl->set_callback(events[set], CL_COMPLETE, on_complete, NULL)))
        set++;
    while (set)
        if (sem_wait(&called_back) == 0 || errno != EINTR)
            set--;
    return error ? error : __atomic_exchange_n(&callback_error, 0, __ATOMIC_RELAXED);
}

static inline int opencl_status(const struct opencl_calls *cl, void *event, int *status) {
    int error =
        cl->event_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *status, status, NULL);
    return error ? error : *status < 0 ? *status : 0;
}

static inline int opencl_step(struct machine *machine, const struct step *step, int64_t *row) {
    const struct opencl_calls *cl = machine->calls;
    uint32_t count = step->after_count, blocking = step->blocking;
    void *queue = step->queue, **list = count ? machine->wait_list : NULL;
    void **event = step->event < 0 ? NULL : &machine->events[step->event];
    struct memory *m = step->object;
    int error = 0, status;

    switch (step->op) {
    case LAUNCH: {
        const struct launch *l = step->object;
        const size_t *local = l->local[0] ? l->local : NULL;
        for (int64_t left = step->value; left && !error; left--)
            error = cl->launch(queue, l->kernel, l->dimensions, NULL, l->global, local, count, list,
                               left == 1 ? event : NULL);
        return error;
    }
    case REPLAY:
        return cl->replay(0, NULL, step->object, count, list, event);
    case WRITE:
        if (m->is_pointer)
            return cl->svm_copy(queue, blocking, m->handle, m->places[SOURCE], m->bytes, count,
                                list, event);
        return cl->write(queue, m->handle, blocking, 0, m->bytes, m->places[SOURCE], count, list,
                         event);
    case READ:
        if (m->is_pointer)
            return cl->svm_copy(queue, blocking, m->places[LANDING], m->handle, m->bytes, count,
                                list, event);
        return cl->read(queue, m->handle, blocking, 0, m->bytes, m->places[LANDING], count, list,
                        event);
    case MAP:
        if (m->is_pointer) {
            m->places[VIEW] = m->handle;
            return cl->svm_map(queue, blocking, step->value, m->handle, m->bytes, count, list,
                               event);
        }
        m->places[VIEW] = cl->map(queue, m->handle, blocking, step->value, 0, m->bytes, count, list,
                                  event, &error);
        return error;
    case UNMAP:
        if (m->is_pointer)
            return cl->svm_unmap(queue, m->handle, count, list, event);
        return cl->unmap(queue, m->handle, m->places[VIEW], count, list, event);
    case FLUSH:
        return cl->flush(queue);
    case FINISH:
        return cl->finish(queue);
    case WAIT:
        return cl->wait(count, list);
    case POLL:
        for (uint32_t done = 0; done < count && !error; done += !error && status == CL_COMPLETE)
            error = opencl_status(cl, list[done], &status);
        return error;
    case CALLBACK:
        return await_callbacks(cl, count, list);
    case GATE:
        *event = cl->create_user_event(step->object, &error);
        return error;
    case OPEN:
        return cl->set_user_event(list[0], CL_COMPLETE);
    case STATUS:
        error = opencl_status(cl, list[0], &status);
        row[step->column] = !error && status == CL_COMPLETE;
        return error;
    case COLLECT:
        /* A stamp that the driver withholds stays zero, which flags the command. */
        for (int i = 0; i < 4; i++)
            if (cl->profiling_info(list[0], CL_PROFILING_COMMAND_QUEUED + i, 8,
                                   &row[step->column + i], NULL))
                row[step->column + i] = 0;
        return 0;
    case RELEASE:
        for (int i = 0; i < machine->event_count && !error; i++) {
            error = machine->events[i] ? cl->release(machine->events[i]) : 0;
            machine->events[i] = NULL;
        }
        return error;
    }
    return CALL_FAILED;
}
