/* What `compute` needs beyond C's own functions, for the loop and for exported programs. */
#include <math.h>
#include <stddef.h>

/* The remainder has the divisor's sign, as in NumPy. */
static inline double modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double floor_divide(double a, double b) { return rint((a - modulo(a, b)) / b); }

static inline size_t place_within(double position, size_t length) {
    return position > 0 ? fmin(position, length - 1) : 0;
}
