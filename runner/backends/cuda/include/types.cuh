// OpenCL C's scalar and vector types, with its layout and its operators.
namespace opencl {

typedef signed char schar;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef ulong uintptr_t;
typedef long intptr_t;
struct half { // only for storage, as without cl_khr_fp16
    ushort bits;
};

template <bool, class T = void> struct only_if {};
template <class T> struct only_if<true, T> {
    typedef T type;
};
template <class T> using exactly = typename only_if<true, T>::type; // takes no part in deduction
template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_real = is_same<T, float> || is_same<T, double>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

// A comparison is an int in C and a bool in C++, while OpenCL C's own bool sets every bit of a
// vector. In a source that has both, only a cast may make a vector of one.
template <class T> concept truth = is_same<T, bool>;
#ifdef LAUNCHLAB_HAS_BOOL
template <class T> constexpr bool needs_cast = truth<T>;
#else
template <class T> constexpr bool needs_cast = false;
#endif

template <int bytes> struct integers;
#define INTEGERS(S, U)                                                                             \
    template <> struct integers<sizeof(S)> {                                                       \
        typedef S with_sign;                                                                       \
        typedef U without_sign;                                                                    \
    };
INTEGERS(schar, uchar) INTEGERS(short, ushort) INTEGERS(int, uint) INTEGERS(long, ulong)
template <class T> using signed_like = typename integers<sizeof(T)>::with_sign;
template <class T> using unsigned_like = typename integers<sizeof(T)>::without_sign;

template <class T, int N> struct lanes;
template <class T> struct lanes<T, 2> { T x, y; };
template <class T> struct lanes<T, 3> { T x, y, z; };
template <class T> struct lanes<T, 4> { T x, y, z, w; };
template <class T> struct lanes<T, 8> { T x, y, z, w, s4, s5, s6, s7; };
template <class T> struct lanes<T, 16> { T x, y, z, w, s4, s5, s6, s7, s8, s9, sa, sb, sc, sd, se, sf; };

template <int... I> struct places {};
template <int N, int... I> struct counted : counted<N - 1, N - 1, I...> {};
template <int... I> struct counted<0, I...> {
    typedef places<I...> type;
};

template <class T, int N> struct vector;
template <class T, int N, int... I> struct picked;

// Of a scalar or a vector: its numbers' type, and how many there are.
template <class T> struct shape {
    typedef T scalar;
    static constexpr int width = 1;
};
template <class T, int N> struct shape<vector<T, N>> {
    typedef T scalar;
    static constexpr int width = N;
};
template <class T, int N, int... I> struct shape<picked<T, N, I...>> : shape<vector<T, sizeof...(I)>> {};
template <class T> constexpr bool is_number = !__is_class(T);

// As C widens the result of ?: and of a comparison, and C++ does not.
template <class T> constexpr auto promoted(T value) {
    if constexpr (is_number<T> && sizeof(T) < sizeof(int))
        return +value;
    else
        return value;
}

// The first of some types that is a vector, to which a function's other arguments are widened.
template <bool, class... A> struct first_wide {};
template <class A, class... B> struct first_wide<true, A, B...> {
    typedef vector<typename shape<A>::scalar, shape<A>::width> type;
};
template <class A, class B, class... C>
struct first_wide<false, A, B, C...> : first_wide<(shape<B>::width > 1), B, C...> {};
template <class... A> using widest = typename first_wide<false, void, A...>::type;

#define EACH_LANE(N) _Pragma("unroll") for (int i = 0; i < N; i++)
#define BY_LANE(T, N, value)                                                                       \
    {                                                                                              \
        vector<T, N> result;                                                                       \
        EACH_LANE(N) result[i] = value;                                                            \
        return result;                                                                             \
    }

template <class T, int N> struct alignas(sizeof(T) * (N == 3 ? 4 : N)) vector : lanes<T, N> {
    static constexpr int HALF = (N + 1) / 2;

    vector() = default;
    template <class S, class = typename only_if<is_number<S> && !needs_cast<S>>::type>
    constexpr vector(S all) : vector(T(all), typename counted<N>::type()) {}
    template <truth S, typename only_if<needs_cast<S>, char>::type = 0>
    explicit constexpr vector(S all) : vector(-int(all)) {}
    template <class... S,
              typename only_if<sizeof...(S) == N && (is_number<S> && ...), int>::type = 0>
    constexpr vector(S... each) : lanes<T, N>{T(each)...} {}
    template <class... S, typename only_if<(1 < sizeof...(S) && sizeof...(S) < N), long>::type = 0>
    vector(const S &...parts) {
        static_assert((shape<S>::width + ...) == N, "the parts do not make up the vector");
        int next = 0;
        (append(next, parts), ...);
    }
    template <class = void> vector(const volatile vector &other) {
        EACH_LANE(N)(*this)[i] = (&other.x)[i];
    }
    template <class = void> void operator=(vector other) volatile {
        EACH_LANE(N)(&this->x)[i] = other[i];
    }

    T &operator[](int i) { return (&this->x)[i]; }
    const T &operator[](int i) const { return (&this->x)[i]; }

    // v.xy becomes v.pick<0, 1>(), and v.hi becomes v.half_from<1, 1>(). After either of them, .y
    // becomes .lane<1>().
    template <int i> T &lane() const { return const_cast<T &>((*this)[i]); }
    template <int... I> const picked<T, N, I...> pick() const { return {const_cast<vector &>(*this)}; }
    template <int which, int stride> decltype(auto) half_from() const {
        if constexpr (N == 2)
            return lane<which>();
        else
            return spaced<stride == 1 ? which * HALF : which, stride>(typename counted<HALF>::type());
    }

#define BESIDE_A_BOOL(op)                                                                          \
    template <truth B> friend auto operator op(vector a, B b) { return a op int(b); }              \
    template <truth B> friend auto operator op(B a, vector b) { return int(a) op b; }
#define ARITHMETIC(op, right)                                                                      \
    friend vector operator op(vector a, vector b) BY_LANE(T, N, a[i] op right) BESIDE_A_BOOL(op)   \
    vector &operator op##=(vector b) { return *this = *this op b; }                                \
    template <truth B> vector &operator op##=(B b) { return *this = *this op b; }                  \
    void operator op##=(vector b) volatile { *this = vector(*this) op b; }
#define COMPARISON(op)                                                                             \
    friend vector<signed_like<T>, N> operator op(vector a, vector b)                               \
        BY_LANE(signed_like<T>, N, -(a[i] op b[i])) BESIDE_A_BOOL(op)
    ARITHMETIC(+, b[i]) ARITHMETIC(-, b[i]) ARITHMETIC(*, b[i]) ARITHMETIC(/, b[i])
    ARITHMETIC(%, b[i]) ARITHMETIC(&, b[i]) ARITHMETIC(|, b[i]) ARITHMETIC(^, b[i])
    ARITHMETIC(<<, b[i]) ARITHMETIC(>>, b[i]) // only with counts that `masked` has seen to
    COMPARISON(==) COMPARISON(!=) COMPARISON(<) COMPARISON(<=) COMPARISON(>) COMPARISON(>=)
    COMPARISON(&&) COMPARISON(||)
    friend vector operator+(vector a) { return a; }
    friend vector operator-(vector a) BY_LANE(T, N, -a[i])
    friend vector operator~(vector a) BY_LANE(T, N, ~a[i])
    friend vector<signed_like<T>, N> operator!(vector a) { return a == 0; }
    vector &operator++() { return *this += 1; }
    vector &operator--() { return *this -= 1; }
    vector operator++(int) { return ++*this - 1; }
    vector operator--(int) { return --*this + 1; }

  private:
    template <int... I> constexpr vector(T all, places<I...>) : lanes<T, N>{(void(I), all)...} {}
    template <int first, int stride, int... I> decltype(auto) spaced(places<I...>) const {
        return pick<first + stride * I...>();
    }
    void append(int &next, T number) { (*this)[next++] = number; }
    template <int M> void append(int &next, const vector<T, M> &part) {
        EACH_LANE(M)(*this)[next++] = part[i];
    }
};

// The j-th of some places. One past them, as in the upper half of three lanes, is in no vector.
template <int j, int... I> constexpr int nth = 16;
template <int j, int first, int... I> constexpr int nth<j, first, I...> = j ? nth<j - 1, I...> : first;

// Some lanes of a vector. It is a copy of them, which passes on what is assigned to it. It is always
// const, so that any other write, which would be lost, does not compile.
template <class T, int N, int... I> struct picked : vector<T, sizeof...(I)> {
    typedef vector<T, sizeof...(I)> value;
    vector<T, N> &whole;
    mutable T nowhere;

    picked(vector<T, N> &whole) : value(whole[I < N ? I : 0]...), whole(whole), nowhere() {}
    value operator=(value given) const {
        int i = 0;
        ((I < N ? whole[I] = given[i] : T(), i++), ...);
        return given;
    }
    value operator=(const picked &given) const { return *this = value(given); }
#define ASSIGNMENT(op)                                                                             \
    value operator op##=(value b) const { return *this = *this op b; }
    ASSIGNMENT(+) ASSIGNMENT(-) ASSIGNMENT(*) ASSIGNMENT(/) ASSIGNMENT(%)
    ASSIGNMENT(&) ASSIGNMENT(|) ASSIGNMENT(^) ASSIGNMENT(<<) ASSIGNMENT(>>)
    value operator++() const { return *this += 1; }
    value operator--() const { return *this -= 1; }
    value operator++(int) const { return ++*this - 1; }
    value operator--(int) const { return --*this + 1; }

    template <int j> T &lane() const { return nth<j, I...> < N ? whole[nth<j, I...>] : nowhere; }
    template <int... J> const picked<T, N, nth<J, I...>...> pick() const { return {whole}; }
    template <int which, int stride> decltype(auto) half_from() const {
        if constexpr (sizeof...(I) == 2)
            return lane<which>();
        else
            return spaced<stride == 1 ? which * value::HALF : which, stride>(
                typename counted<value::HALF>::type());
    }

  private:
    template <int first, int stride, int... J> decltype(auto) spaced(places<J...>) const {
        return pick<first + stride * J...>();
    }
};

// (float4)(a, b) becomes literal<float4>(a, b), since in C++ that comma would drop a.
template <class V, class... S> constexpr V literal(const S &...parts) { return V(promoted(parts)...); }

// OpenCL C takes a shift's count modulo the width. So a << b becomes a << masked() << b, and a <<= b
// becomes a <<= masked() = b. Neither changes how the operands are parsed.
template <class T> struct shift_count {
    T value;
};
template <class T> struct shifted {
    T value;
    template <class C> constexpr auto count(const C &given) const {
        if constexpr (is_number<T>)
            return given & 8 * sizeof(+value) - 1;
        else if constexpr (is_number<C>)
            return widest<T>(given & 8 * sizeof value[0] - 1);
        else
            BY_LANE(typename shape<T>::scalar, shape<T>::width, given[i] & 8 * sizeof value[0] - 1)
    }
    template <class C> constexpr auto operator<<(C given) const { return value << count(given); }
    template <class C> constexpr auto operator>>(C given) const { return value >> count(given); }
};
struct masked {
    template <class C> constexpr shift_count<C> operator=(C count) const { return {count}; }
};
#define SHIFT(op)                                                                                  \
    template <class T> constexpr shifted<T> operator op(T value, masked) { return {value}; }       \
    template <class T, class C> decltype(auto) operator op##=(T &&value, shift_count<C> count) {   \
        return value = value op masked() op count.value;                                           \
    }
SHIFT(<<) SHIFT(>>)

// c ? a : b, where any of them may be a vector. A scalar condition still runs only one side.
template <class C, class A, class B> auto choose(C condition, A if_true, B if_false) {
    typedef decltype(if_true()) First;
    typedef decltype(if_false()) Second;
    if constexpr (shape<C>::width > 1) {
        typedef decltype(typename shape<First>::scalar() + typename shape<Second>::scalar()) Scalar;
        typedef vector<Scalar, shape<C>::width> Widened;
        widest<First, Second, Widened> a = promoted(if_true()), b = promoted(if_false());
        EACH_LANE(shape<C>::width) a[i] = signed_like<decltype(condition.x)>(condition[i]) < 0 ? a[i] : b[i];
        return a;
    } else if constexpr (shape<First>::width > 1 || shape<Second>::width > 1) {
        typedef widest<First, Second> Wide;
        return condition ? Wide(promoted(if_true())) : Wide(promoted(if_false()));
    } else {
        return condition ? if_true() : if_false();
    }
}

#define VECTORS(name, T)                                                                           \
    typedef vector<T, 2> name##2;                                                                  \
    typedef vector<T, 3> name##3;                                                                  \
    typedef vector<T, 4> name##4;                                                                  \
    typedef vector<T, 8> name##8;                                                                  \
    typedef vector<T, 16> name##16;
VECTORS(char, schar) VECTORS(uchar, uchar) VECTORS(short, short) VECTORS(ushort, ushort)
VECTORS(int, int) VECTORS(uint, uint) VECTORS(long, long) VECTORS(ulong, ulong)
VECTORS(float, float) VECTORS(double, double) VECTORS(half, half)

} // namespace opencl
