/* Works out the terms of script/arithmetic.py, which engines/computing.py turns into statements.
 *
 * An instruction acts on a chunk of values at a time, so a fold over a long buffer spends its time
 * in plain loops. A scalar is a chunk of one. */
#include <math.h>

#include "operations.h"

enum { CHUNK = 64, MOST_OPERANDS_HELD = 16 };

// clang-format off
#define NUMBER_TYPES(AS) \
    AS('b', int8_t) AS('h', int16_t) AS('i', int32_t) AS('l', int64_t) AS('f', float) \
    AS('B', uint8_t) AS('H', uint16_t) AS('I', uint32_t) AS('L', uint64_t) AS('d', double)
#define OPERATIONS(OF) \
    OF(add, 2, A + B) OF(subtract, 2, A - B) OF(multiply, 2, A * B) OF(divide, 2, A / B) \
    OF(modulo, 2, modulo(A, B)) OF(negative, 1, -A) OF(square, 1, A * A) \
    OF(pow, 2, pow(A, B)) OF(fmin, 2, fmin(A, B)) OF(fmax, 2, fmax(A, B)) OF(less, 2, A < B) \
    OF(less_equal, 2, A <= B) OF(equal, 2, A == B) OF(not_equal, 2, A != B) \
    OF(where, 3, A != 0 ? B : C) OF(float32, 1, (float)A) OF(fabs, 1, fabs(A)) \
    OF(sqrt, 1, sqrt(A)) OF(exp, 1, exp(A)) OF(log, 1, log(A)) OF(log2, 1, log2(A)) \
    OF(sin, 1, sin(A)) OF(cos, 1, cos(A)) OF(floor, 1, floor(A)) OF(ceil, 1, ceil(A)) \
    OF(trunc, 1, trunc(A)) OF(floor_divide, 2, floor_divide(A, B))
/* The first three fetch an operand. The others end a statement, with its one value or a fold. */
#define OTHER_CODES(OF) \
    OF(Scalar) OF(Element) OF(Elements) OF(value) OF(sum) OF(max) OF(min) OF(argmax) OF(argmin)
#define AS_CODE(name, ...) CODE_##name,
enum code { OTHER_CODES(AS_CODE) OPERATIONS(AS_CODE) };
// clang-format on

struct instruction {
    int64_t code, number_type;
    const void *address; /* of a scalar, or of a buffer's numbers */
    size_t length;       /* of those */
};

struct statement {
    const struct instruction *instructions; /* each after those of its operands */
    int64_t count, ending;
    size_t length; /* of a fold, else 1 */
    double *result;
};

/* host_offset can leave the host's own copies unaligned. */
static inline void load_numbers(int64_t type, const void *numbers, size_t first, size_t count,
                                double *restrict values) {
#define LOAD(letter, kind)                                                                         \
    case letter:                                                                                   \
        for (size_t i = 0; i < count; i++) {                                                       \
            kind number;                                                                           \
            memcpy(&number, (const char *)numbers + (first + i) * sizeof number, sizeof number);   \
            values[i] = number;                                                                    \
        }                                                                                          \
        return;
    switch (type) { NUMBER_TYPES(LOAD) }
}

static inline void store_number(int64_t type, void *place, double value) {
#define STORE(letter, kind)                                                                        \
    case letter:                                                                                   \
        memcpy(place, &(kind){value}, sizeof(kind));                                               \
        return;
    switch (type) { NUMBER_TYPES(STORE) }
}

/* Leaves the statement's values from `first` on in held[0]. */
static inline void work_out(const struct statement *statement, size_t first, size_t count,
                            double held[][CHUNK]) {
#define A held[top - 1][i]
#define B held[top][i]
#define C held[top + 1][i]
#define APPLY(name, arity, value)                                                                  \
    case CODE_##name:                                                                              \
        top -= arity - 1;                                                                          \
        for (size_t i = 0; i < count; i++)                                                         \
            A = value;                                                                             \
        break;
    int top = 0;
    for (int64_t number = 0; number < statement->count; number++) {
        const struct instruction *next = &statement->instructions[number];
        switch (next->code) {
        case CODE_Scalar:
            top++;
            for (size_t i = 0; i < count; i++)
                A = *(const double *)next->address;
            break;
        case CODE_Element:
            for (size_t i = 0; i < count; i++)
                load_numbers(next->number_type, next->address, place_within(A, next->length), 1, &A);
            break;
        case CODE_Elements:
            load_numbers(next->number_type, next->address, first, count, held[top++]);
            break;
            OPERATIONS(APPLY)
        }
    }
#undef A
#undef B
#undef C
}

/* Not inlined, so that the timed loop keeps its small frame. A sum goes in order, as C's does. */
__attribute__((noinline)) static void compute(const struct statement *statement) {
    double held[MOST_OPERANDS_HELD][CHUNK];
    const double *values = held[0];
    int64_t ending = statement->ending;
    double sign = ending == CODE_min || ending == CODE_argmin ? -1 : 1;
    double result = ending == CODE_sum ? 0 : -INFINITY;
    size_t place = 0;
    for (size_t first = 0; first < statement->length; first += CHUNK) {
        size_t count = statement->length - first < CHUNK ? statement->length - first : CHUNK;
        work_out(statement, first, count, held);
        if (ending == CODE_value)
            result = values[0];
        else if (ending == CODE_sum)
            for (size_t i = 0; i < count; i++)
                result += values[i];
        else
            for (size_t i = 0; i < count; i++)
                if (__builtin_expect(sign * values[i] > result, 0))
                    result = sign * values[i], place = first + i;
    }
    *statement->result = ending == CODE_argmax || ending == CODE_argmin ? place : sign * result;
}
