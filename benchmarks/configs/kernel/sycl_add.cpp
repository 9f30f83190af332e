#include <sycl/sycl.hpp>
namespace oneapi = sycl::ext::oneapi;
using In = sycl::accessor<float, 1, sycl::access_mode::read>;
using Out = sycl::accessor<float, 1, sycl::access_mode::write>;

SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((oneapi::experimental::nd_range_kernel<1>))
void with_pointers(const float *a, const float *b, float *c) {
    size_t i = oneapi::this_work_item::get_nd_item<1>().get_global_id(0);
    c[i] = a[i] + b[i];
}

SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((oneapi::experimental::nd_range_kernel<1>))
void with_accessors(In a, In b, Out c) {
    size_t i = oneapi::this_work_item::get_nd_item<1>().get_global_id(0);
    c[i] = a[i] + b[i];
}
