// Has the compiler tell a kernel's parameters with no card. They come out as numbers in the symbol
// of `tell<...>`, which parameters.py reads.
namespace launchlab {

constexpr long product(long x, long y, long z) { return x * y * z; }

template <long...> struct numbers {};
template <class> __global__ void tell() {}

template <class... T> struct types {};
template <class A, class B> constexpr long same = 0;
template <class A> constexpr long same<A, A> = 1;
template <class T, class = void> constexpr long size_of = 0; // of void, or a mere declaration
template <class T> constexpr long size_of<T, decltype(void(sizeof(T)))> = sizeof(T);

// Its size, then three digits for its place among the known types, then 1 if it is a pointer.
template <class T, class... Known> constexpr long fact(long is_pointer) {
    long place = 0, found = 0;
    ((found += ++place * same<const volatile T, const volatile Known>), ...);
    return (size_of<T> * 1000 + found) * 10 + is_pointer;
}
template <class T, class... Known> constexpr long fact_of = fact<T, Known...>(0);
template <class T, class... Known> constexpr long fact_of<T *, Known...> = fact<T, Known...>(1);
template <class... Known, class... P>
numbers<fact_of<P, Known...>...> facts(types<Known...>, void (*kernel)(P...));

} // namespace launchlab
