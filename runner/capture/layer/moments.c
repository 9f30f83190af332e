/* Decides when to save, with no knowledge of where the program's loop is.
 *
 * A command is novel if it has never followed the thread's last one. So all commands of a loop's
 * first pass are novel, and so are the first of its second pass and the first after its end. The
 * buffers are saved before each novel command. The last novel one is the anchor: it comes once in a
 * pass, and the buffers are saved again at its milestones, which are its 2nd, 4th, 8th... times.
 * Commands and their uploads are saved for a while after each novel one.
 */
#include "layer.h"

enum { SLOTS = 1 << 17, SAVED_COMMANDS = 4096, SAVED_BYTES = 512 << 20 };
/* The program's own time must make a usual sample, however long it takes to save its buffers. */
enum { ENOUGH_PASSES = 8, ENOUGH_NS = 50000000, ENOUGH_OWN_NS = 10000000 };

static struct sighting {
    hash key;
    uint32_t passes; /* 0 unless it is an anchor */
} sightings[SLOTS];
static int sighted;

static int64_t saved_until, settled_ns, settled_own_ns, payload_bytes;

static __thread hash last_signature;
static __thread struct sighting *anchor;
static __thread bool anchor_is_amid_a_round;

/* Once the table is half full, nothing is new any more. */
static struct sighting *sighting_of(hash key, bool *was_new) {
    size_t slot = (key |= 1) / 2 % SLOTS;
    while (sightings[slot].key && sightings[slot].key != key)
        slot = (slot + 1) % SLOTS;
    if ((*was_new = !sightings[slot].key && sighted < SLOTS / 2))
        sightings[slot].key = key, sighted++;
    return &sightings[slot];
}

bool is_new(hash key) {
    bool was_new;
    sighting_of(key, &was_new);
    return was_new;
}

bool is_new_here(hash key) { return is_new(mixed(last_signature, key)); }

bool is_saving(void) { return next_index() <= saved_until && saved_until; }

void count_payload(size_t bytes) {
    if ((payload_bytes += bytes) > SAVED_BYTES && anchor && anchor->passes > 2)
        saved_until = 0;
}

void forget_moments(void) {
    memset(sightings, 0, sizeof sightings);
    sighted = saved_until = 0, anchor = NULL;
}

static void drop_anchor(struct sighting *sighting, bool begins_a_round) {
    if (anchor)
        anchor->passes = 0;
    anchor = sighting, anchor->passes = 1, anchor_is_amid_a_round = !begins_a_round;
}

/* A round begins with the first command after a wait. A pass most likely does too. */
enum moment moment_of(hash signature, bool begins_a_round, int64_t index, int64_t time_ns) {
    bool was_new;
    struct sighting *sighting = sighting_of(mixed(last_signature, signature), &was_new);
    last_signature = signature;
    if (was_new) {
        drop_anchor(sighting, begins_a_round);
        saved_until = index + SAVED_COMMANDS + 1, payload_bytes = 0;
        return NOVEL;
    }
    if (!is_saving() || !sighting->key)
        return PLAIN;
    if (begins_a_round && anchor_is_amid_a_round) {
        drop_anchor(sighting, true);
        return MILESTONE;
    }
    uint32_t passes = sighting->passes += sighting->passes > 0;
    if (!passes || passes & (passes - 1))
        return PLAIN;
    if (passes == 2) /* earlier ones hold the driver's own set-up */
        settled_ns = time_ns, settled_own_ns = programs_ns(time_ns);
    bool makes_a_sample = programs_ns(time_ns) - settled_own_ns > ENOUGH_OWN_NS;
    if (passes >= ENOUGH_PASSES && time_ns - settled_ns > ENOUGH_NS && makes_a_sample)
        saved_until = 0; /* which leaves the later passes undisturbed */
    return MILESTONE;
}
