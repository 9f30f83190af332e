// Opens a SYCL device, and makes its queues, buffers and kernels.
#define SYCL_DISABLE_FSYCL_SYCLHPP_WARNING
#define __DPCPP_ENABLE_UNFINISHED_KHR_EXTENSIONS
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <any>
#include <optional>
#include <sycl/sycl.hpp>

#include "building.h"

namespace experimental = sycl::ext::oneapi::experimental;
constexpr auto OPENCL = sycl::backend::opencl;

static sycl::queue *setup_queue;

static inline void open_device(const char *wanted, sycl::backend through, size_t index) {
    add_driver(EXTRA_DRIVER);
    setenv("SYCL_CACHE_PERSISTENT", "1", 0); // or each round would spend seconds on SYCL C++
    wanted = platform_to_use(wanted);
    for (const sycl::platform &platform : sycl::platform::get_platforms()) {
        std::vector<sycl::device> devices = platform.get_devices();
        if (platform.get_info<sycl::info::platform::name>() != wanted ||
            platform.get_backend() != through || devices.size() <= index)
            continue;
        setup_queue = new sycl::queue(sycl::context(devices[index]), devices[index],
                                      sycl::property::queue::in_order());
        return;
    }
    fail("the platform %s has no device %zu here. Name another in PLATFORM", wanted, index);
}

static inline void enter_thread() {}

static inline sycl::queue queue_with(const sycl::property_list &properties) {
    return sycl::queue(setup_queue->get_context(), setup_queue->get_device(), properties);
}

// Memory

template <size_t size> using Bytes = std::array<unsigned char, size>;

struct buffer {
    size_t bytes;
    char *pointer;                  // to USM, or else
    sycl::buffer<Bytes<1>> *memory; // for accessors
    std::any on_host;               // its host accessor, while it is mapped
    char *view;                     // the buffer itself, while the host may touch it
    char *outgoing, *incoming;      // what a write sends, and where a read arrives
    bool is_absent;
};

static inline buffer new_usm(size_t bytes, sycl::usm::alloc kind) {
    char *pointer = sycl::aligned_alloc<char>(128, bytes, *setup_queue, kind);
    check(!pointer, "sycl::aligned_alloc");
    return {bytes, pointer, nullptr, {}, pointer};
}

static inline char *pinned_bytes(size_t bytes) {
    return new_usm(bytes, sycl::usm::alloc::host).view;
}

static inline buffer for_accessors(size_t bytes) {
    return {bytes, nullptr, new sycl::buffer<Bytes<1>>(sycl::range((bytes + 127) / 128 * 128))};
}

static inline buffer window_into(buffer &whole, size_t start, size_t bytes) {
    return {bytes, nullptr, new sycl::buffer<Bytes<1>>(*whole.memory, start, bytes)};
}

// An accessor to some bytes, as elements of `size` bytes each.
template <size_t size, class Mode>
auto part(sycl::handler &group, buffer &whole, size_t start, size_t bytes, Mode mode) {
    auto typed = whole.memory->reinterpret<Bytes<size>>();
    return sycl::accessor(typed, group, sycl::range(bytes / size), sycl::id(start / size), mode);
}

template <class... How> void map(sycl::queue &queue, buffer &mapped, How... how) {
    sycl::host_accessor view(*mapped.memory, sycl::range(mapped.bytes), sycl::id(0), how...);
    mapped.view = (char *)&view[0];
    mapped.on_host = view;
    if (queue.is_in_order()) // the accessor has waited only for this buffer's commands
        queue.wait();
}

static inline void upload(buffer *to, const void *data) {
    setup_queue
        ->submit([&](sycl::handler &group) {
            if (to->pointer)
                group.memcpy(to->pointer, data, to->bytes);
            else
                group.copy((const Bytes<1> *)data,
                           part<1>(group, *to, 0, to->bytes, sycl::write_only));
        })
        .wait();
}

static inline void download(buffer *from, void *data) {
    setup_queue
        ->submit([&](sycl::handler &group) {
            if (from->pointer)
                group.memcpy(data, from->pointer, from->bytes);
            else
                group.copy(part<1>(group, *from, 0, from->bytes, sycl::read_only),
                           (Bytes<1> *)data);
        })
        .wait();
}

// Kernels

static inline cl_program build(const char *file, const char *options, enum language language) {
    cl_context context = sycl::get_native<OPENCL>(setup_queue->get_context());
    return build_for(context, sycl::get_native<OPENCL>(setup_queue->get_device()), file, options,
                     language);
}

static inline sycl::kernel kernel_of(cl_program program, const char *name) {
    cl_int error;
    cl_kernel kernel = clCreateKernel(program, name, &error);
    check(error, "clCreateKernel");
    return sycl::make_kernel<OPENCL>(kernel, setup_queue->get_context());
}

static inline sycl::kernel from_spirv(const char *file, const char *name, const char *options) {
    size_t size;
    auto *module = (const std::byte *)read_file(file, &size);
    auto source = experimental::create_kernel_bundle_from_source(
        setup_queue->get_context(), experimental::source_language::spirv,
        std::vector(module, module + size));
    return experimental::build(source,
                               experimental::properties{experimental::build_options(options)})
        .ext_oneapi_get_kernel(name);
}

// For a free-function kernel.
static inline sycl::kernel from_sycl(const char *file, const char *name,
                                     std::initializer_list<std::string> options) {
    auto source = experimental::create_kernel_bundle_from_source(
        setup_queue->get_context(), experimental::source_language::sycl,
        std::string(read_file(file, nullptr)));
    experimental::properties asked{experimental::build_options(std::vector(options)),
                                   experimental::registered_names(name)};
    return experimental::build(source, asked).ext_oneapi_get_kernel(name);
}

template <class Argument> void give(sycl::handler &group, int index, Argument argument) {
    group.set_arg(index, std::move(argument));
}

template <class T>
void give(sycl::handler &group, int index, experimental::work_group_memory<T> memory) {
    group.set_arg(index, memory);
}

// The launches between these two become a graph.
using Graph = experimental::command_graph<experimental::graph_state::executable>;
static std::optional<experimental::command_graph<>> being_recorded;

static inline void start_recording(sycl::queue &queue) {
    being_recorded.emplace(queue, experimental::property::graph::assume_buffer_outlives_graph());
    being_recorded->begin_recording(queue);
}

static inline void end_recording(Graph *&graph, sycl::queue &queue) {
    being_recorded->end_recording();
    delete graph;
    if (queue.has_property<sycl::property::queue::enable_profiling>())
        graph = new Graph(being_recorded->finalize({experimental::property::graph::enable_profiling()}));
    else
        graph = new Graph(being_recorded->finalize());
}

static inline void poll_event(const sycl::event &event) {
    while (event.get_info<sycl::info::event::command_execution_status>() !=
           sycl::info::event_command_status::complete) {
    }
}
