// OpenCL C's work-items, barriers, atomics, conversions, loads and stores.
namespace opencl {

template <class Triple> size_t along(uint axis, Triple values, size_t beyond) {
    return axis == 0 ? values.x : axis == 1 ? values.y : axis == 2 ? values.z : beyond;
}
inline size_t get_local_id(uint axis) { return along(axis, threadIdx, 0); }
inline size_t get_group_id(uint axis) { return along(axis, blockIdx, 0); }
inline size_t get_local_size(uint axis) { return along(axis, blockDim, 1); }
inline size_t get_num_groups(uint axis) { return along(axis, gridDim, 1); }
inline size_t get_global_offset(uint) { return 0; } // a launch that has one is refused
inline size_t get_global_size(uint axis) { return get_num_groups(axis) * get_local_size(axis); }
inline size_t get_global_id(uint axis) {
    return get_group_id(axis) * get_local_size(axis) + get_local_id(axis);
}

typedef uint cl_mem_fence_flags;
inline void barrier(cl_mem_fence_flags) { __syncthreads(); }
inline void work_group_barrier(cl_mem_fence_flags) { __syncthreads(); }
inline void mem_fence(cl_mem_fence_flags) { __threadfence_block(); }
inline void read_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }
inline void write_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }

// A local argument arrives as its offset into the memory that the launch asks for.
extern __shared__ __align__(128) char launch_local[];
template <class T> T *local_pointer(T *offset) { return (T *)(launch_local + (size_t)offset); }

template <class To, class From> To as(const From &given) {
    if constexpr (is_number<From>) {
        static_assert(sizeof(To) == sizeof(From), "as_type needs a type of the same size");
        To result;
        memcpy(&result, &given, sizeof result);
        return result;
    } else {
        vector<typename shape<From>::scalar, shape<From>::width> plain = given;
        static_assert(sizeof(To) == sizeof plain, "as_type needs a type of the same size");
        To result;
        memcpy(&result, &plain, sizeof result);
        return result;
    }
}
template <class T> T bitselect(T a, exactly<T> b, exactly<T> mask) {
    static_assert(!truth<T>, "cast the comparison to int");
    auto chosen = as<unsigned_like<T>>(mask);
    return as<T>(unsigned_like<T>(as<unsigned_like<T>>(a) & ~chosen | as<unsigned_like<T>>(b) & chosen));
}
template <class T, int N>
vector<T, N> bitselect(vector<T, N> a, exactly<vector<T, N>> b, exactly<vector<T, N>> mask)
    BY_LANE(T, N, bitselect(a[i], b[i], mask[i]))

// The nearest float or double towards zero ('z'), plus infinity ('p') or minus infinity ('n').
template <class T, char rounding, class From> T directed(From x) {
    T near = T(x), infinity = __builtin_bit_cast(float, 0x7f800000);
    bool is_above, is_below;
    if constexpr (is_real<From>)
        is_above = near > x, is_below = near < x;
    else
        is_above = __int128(near) > x, is_below = __int128(near) < x;
    bool goes_up = rounding == 'p' || (rounding == 'z' && x < 0);
    return (goes_up ? is_below : is_above) ? nextafter(near, goes_up ? infinity : -infinity) : near;
}

// convert_int4_sat_rte becomes convert<int4, true, 'e'>.
template <class To, bool saturates, char rounding, class From> To convert(From x) {
    typedef typename shape<To>::scalar T;
    if constexpr (shape<To>::width > 1) {
        static_assert(shape<To>::width == shape<From>::width, "the vectors' widths differ");
        BY_LANE(T, shape<To>::width, (convert<T, saturates, rounding>(x[i])))
    } else if constexpr (is_real<T>) {
        return rounding && rounding != 'e' ? directed<T, rounding>(x) : T(x);
    } else if constexpr (is_real<From>) {
        x = rounding == 'e' ? rint(x) : rounding == 'p' ? ceil(x) : rounding == 'n' ? floor(x) : x;
        if (!saturates)
            return T(x);
        return x != x ? 0 : x <= From(lowest<T>) ? lowest<T> : x >= From(highest<T>) ? highest<T> : T(x);
    } else if constexpr (saturates) {
        return x < 0 ? T(max(long(x), long(lowest<T>))) : T(min(ulong(x), ulong(highest<T>)));
    } else {
        return T(x);
    }
}

template <int N, class T> vector<T, N> vload(size_t place, const T *from)
    BY_LANE(T, N, from[place * N + i])
template <int N, class T> void vstore(exactly<vector<T, N>> data, size_t place, T *to) {
    EACH_LANE(N) to[place * N + i] = data[i];
}

inline float widened(half number) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(number.bits));
    return value;
}
// `stride` is N, but 4 for the aligned forms of three lanes.
template <int N, int stride> auto vload_halves(size_t place, const half *from) {
    if constexpr (N == 1)
        return widened(from[place]);
    else
        BY_LANE(float, N, widened(from[place * stride + i]))
}
#define NARROW(letter, mode)                                                                       \
    if constexpr (rounding == letter && is_same<T, double>)                                        \
        asm("cvt." mode ".f16.f64 %0, %1;" : "=h"(to[place].bits) : "d"(data));                    \
    else if constexpr (rounding == letter)                                                         \
        asm("cvt." mode ".f16.f32 %0, %1;" : "=h"(to[place].bits) : "f"(float(data)));
template <int N, int stride, char rounding, class T> void vstore_halves(T data, size_t place, half *to) {
    if constexpr (N > 1) {
        EACH_LANE(N) vstore_halves<1, 1, rounding>(data[i], place * stride + i, to);
    } else {
        NARROW('e', "rn") NARROW('z', "rz") NARROW('p', "rp") NARROW('n', "rm")
    }
}

// The work-group shares the copying, and each work-item's part is done when the call returns.
typedef int event_t;
template <class T> event_t async_work_group_copy(T *to, const T *from, size_t count, event_t) {
    size_t own = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    for (size_t i = own; i < count; i += blockDim.x * blockDim.y * blockDim.z)
        to[i] = from[i];
    return 0;
}
inline void wait_group_events(int, event_t *) { __syncthreads(); }
inline void prefetch(const void *, size_t) {}

// `C` is the type of the same size for which CUDA has the operation.
#define ATOMIC(name, T, C, operation)                                                              \
    inline T atomic_##name(volatile T *p, T value) { return operation((C *)p, C(value)); }         \
    inline T atom_##name(volatile T *p, T value) { return atomic_##name(p, value); }
#define ATOMICS(T, Bits, Ordered)                                                                  \
    ATOMIC(add, T, Bits, atomicAdd) ATOMIC(xchg, T, Bits, atomicExch)                              \
    ATOMIC(and, T, Bits, atomicAnd) ATOMIC(or, T, Bits, atomicOr) ATOMIC(xor, T, Bits, atomicXor)  \
    ATOMIC(min, T, Ordered, atomicMin) ATOMIC(max, T, Ordered, atomicMax)                          \
    DERIVED(atomic, T, Bits) DERIVED(atom, T, Bits)
#define DERIVED(prefix, T, Bits)                                                                   \
    inline T prefix##_sub(volatile T *p, T value) { return atomic_add(p, -value); }                \
    inline T prefix##_inc(volatile T *p) { return atomic_add(p, 1); }                              \
    inline T prefix##_dec(volatile T *p) { return atomic_add(p, -1); }                             \
    inline T prefix##_cmpxchg(volatile T *p, T old, T value) {                                     \
        return atomicCAS((Bits *)p, Bits(old), Bits(value));                                       \
    }
typedef long long int64;
typedef unsigned long long bits64;
ATOMICS(int, int, int) ATOMICS(uint, uint, uint)
ATOMICS(long, bits64, int64) ATOMICS(ulong, bits64, bits64)
ATOMIC(xchg, float, float, atomicExch)

} // namespace opencl
