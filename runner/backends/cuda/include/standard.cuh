// Stands for each of the C headers that a kernel is likely to include.
#ifndef LAUNCHLAB_STANDARD
#define LAUNCHLAB_STANDARD
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long int64_t;
typedef unsigned long uint64_t;
typedef unsigned long uintptr_t;
namespace std {
using ::int8_t, ::uint8_t, ::int16_t, ::uint16_t, ::int32_t, ::uint32_t, ::int64_t, ::uint64_t;
using ::size_t, ::uintptr_t;
}
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1.0p-126f
#define FLT_EPSILON 0x1.0p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define M_PI 3.141592653589793
#endif

// What a kernel may have taken from the host's headers, which are left out with the host's code.
#if defined(LAUNCHLAB_HAD_HOST_CODE) && !defined(LAUNCHLAB_FROM_THE_HOST)
#define LAUNCHLAB_FROM_THE_HOST
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
typedef long ssize_t;
namespace std {
using ::ptrdiff_t, ::min, ::max, ::abs, ::fabs, ::sqrt, ::exp, ::log, ::pow, ::sin, ::cos, ::tan;
using ::tanh, ::atan2, ::floor, ::ceil, ::fmin, ::fmax, ::fma, ::fmod, ::isnan, ::isinf;
}
#define RAND_MAX 2147483647
#define LONG_MAX 0x7fffffffffffffffL
#define DBL_MIN 0x1.0p-1022
#define DBL_EPSILON 0x1.0p-52
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define M_E 2.718281828459045
#define M_LN2 0.6931471805599453
#define M_PI_2 1.5707963267948966
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
#define M_2_SQRTPI 1.1283791670955126
#endif
