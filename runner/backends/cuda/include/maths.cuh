// OpenCL C's maths, integer, common, geometric and relational functions.
namespace opencl {

#define VECTOR template <class T, int N>
#define V vector<T, N>
// Each gives a function of scalars its form for vectors.
#define LANES_1(name) VECTOR V name(V x) BY_LANE(T, N, name(x[i]))
#define LANES_2(name)                                                                              \
    template <class A, class B, class W = widest<A, B>> W name(const A &a, const B &b) {           \
        W x = a, y = b;                                                                            \
        EACH_LANE(shape<W>::width) x[i] = name(x[i], y[i]);                                        \
        return x;                                                                                  \
    }
#define LANES_3(name)                                                                              \
    template <class A, class B, class C, class W = widest<A, B, C>>                                \
    W name(const A &a, const B &b, const C &c) {                                                   \
        W x = a, y = b, z = c;                                                                     \
        EACH_LANE(shape<W>::width) x[i] = name(x[i], y[i], z[i]);                                  \
        return x;                                                                                  \
    }
// Each defines a function of x, y and z for float, for double, and for vectors of both.
#define REAL_1(name, of_float, of_double)                                                          \
    inline float name(float x) { return of_float; }                                                \
    inline double name(double x) { return of_double; }                                             \
    LANES_1(name)
#define REAL_2(name, of_float, of_double)                                                          \
    inline float name(float x, float y) { return of_float; }                                       \
    inline double name(double x, double y) { return of_double; }                                   \
    LANES_2(name)
#define REAL_3(name, of_either)                                                                    \
    inline float name(float x, float y, float z) { return of_either; }                             \
    inline double name(double x, double y, double z) { return of_either; }
#define CUDAS_1(name) REAL_1(name, ::name##f(x), ::name(x))
#define CUDAS_2(name) REAL_2(name, ::name##f(x, y), ::name(x, y))

CUDAS_1(acos) CUDAS_1(acosh) CUDAS_1(asin) CUDAS_1(asinh) CUDAS_1(atan) CUDAS_1(atanh)
CUDAS_1(cbrt) CUDAS_1(ceil) CUDAS_1(cos) CUDAS_1(cosh) CUDAS_1(cospi) CUDAS_1(erf) CUDAS_1(erfc)
CUDAS_1(exp) CUDAS_1(exp2) CUDAS_1(exp10) CUDAS_1(expm1) CUDAS_1(fabs) CUDAS_1(floor)
CUDAS_1(lgamma) CUDAS_1(log) CUDAS_1(log2) CUDAS_1(log10) CUDAS_1(log1p) CUDAS_1(logb)
CUDAS_1(rint) CUDAS_1(round) CUDAS_1(rsqrt) CUDAS_1(sin) CUDAS_1(sinh) CUDAS_1(sinpi)
CUDAS_1(sqrt) CUDAS_1(tan) CUDAS_1(tanh) CUDAS_1(tgamma) CUDAS_1(trunc)
CUDAS_2(atan2) CUDAS_2(copysign) CUDAS_2(fdim) CUDAS_2(fmax) CUDAS_2(fmin) CUDAS_2(fmod)
CUDAS_2(hypot) CUDAS_2(nextafter) CUDAS_2(pow) CUDAS_2(remainder)
#define NOT_A_NUMBER __builtin_bit_cast(float, 0x7fffffff)
template <class T> T power_of_positive(T x, T y) { // as exp(y * log(x)) would be
    bool is_open = x == 1 ? ::isinf(y) : y == 0 && (x == 0 || ::isinf(x));
    return is_open || !(x >= 0) || y != y ? NOT_A_NUMBER : pow(fabs(x), y);
}
#define EITHER_2(name, value) REAL_2(name, value, value)
EITHER_2(powr, power_of_positive(x, y))
EITHER_2(maxmag, fabs(x) > fabs(y) ? x : fabs(y) > fabs(x) ? y : fmax(x, y))
EITHER_2(minmag, fabs(x) < fabs(y) ? x : fabs(y) < fabs(x) ? y : fmin(x, y))
REAL_1(tanpi, sinpi(x) / cospi(x), sinpi(x) / cospi(x))
#define OVER_PI(name) REAL_1(name##pi, name(x) * 0.318309886f, name(x) * 0.3183098861837907)
OVER_PI(acos) OVER_PI(asin) OVER_PI(atan)
REAL_2(atan2pi, atan2(x, y) * 0.318309886f, atan2(x, y) * 0.3183098861837907)
REAL_1(degrees, 57.29577951f * x, 57.29577951308232 * x)
REAL_1(radians, 0.01745329252f * x, 0.017453292519943295 * x)
REAL_1(sign, x > 0 ? 1 : x < 0 ? -1 : x == x ? x : 0, x > 0 ? 1 : x < 0 ? -1 : x == x ? x : 0)
REAL_3(fma, ::fma(x, y, z)) LANES_3(fma)
REAL_3(mad, x * y + z) LANES_3(mad)
REAL_3(mix, x + (y - x) * z) LANES_3(mix)

// As with NVIDIA's OpenCL compiler, the half_ functions are the usual ones.
inline float recip(float x) { return 1 / x; }
inline float divide(float x, float y) { return x / y; }
#define QUICK_1(name, value)                                                                       \
    inline float native_##name(float x) { return value; }                                          \
    inline float half_##name(float x) { return name(x); }                                          \
    LANES_1(native_##name) LANES_1(half_##name)
#define QUICK_2(name, value)                                                                       \
    inline float native_##name(float x, float y) { return value; }                                 \
    inline float half_##name(float x, float y) { return name(x, y); }                              \
    LANES_2(native_##name) LANES_2(half_##name)
QUICK_1(cos, __cosf(x)) QUICK_1(sin, __sinf(x)) QUICK_1(tan, __tanf(x))
QUICK_1(exp, __expf(x)) QUICK_1(exp2, exp2(x)) QUICK_1(exp10, __exp10f(x))
QUICK_1(log, __logf(x)) QUICK_1(log2, __log2f(x)) QUICK_1(log10, __log10f(x))
QUICK_1(sqrt, sqrt(x)) QUICK_1(rsqrt, rsqrt(x)) QUICK_1(recip, __fdividef(1, x))
QUICK_2(divide, __fdividef(x, y)) QUICK_2(powr, __powf(x, y))

// A float holds no integer past 2^24 exactly, and would take an odd one for even.
inline double pown(double x, int n) { return pow(x, double(n)); }
inline float pown(float x, int n) {
    return -(1 << 24) <= n && n <= 1 << 24 ? pow(x, float(n)) : float(pown(double(x), n));
}

inline double rootn(double x, int n) {
    if (!n || (x < 0 && n % 2 == 0))
        return NOT_A_NUMBER;
    int exponent; // the rounding of 1 / n would grow with it, so its multiples of n are taken out
    double fraction = ::frexp(fabs(x), &exponent);
    double root = ::ldexp(pow(::ldexp(fraction, exponent % n), 1.0 / n), exponent / n);
    return n % 2 ? copysign(root, x) : root;
}
inline float rootn(float x, int n) { return rootn(double(x), n); }

// OpenCL C gives 7 bits of the quotient, and CUDA only 3.
inline int low_quotient(double x, double y) {
    double rest = fmod(fabs(x), 128 * fabs(y)), unit = fabs(y);
    double quotient = rest / unit - remainder(rest, unit) / unit;
    int low = quotient == quotient ? int(rint(quotient)) & 127 : 0;
    return (x < 0) == (y < 0) ? low : -low;
}

// These have an integer, or a second result.
#define MIXED(T, f)                                                                                \
    inline T ldexp(T x, int n) { return ::ldexp##f(x, n); }                                        \
    inline T frexp(T x, int *exponent) { return ::frexp##f(x, exponent); }                         \
    inline int ilogb(T x) { return ::ilogb##f(x); }                                                \
    inline T modf(T x, T *whole) { return ::modf##f(x, whole); }                                   \
    inline T fract(T x, T *whole) {                                                                \
        T rest = fmin(x - (*whole = floor(x)), nextafter(T(1), T(0)));                             \
        return x != x ? x : x == 0 || ::isinf(x) ? copysign(T(0), x) : rest;                       \
    }                                                                                              \
    inline T remquo(T x, T y, int *quotient) {                                                     \
        *quotient = low_quotient(x, y);                                                            \
        return remainder(x, y);                                                                    \
    }                                                                                              \
    inline T lgamma_r(T x, int *sign) {                                                            \
        bool is_pole = x <= 0 && x == floor(x);                                                    \
        *sign = is_pole || x != x ? 0 : x < 0 && fmod(floor(x), T(2)) ? -1 : 1;                    \
        return lgamma(x);                                                                          \
    }                                                                                              \
    inline T sincos(T x, T *cosine) {                                                              \
        T sine;                                                                                    \
        ::sincos##f(x, &sine, cosine);                                                             \
        return sine;                                                                               \
    }
MIXED(float, f) MIXED(double, )
#define WITH_INTEGER(name)                                                                         \
    VECTOR V name(V x, exactly<vector<int, N>> n) BY_LANE(T, N, name(x[i], n[i]))
#define WITH_RESULT(name) VECTOR V name(V x, V *second) BY_LANE(T, N, name(x[i], &(*second)[i]))
#define WITH_INTEGERS(name) VECTOR V name(V x, vector<int, N> *n) BY_LANE(T, N, name(x[i], &(*n)[i]))
WITH_INTEGER(pown) WITH_INTEGER(rootn) WITH_INTEGER(ldexp) WITH_INTEGERS(frexp) WITH_INTEGERS(lgamma_r)
WITH_RESULT(modf) WITH_RESULT(fract) WITH_RESULT(sincos)
VECTOR V remquo(V x, exactly<V> y, vector<int, N> *n) BY_LANE(T, N, remquo(x[i], y[i], &(*n)[i]))
VECTOR vector<int, N> ilogb(V x) BY_LANE(int, N, ilogb(x[i]))
inline float nan(uint) { return NOT_A_NUMBER; }
inline double nan(ulong) { return NOT_A_NUMBER; }
VECTOR auto nan(V) { return vector<decltype(nan(T())), N>(nan(T())); }

template <class T> constexpr T highest = T(~0ul >> 64 - 8 * sizeof(T) + is_signed<T>);
template <class T> constexpr T lowest = is_signed<T> ? ~highest<T> : 0;
template <class T> constexpr int bits = 8 * sizeof(T);
template <class T, class S> T saturated(S x) {
    return x < S(lowest<T>) ? lowest<T> : x > S(highest<T>) ? highest<T> : T(x);
}
// Wide enough for a product of two, and one more.
template <class T> struct widened_twice { typedef long type; };
template <> struct widened_twice<uint> { typedef ulong type; };
template <> struct widened_twice<long> { typedef __int128 type; };
template <> struct widened_twice<ulong> { typedef unsigned __int128 type; };
template <class T> using product = typename widened_twice<T>::type;
// `W` is wide enough for a sum of two. For 64 bits, that takes __int128.
#define INTEGER(T, W)                                                                              \
    inline T min(T x, T y) { return y < x ? y : x; }                                               \
    inline T max(T x, T y) { return x < y ? y : x; }                                               \
    inline T clamp(T x, T low, T high) { return min(max(x, low), high); }                          \
    inline unsigned_like<T> abs(T x) { return x < 0 ? -unsigned_like<T>(x) : x; }                  \
    inline unsigned_like<T> abs_diff(T x, T y) { return unsigned_like<T>(max(x, y)) - min(x, y); } \
    inline T add_sat(T x, T y) { return saturated<T>(W(x) + y); }                                  \
    inline T sub_sat(T x, T y) { return saturated<T>(W(x) - y); }                                  \
    inline T hadd(T x, T y) { return (x & y) + ((x ^ y) >> 1); }                                   \
    inline T rhadd(T x, T y) { return (x | y) - ((x ^ y) >> 1); }                                  \
    inline T mul_hi(T x, T y) { return high_product(x, y); }                                       \
    inline T mad_sat(T x, T y, T z) { return saturated<T>(product<T>(x) * y + z); }                \
    inline T mad_hi(T x, T y, T z) { return mul_hi(x, y) + z; }                                    \
    inline T popcount(T x) { return sizeof x > 4 ? __popcll(x) : __popc(unsigned_like<T>(x)); }    \
    inline T clz(T x) {                                                                            \
        return sizeof x > 4 ? __clzll(x) : __clz(unsigned_like<T>(x)) - (32 - bits<T>);            \
    }                                                                                              \
    inline T rotate(T x, T n) {                                                                    \
        unsigned_like<T> u = x;                                                                    \
        return u << (n & bits<T> - 1) | u >> (-n & bits<T> - 1);                                   \
    }
template <class T> T high_product(T x, T y) {
    if constexpr (sizeof(T) == 8)
        return is_signed<T> ? __mul64hi(x, y) : __umul64hi(x, y);
    else if constexpr (sizeof(T) == 4)
        return is_signed<T> ? __mulhi(x, y) : __umulhi(x, y);
    else
        return long(x) * y >> bits<T>;
}
INTEGER(schar, int) INTEGER(uchar, int) INTEGER(short, int) INTEGER(ushort, int)
INTEGER(int, long) INTEGER(uint, long) INTEGER(long, __int128) INTEGER(ulong, __int128)
#define UPSAMPLE(Wide, T)                                                                          \
    inline Wide upsample(T high, unsigned_like<T> low) { return Wide(high) << bits<T> | low; }
UPSAMPLE(short, schar) UPSAMPLE(ushort, uchar) UPSAMPLE(int, short) UPSAMPLE(uint, ushort)
UPSAMPLE(long, int) UPSAMPLE(ulong, uint)
inline int mul24(int x, int y) { return __mul24(x, y); }
inline uint mul24(uint x, uint y) { return __umul24(x, y); }
inline int mad24(int x, int y, int z) { return mul24(x, y) + z; }
inline uint mad24(uint x, uint y, uint z) { return mul24(x, y) + z; }
LANES_2(add_sat) LANES_2(sub_sat) LANES_2(hadd) LANES_2(rhadd) LANES_2(mul_hi) LANES_3(mad_hi)
LANES_1(popcount) LANES_1(clz) LANES_2(rotate) LANES_2(mul24) LANES_3(mad24) LANES_3(mad_sat)
VECTOR auto upsample(V high, exactly<vector<unsigned_like<T>, N>> low)
    BY_LANE(decltype(upsample(high[0], low[0])), N, upsample(high[i], low[i]))
VECTOR vector<unsigned_like<T>, N> abs(V x) BY_LANE(unsigned_like<T>, N, abs(x[i]))
VECTOR vector<unsigned_like<T>, N> abs_diff(V x, V y)
    BY_LANE(unsigned_like<T>, N, abs_diff(x[i], y[i]))

REAL_2(min, fmin(x, y), fmin(x, y))
REAL_2(max, fmax(x, y), fmax(x, y))
REAL_3(clamp, fmin(fmax(x, y), z)) LANES_3(clamp)
#define EDGES(T)                                                                                   \
    inline T step(T edge, T x) { return x < edge ? 0 : 1; }                                        \
    inline T smoothstep(T low, T high, T x) {                                                      \
        T share = clamp((x - low) / (high - low), T(0), T(1));                                     \
        return share * share * (3 - 2 * share);                                                    \
    }                                                                                              \
    inline T dot(T x, T y) { return x * y; }                                                       \
    inline T length(T x) { return fabs(x); }                                                       \
    inline T normalize(T x) { return x == x ? sign(x) : x; }                                       \
    inline T distance(T x, T y) { return fabs(x - y); }
EDGES(float) EDGES(double)
LANES_2(step) LANES_3(smoothstep)

VECTOR T dot(V x, exactly<V> y) {
    T sum = x[0] * y[0];
    EACH_LANE(N - 1) sum += x[i + 1] * y[i + 1];
    return sum;
}
VECTOR V cross(V a, V b) {
    V result = 0;
    EACH_LANE(3) result[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
    return result;
}
// Whether a sum of squares has neither overflowed nor lost its digits.
template <class T> bool is_in_range(T squares) {
    return squares >= (sizeof(T) == 4 ? 0x1p-100f : 0x1p-960) && !::isinf(squares);
}
// A power of two by which the squares of a vector's lanes come into range.
template <class T> T scale_for(T squares) {
    T up = sizeof(T) == 4 ? 0x1p100 : 0x1p600;
    return squares < 1 ? up : sizeof(T) == 4 ? 0x1p-70 : 0x1p-600;
}
VECTOR T length(V x) {
    T squares = dot(x, x), scale = scale_for(squares);
    return is_in_range(squares) ? sqrt(squares) : sqrt(dot(x * scale, x * scale)) / scale;
}
VECTOR V normalize(V x) {
    T squares = dot(x, x);
    if (!is_in_range(squares)) {
        V scaled = x * scale_for(squares);
        bool has_infinity = ::isinf(dot(scaled, scaled));
        EACH_LANE(N) x[i] = has_infinity ? copysign(T(::isinf(x[i]) != 0), x[i]) : scaled[i];
        squares = dot(x, x);
    }
    return squares == 0 ? x : x * rsqrt(squares);
}
VECTOR T distance(V x, V y) { return length(x - y); }
VECTOR T fast_length(V x) { return sqrt(dot(x, x)); }
VECTOR T fast_distance(V x, V y) { return fast_length(x - y); }
VECTOR V fast_normalize(V x) { return dot(x, x) ? x * rsqrt(dot(x, x)) : x; }
inline float fast_length(float x) { return length(x); }
inline float fast_distance(float x, float y) { return distance(x, y); }
inline float fast_normalize(float x) { return normalize(x); }

// A scalar's answer is 0 or 1, and a lane's 0 or -1.
#define TEST_1(name, value)                                                                        \
    inline int name(float x) { return value; }                                                     \
    inline int name(double x) { return value; }                                                    \
    VECTOR vector<signed_like<T>, N> name(V x) BY_LANE(signed_like<T>, N, -name(x[i]))
#define TEST_2(name, value)                                                                        \
    template <class A, class B> auto name(A x, B y) { return +(value); }
TEST_1(isnan, x != x) TEST_1(isinf, !!::isinf(x)) TEST_1(isfinite, !!::isfinite(x))
TEST_1(signbit, !!::signbit(x))
TEST_1(isnormal, isfinite(x) && fabs(x) >= (sizeof x == 4 ? 0x1p-126f : 0x1p-1022))
TEST_2(isequal, x == y) TEST_2(isnotequal, x != y) TEST_2(isless, x < y) TEST_2(isgreater, x > y)
TEST_2(islessequal, x <= y) TEST_2(isgreaterequal, x >= y) TEST_2(islessgreater, x < y || x > y)
TEST_2(isordered, x == x && y == y) TEST_2(isunordered, x != x || y != y)
inline int any(long x) { return x < 0; }
inline int all(long x) { return x < 0; }
VECTOR int any(V x) {
    T joined = 0;
    EACH_LANE(N) joined |= x[i];
    return joined < 0;
}
VECTOR int all(V x) { return !any(~x); }
template <class T, class S, class C, class = typename only_if<is_number<C>>::type>
auto select(T if_false, S if_true, C condition) {
    return condition ? if_true : if_false;
}
template <class A, class B, class C, int N> auto select(A if_false, B if_true, vector<C, N> condition) {
    return choose(condition, [&] { return if_true; }, [&] { return if_false; });
}
template <class T, int M, class C, int N> V shuffle(vector<T, M> x, vector<C, N> places)
    BY_LANE(T, N, x[places[i] % M])
template <class T, int M, class C, int N> V shuffle2(vector<T, M> x, vector<T, M> y, vector<C, N> places)
    BY_LANE(T, N, (places[i] & M ? y : x)[places[i] % M])

#undef V
} // namespace opencl
