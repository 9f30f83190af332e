/* The timed loop. It allocates nothing, stops at the first error, and knows only steps. */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <time.h>

#include "../../backends/steps.h"
#include "comparison.h"
#include "computing.h"
#include "slots.h"

#include "description.h"

#define MOST_RESTARTS 20
#define SPINS_PER_CLOCK_READING 65536
#define NS_PER_S 1000000000LL

static inline int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static void sleep_for(int64_t ns) {
    struct timespec left = {ns / NS_PER_S, ns % NS_PER_S};
    while (nanosleep(&left, &left) && errno == EINTR) {
    }
}

/* What a HostTask has the driver call. */
void spin_for(void *nanoseconds) {
    for (int64_t deadline = now() + *(int64_t *)nanoseconds; now() < deadline;) {
    }
}

static inline uint32_t *word_at(const struct step *step, int index) {
    return (uint32_t *)*step->place + index;
}

/* host_offset can leave the host's own copies unaligned, which atomics do not allow. */
static inline uint32_t load(const void *word) {
    uint32_t value;
    if ((uintptr_t)word % sizeof value == 0)
        return __atomic_load_n((const uint32_t *)word, __ATOMIC_ACQUIRE);
    memcpy(&value, word, sizeof value);
    return value;
}

static inline void store(void *word, uint32_t value) {
    if ((uintptr_t)word % sizeof value == 0)
        __atomic_store_n((uint32_t *)word, value, __ATOMIC_RELEASE);
    else
        memcpy(word, &value, sizeof value);
}

static inline int jumps(const struct step *step) {
    if (step->op == Jump)
        return 1;
    double number = 0;
    load_numbers(step->number_type, step->host, 0, 1, &number);
    return step->low <= number && number <= step->high;
}

/* Reads the clock rarely, so that a short spin never does. */
static inline int overdue(const struct step *step, uint64_t spins, int64_t *deadline) {
    if (spins % SPINS_PER_CLOCK_READING || !step->limit_ns)
        return 0;
    if (!*deadline)
        *deadline = now() + step->limit_ns;
    return now() > *deadline;
}

/* A kernel that has faulted never replies, so a long wait asks the driver now and then. */
static int look_for_failure(struct lane *lane, int64_t *next_look) {
    if (*next_look && now() < *next_look)
        return 0;
    int is_due = *next_look && lane->backend->failure;
    *next_look = now() + LOOK_AGAIN_NS;
    return is_due ? lane->backend->failure(lane) : 0;
}

static inline int await_reply(struct lane *lane, const struct step *step) {
    const uint32_t *word = word_at(step, step->index), expected = lane->token + 1;
    const uint32_t *alive = step->alive_index == NONE ? NULL : word_at(step, step->alive_index);
    int64_t deadline = 0, next_look = 0;
    for (uint64_t spins = 1; load(word) != expected; spins++) {
        int error = spins % SPINS_PER_CLOCK_READING ? 0 : look_for_failure(lane, &next_look);
        if (error)
            return error;
        if (alive && !load(alive) && load(word) != expected)
            return KERNEL_LEFT;
        if (overdue(step, spins, &deadline) && load(word) != expected)
            return NO_REPLY;
    }
    lane->token = expected;
    return DONE;
}

static inline int meet(struct lane *lane) {
    struct meeting *meeting = lane->meeting;
    int64_t due = ++lane->meetings * meeting->lanes;
    __atomic_add_fetch(&meeting->arrivals, 1, __ATOMIC_ACQ_REL);
    for (int64_t spins = 0; __atomic_load_n(&meeting->arrivals, __ATOMIC_ACQUIRE) < due; spins++) {
        if (__atomic_load_n(&meeting->is_abandoned, __ATOMIC_RELAXED))
            return ABANDONED;
        if (spins > meeting->spins_before_yielding)
            sched_yield();
    }
    return DONE;
}

static inline const char *this_version(const struct lane *lane, const struct step *step) {
    return step->versions + (lane->requests - 1) % VERSIONS * step->nbytes;
}

static inline int check_reply(const struct lane *lane, const struct step *step) {
    const struct comparison *comparisons = step->comparisons;
    for (int i = 0; i < step->count; i++)
        if (first_difference(&comparisons[i], step->host, this_version(lane, step)) >= 0)
            return REPLY_DIFFERS;
    return DONE;
}

static inline int gather_reply(const struct lane *lane, const struct step *step) {
    const uint32_t *alive = step->alive_index == NONE ? NULL : word_at(step, step->alive_index);
    uint32_t tag = tag_of(lane->requests);
    return gather(word_at(step, step->index), step->host, step->nbytes, tag, alive) ? DONE
                                                                                    : KERNEL_LEFT;
}

static inline int host_step(struct lane *lane, const struct step *step) {
    struct memory *memory = step->memory;
    int64_t deadline = 0;
    switch (step->op) {
    case Meet:
        return meet(lane);
    case Sleep:
        sleep_for(step->nanoseconds);
        return DONE;
    case Pause:
        spin_for((void *)&step->nanoseconds);
        return DONE;
    case Compute:
        for (int i = 0; i < step->count; i++)
            compute((const struct statement *)step->arithmetic + i);
        return DONE;
    case NoteIndex:
        *(double *)step->host = step->value;
        return DONE;
    case Supply:
        store_number(step->number_type, step->host, *(const double *)step->arithmetic);
        return DONE;
    case CopyToView:
        memcpy((char *)memory->view + step->offset, step->host, step->nbytes);
        return DONE;
    case CopyFromView:
        memcpy(step->host, (char *)memory->view + step->offset, step->nbytes);
        return DONE;
    case NextRequest:
        lane->requests++;
        return DONE;
    case Produce:
        memcpy(step->host, this_version(lane, step), step->nbytes);
        return DONE;
    case CheckReply:
        return check_reply(lane, step);
    case Post:
        post(word_at(step, step->index), step->host, step->nbytes, tag_of(lane->requests));
        return DONE;
    case Gather:
        return gather_reply(lane, step);
    case PostTag:
        post_tag(word_at(step, step->index), step->count, step->value);
        return DONE;
    case Send:
        store(word_at(step, step->index), lane->token += lane->token_step);
        return DONE;
    case Receive:
        lane->reply = load(word_at(step, step->index));
        return lane->reply == ++lane->token ? DONE : WRONG_REPLY;
    case Await:
        return await_reply(lane, step);
    case Store:
        store(word_at(step, step->index), step->value);
        return DONE;
    case WhileEqual:
        for (uint64_t spins = 1; load(word_at(step, step->index)) == step->value; spins++)
            if (overdue(step, spins, &deadline))
                return NO_REPLY;
        return DONE;
    }
    return CALL_FAILED;
}

static inline int run_steps(struct lane *lane, const struct step *steps, int first, int count,
                            int64_t *row) {
    for (int index = first; index < count; index++) {
        const struct step *step = &steps[index];
        int outcome = DONE;
        if (step->op == Mark) {
            row[step->column] = now();
        } else if (step->op < Mark) { /* the driver steps come first */
            for (int i = 0; i < step->after_count; i++)
                lane->wait_list[i] = lane->events[step->after[i]];
            outcome = lane->backend->perform(lane, step, row);
        } else if (step->op == MarkIfAsked) {
            row[step->column] = row[step->column] ? now() : 0;
        } else if (step->op == Add) {
            row[step->column] += step->value;
        } else if (step->op == AddRead) {
            row[step->column] += step->value * load((uint32_t *)step->host + step->index);
        } else if (step->op == Jump || step->op == JumpIfWithin) {
            index += jumps(step) ? step->skip : 0;
        } else if (step->op != SkipIfEqual) {
            outcome = host_step(lane, step);
        } else if (load(word_at(step, step->index)) == step->value && now() < lane->kernel_end) {
            index += step->skip;
        } else {
            lane->relaunches++;
            lane->kernel_end = now() + step->limit_ns;
        }
        if (outcome != DONE) {
            lane->failed_step = index;
            return outcome;
        }
    }
    return DONE;
}

/* Runs one lane of each sample, which has a row each. One whose resident kernel left starts again
 * at `restart`. */
int replay(struct lane *lane, const struct step *steps, int count, int restart, int64_t *rows,
           int64_t width, int64_t samples) {
    for (int64_t sample = 0; sample < samples; sample++) {
        uint32_t token = lane->token;
        int64_t requests = lane->requests;
        int outcome, first = 0, restarts = 0;
        while ((outcome = run_steps(lane, steps, first, count, rows + sample * width)) ==
                   KERNEL_LEFT &&
               restarts++ < MOST_RESTARTS) {
            lane->token = token;
            lane->requests = requests;
            first = restart;
        }
        if (outcome != DONE)
            return outcome;
    }
    return DONE;
}
