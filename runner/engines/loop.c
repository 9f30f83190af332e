/* The timed loop. It allocates nothing, stops at the first error, and knows only steps. */
#include <string.h>
#include <time.h>

#include "loop.h"
#include "opencl_calls.h"
#include "sycl_calls.h"

#define MOST_RESTARTS 20
#define SPINS_PER_CLOCK_READING 65536

const uint32_t source_checksum = SOURCE_CHECKSUM;

static inline int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void sleep_for(int64_t ns) {
    struct timespec left = {ns / 1000000000, ns % 1000000000};
    while (nanosleep(&left, &left) && errno == EINTR) {
    }
}

static inline uint32_t *word_at(const struct step *step, int word) {
    return (uint32_t *)((struct memory *)step->object)->places[step->place] + word;
}

static inline uint32_t load(const uint32_t *word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static inline void store(uint32_t *word, uint32_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/* Reads the clock rarely, so that a short spin never does. */
static inline int overdue(const struct step *step, uint64_t spins, int64_t *deadline) {
    if (spins % SPINS_PER_CLOCK_READING || !step->limit_ns)
        return 0;
    if (!*deadline)
        *deadline = now() + step->limit_ns;
    return now() > *deadline;
}

static inline int await_reply(struct machine *machine, const struct step *step) {
    const uint32_t *word = word_at(step, step->word), expected = machine->turn + 1;
    const uint32_t *alive = step->other < 0 ? NULL : word_at(step, step->other);
    int64_t deadline = 0;
    for (uint64_t spins = 1; load(word) != expected; spins++) {
        if (alive && !load(alive) && load(word) != expected)
            return KERNEL_LEFT;
        if (overdue(step, spins, &deadline) && load(word) != expected)
            return NO_REPLY;
    }
    machine->turn = expected;
    return DONE;
}

static inline int host_step(struct machine *machine, const struct step *step) {
    struct memory *memory = step->object;
    int64_t deadline = 0;
    switch (step->op) {
    case SLEEP:
        sleep_for(step->value);
        return DONE;
    case PAUSE:
        for (deadline = now() + step->value; now() < deadline;) {
        }
        return DONE;
    case FILL:
        memcpy(memory->places[VIEW], memory->places[SOURCE], memory->bytes);
        return DONE;
    case DRAIN:
        memcpy(memory->places[LANDING], memory->places[VIEW], memory->bytes);
        return DONE;
    case SEND:
        store(word_at(step, step->word), machine->turn += machine->host_move);
        return DONE;
    case RECEIVE:
        machine->reply = load(word_at(step, step->word));
        return machine->reply == ++machine->turn ? DONE : WRONG_REPLY;
    case AWAIT:
        return await_reply(machine, step);
    case STORE:
        store(word_at(step, step->word), step->value);
        return DONE;
    case WHILE_EQUAL:
        for (uint64_t spins = 1; load(word_at(step, step->word)) == step->value; spins++)
            if (overdue(step, spins, &deadline))
                return NO_REPLY;
        return DONE;
    }
    return CALL_FAILED;
}

static inline int run_steps(struct machine *machine, const struct step *steps, int first, int count,
                            int64_t *row) {
    for (int index = first; index < count; index++) {
        const struct step *step = &steps[index];
        int outcome = DONE;
        if (step->op == MARK) {
            row[step->column] = now();
        } else if (step->op < MARK) {
            for (int i = 0; i < step->after_count; i++)
                machine->wait_list[i] = machine->events[step->after[i]];
            outcome =
                machine->is_sycl ? sycl_step(machine, step, row) : opencl_step(machine, step, row);
        } else if (step->op != SKIP_IF_EQUAL) {
            outcome = host_step(machine, step);
        } else if (load(word_at(step, step->word)) == step->value) {
            index += step->other;
        } else {
            machine->relaunches++;
        }
        if (outcome != DONE) {
            machine->failed_step = index;
            return outcome;
        }
    }
    return DONE;
}

/* Fills one row for each sample. One whose resident kernel left starts again at `restart`. */
int replay(struct machine *machine, const struct step *steps, int count, int restart, int64_t *rows,
           int64_t width, int64_t samples) {
    for (int64_t sample = 0; sample < samples; sample++) {
        uint32_t turn = machine->turn;
        int outcome, first = 0, restarts = 0;
        while ((outcome = run_steps(machine, steps, first, count, rows + sample * width)) ==
                   KERNEL_LEFT &&
               restarts++ < MOST_RESTARTS) {
            machine->turn = turn;
            first = restart;
        }
        if (outcome != DONE)
            return outcome;
    }
    return DONE;
}
