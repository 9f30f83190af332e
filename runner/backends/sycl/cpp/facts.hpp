// Goes to the run-time compiler before a user's source, and has it tell a kernel's parameters. They
// come out as numbers in the symbol of `tell<...>`, one for each, which sources.py reads.
namespace launchlab {

template <long...> struct numbers {};

template <class>
SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((sycl::ext::oneapi::experimental::single_task_kernel))
void tell(int) {}

template <class T, class = void> constexpr long size_of = 0; // of void, or a mere declaration
template <class T> constexpr long size_of<T, decltype(void(sizeof(T)))> = sizeof(T);

// A digit for the kind of number (0 is none), and two for its lanes.
template <class T>
constexpr long number = std::is_floating_point_v<T> ? 301
                        : std::is_unsigned_v<T>     ? 201
                        : std::is_integral_v<T>     ? 101
                        : std::is_enum_v<T>         ? 401
                                                    : 0;
template <> constexpr long number<sycl::half> = 301;
template <class T, int lanes> constexpr long number<sycl::vec<T, lanes>> = number<T> - 1 + lanes;

// The element's size, its three digits, and a digit for each of the parameters.
template <class T> constexpr long describe(long form, long dimensions = 1, bool read_only = false) {
    long element = size_of<T> * 1000 + number<std::remove_cv_t<T>>;
    return element * 1000 + form * 100 + dimensions * 10 + read_only;
}

// The forms are those of `Taken` in sources.py.
template <class T> constexpr long fact = describe<T>(0);
template <class T> constexpr long fact<T *> = describe<T>(1);
template <class T, int dimensions, sycl::access_mode mode, sycl::target target,
          sycl::access::placeholder placeholder, class Properties>
constexpr long fact<sycl::accessor<T, dimensions, mode, target, placeholder, Properties>> =
    describe<T>(2, dimensions, mode == sycl::access_mode::read);
template <class T, int dimensions>
constexpr long fact<sycl::local_accessor<T, dimensions>> = describe<T>(3, dimensions);
template <class T, class Properties>
constexpr long fact<sycl::ext::oneapi::experimental::work_group_memory<T, Properties>> =
    describe<std::remove_all_extents_t<T>>(4);

template <class... P> numbers<fact<P>...> facts(void (*kernel)(P...));

} // namespace launchlab
