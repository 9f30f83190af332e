/* The host's side of a mailbox. Each 64-bit slot holds 4 bytes of data below a tag, and arrives
 * whole or not at all. So either side can trust a slot that has the right tag, with no fence. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Odd, so that it is never one of the two that mean "quit" and "no request". */
static inline uint32_t tag_of(int64_t request) { return 2 * request + 1; }

static inline void post_slot(uint64_t *slot, uint32_t data, uint32_t tag) {
    __atomic_store_n(slot, (uint64_t)tag << 32 | data, __ATOMIC_RELAXED);
}

static inline void post_tag(void *slots, size_t count, uint32_t tag) {
    for (size_t i = 0; i < count; i++)
        post_slot((uint64_t *)slots + i, 0, tag);
}

/* Even no bytes take a slot. */
static inline void post(void *slots, const void *bytes, size_t size, uint32_t tag) {
    uint32_t data = 0;
    for (size_t i = 0; i < size / 4; i++) {
        memcpy(&data, (const char *)bytes + 4 * i, 4);
        post_slot((uint64_t *)slots + i, data, tag);
    }
    if (size % 4)
        memcpy(&data, (const char *)bytes + size - size % 4, size % 4);
    if (size % 4 || !size)
        post_slot((uint64_t *)slots + size / 4, data, tag);
}

/* Spins for a slot. Returns 0 if the word `alive`, where there is one, says that the kernel left.
 */
static inline int gather_slot(const uint64_t *slot, uint32_t *data, uint32_t tag,
                              const uint32_t *alive) {
    for (int has_left = 0;; has_left = alive && !__atomic_load_n(alive, __ATOMIC_ACQUIRE)) {
        uint64_t found = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        *data = found;
        if (found >> 32 == tag || has_left)
            return found >> 32 == tag;
    }
}

static inline int gather(const void *slots, void *bytes, size_t size, uint32_t tag,
                         const uint32_t *alive) {
    uint32_t data = 0;
    for (size_t i = 0; i < size / 4; i++) {
        if (!gather_slot((const uint64_t *)slots + i, &data, tag, alive))
            return 0;
        memcpy((char *)bytes + 4 * i, &data, 4);
    }
    if ((size % 4 || !size) && !gather_slot((const uint64_t *)slots + size / 4, &data, tag, alive))
        return 0;
    if (size % 4)
        memcpy((char *)bytes + size - size % 4, &data, size % 4);
    return 1;
}
