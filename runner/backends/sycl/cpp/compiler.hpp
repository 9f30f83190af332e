// SYCL's run-time compiler.
#pragma once
#include "errors.hpp"

using Bundle = sycl::kernel_bundle<sycl::bundle_state::executable>;

static std::vector<std::string> until_null(const char *const *texts) {
    std::vector<std::string> found;
    while (*texts)
        found.push_back(*texts++);
    return found;
}

extern "C" {

int can_compile(sycl::device *device) {
    return device->ext_oneapi_can_build(experimental::source_language::sycl);
}

// `names` are the kernels that will be asked for. Each list ends with NULL.
Bundle *compile(const sycl::queue *queue, const char *source, const char *const *options,
                const char *const *names) {
    return guarded([&] {
        auto text = experimental::create_kernel_bundle_from_source(
            queue->get_context(), experimental::source_language::sycl, std::string(source));
        experimental::properties asked{experimental::build_options(until_null(options)),
                                       experimental::registered_names(until_null(names))};
        return new Bundle(experimental::build(text, asked));
    });
}

const char *symbol_of(Bundle *bundle, const char *name) {
    static thread_local std::string symbol;
    return guarded([&] { return (symbol = bundle->ext_oneapi_get_raw_kernel_name(name)).c_str(); });
}

sycl::kernel *kernel_of(Bundle *bundle, const char *name) {
    return guarded([&] { return new sycl::kernel(bundle->ext_oneapi_get_kernel(name)); });
}

// The same code, as the runtime would see it had it come from the driver. It then passes an
// accessor as one pointer, where it would otherwise add three arguments for the accessor's ranges.
sycl::kernel *as_drivers_own(const Bundle *bundle, const sycl::kernel *kernel) {
    return guarded([&] {
        constexpr auto opencl = sycl::backend::opencl;
        constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;
        sycl::context context = kernel->get_context();
        if (kernel->get_backend() == opencl)
            return new sycl::kernel(
                sycl::make_kernel<opencl>(sycl::get_native<opencl>(*kernel), context));
        auto borrowed = sycl::ext::oneapi::level_zero::ownership::keep;
        return new sycl::kernel(sycl::make_kernel<level_zero>(
            {*bundle, sycl::get_native<level_zero>(*kernel), borrowed}, context));
    });
}

void delete_bundle(Bundle *bundle) { delete bundle; }
void delete_kernel(sycl::kernel *kernel) { delete kernel; }
}
