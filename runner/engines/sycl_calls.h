/* The steps that call SYCL, through dpctl's C interface. A failed submission returns NULL. */
#define DPCTL_COMPLETE 3

/* In the order of CALLS in backends/sycl_steps.py. */
struct sycl_calls {
    void *(*submit)(void *, void *, void **, const int *, size_t, const size_t *, size_t, void **,
                    size_t);
    void *(*submit_groups)(void *, void *, void **, const int *, size_t, const size_t *,
                           const size_t *, size_t, void **, size_t);
    void *(*copy)(void *, void *, const void *, size_t);
    void *(*copy_after)(void *, void *, const void *, size_t, void **, size_t);
    void (*finish)(void *);
    void (*wait)(void *);
    int (*status)(void *);
    uint64_t (*stamps[3])(void *);
    void (*release)(void *);
};

static inline int sycl_keep(struct machine *machine, void *event, int slot, int blocking) {
    const struct sycl_calls *sycl = machine->calls;
    if (!event)
        return CALL_FAILED;
    if (blocking)
        sycl->wait(event);
    if (slot < 0)
        sycl->release(event);
    else
        machine->events[slot] = event;
    return DONE;
}

static inline int sycl_step(struct machine *machine, const struct step *step, int64_t *row) {
    const struct sycl_calls *sycl = machine->calls;
    size_t count = step->after_count;
    void *queue = step->queue, **list = machine->wait_list, *event;
    int error = 0;

    switch (step->op) {
    case LAUNCH: {
        const struct launch *l = step->object;
        for (int64_t left = step->value; left && !error; left--) {
            if (l->local[0])
                event = sycl->submit_groups(l->kernel, queue, l->arguments, l->argument_types,
                                            l->argument_count, l->global, l->local, l->dimensions,
                                            list, count);
            else
                event = sycl->submit(l->kernel, queue, l->arguments, l->argument_types,
                                     l->argument_count, l->global, l->dimensions, list, count);
            error = sycl_keep(machine, event, left == 1 ? step->event : -1, 0);
        }
        return error;
    }
    case WRITE:
    case READ: {
        const struct memory *m = step->object;
        void *to = step->op == WRITE ? m->handle : m->places[LANDING];
        const void *from = step->op == WRITE ? m->places[SOURCE] : m->handle;
        event = count ? sycl->copy_after(queue, to, from, m->bytes, list, count)
                      : sycl->copy(queue, to, from, m->bytes);
        return sycl_keep(machine, event, step->event, step->blocking);
    }
    case FLUSH: /* SYCL has none */
        return DONE;
    case FINISH:
        sycl->finish(queue);
        return DONE;
    case WAIT:
        for (size_t i = 0; i < count; i++)
            sycl->wait(list[i]);
        return DONE;
    case POLL:
        for (size_t done = 0; done < count;)
            done += sycl->status(list[done]) == DPCTL_COMPLETE;
        return DONE;
    case STATUS:
        row[step->column] = sycl->status(list[0]) == DPCTL_COMPLETE;
        return DONE;
    case COLLECT: /* there is no "queued" stamp */
        for (int i = 0; i < 3; i++)
            row[step->column + 1 + i] = sycl->stamps[i](list[0]);
        return DONE;
    case RELEASE:
        for (int i = 0; i < machine->event_count; i++) {
            if (machine->events[i])
                sycl->release(machine->events[i]);
            machine->events[i] = NULL;
        }
        return DONE;
    }
    return CALL_FAILED;
}
