/* Whether numbers that a device computed are close enough to those that are due. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Reads a buffer from `start` as numbers of one type, and compares those that the mask picks. */
struct comparison {
    const unsigned char *mask; /* one for each number; NULL picks all */
    size_t start, count, size;
    int64_t kind; /* 'i', 'u' or 'f': signed, unsigned or floating */
    double rtol, atol, period;
};

static inline double magnitude(double number) { return number < 0 ? -number : number; }

static inline double real_of(uint64_t bits, size_t size) {
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } both = {bits};
    if (size > 2)
        return size == sizeof(float) ? both.narrow : both.wide;
    int exponent = bits >> 10 & 31, fraction = bits & 1023; /* of a half */
    double value = (exponent ? 1024 + fraction : 2 * fraction) * 0x1p-25 * (1u << exponent);
    value = exponent < 31 ? value : fraction ? __builtin_nan("") : __builtin_inf();
    return bits >> 15 ? -value : value;
}

static inline int is_close(const struct comparison *how, uint64_t found, uint64_t due) {
    uint64_t all_ones = UINT64_MAX >> (64 - 8 * how->size);
    if (how->kind != 'f') {
        uint64_t sign = how->kind == 'i' ? all_ones / 2 + 1 : 0; /* flipped, it keeps the order */
        found ^= sign, due ^= sign;
        return (found > due ? found - due : due - found) <= how->atol;
    }
    double ours = real_of(found, how->size), theirs = real_of(due, how->size), gap = ours - theirs;
    if (!__builtin_isfinite(gap)) /* a NaN of all ones is the poison that outputs start with */
        return ours != ours && theirs != theirs && found != all_ones;
    if (how->period && magnitude(gap / how->period) < 0x1p62)
        gap -= how->period * (int64_t)(gap / how->period + (gap < 0 ? -0.5 : 0.5));
    return magnitude(gap) <= how->atol + how->rtol * magnitude(theirs);
}

/* Returns the place of the first byte that is off, or -1. */
static inline int64_t first_difference(const struct comparison *how, const void *found,
                                       const void *due) {
    found = (const char *)found + how->start, due = (const char *)due + how->start;
    if (!memcmp(found, due, how->count * how->size))
        return -1;
    for (size_t i = 0; i < how->count; i++) {
        uint64_t ours = 0, theirs = 0;
        memcpy(&ours, (const char *)found + i * how->size, how->size);
        memcpy(&theirs, (const char *)due + i * how->size, how->size);
        if ((!how->mask || how->mask[i]) && ours != theirs && !is_close(how, ours, theirs))
            return how->start + i * how->size;
    }
    return -1;
}
