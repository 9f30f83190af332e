// What steps work on: queues, buffers, kernels with their arguments, and graphs of those.
#pragma once
#include <any>
#include <optional>

#include "errors.hpp"

using Bytes = sycl::buffer<unsigned char>;
using Graph = experimental::command_graph<experimental::graph_state::executable>;
using sycl::access_mode;

struct Recording {
    std::optional<experimental::command_graph<>> open;
    std::optional<Graph> runnable;
};

struct Buffer {
    Bytes bytes;
    std::any on_host; // its host accessor, while it is mapped

    template <access_mode mode> auto part(sycl::handler &group, size_t offset, size_t size) {
        return sycl::accessor<unsigned char, 1, mode>(bytes, group, size, offset);
    }
};

constexpr size_t WIDEST_ELEMENT = 128;

// Calls `use` with a value of a type that has `size` bytes, which must be a power of two.
template <size_t tried = 1, class Use> void with_element_of(size_t size, Use use) {
    if constexpr (tried < WIDEST_ELEMENT)
        if (tried < size)
            return with_element_of<2 * tried>(size, use);
    use(std::array<unsigned char, tried>());
}

// As `Form` in part.py.
enum Form { VALUE, POINTER, WORK_GROUP_MEMORY, LOCAL, READ, WRITE, READ_WRITE };

struct Argument {
    Form form;
    void *address; // of a value's bytes, of USM, or of a Buffer
    size_t count, element_size;

    void give(sycl::handler &group, int index) const {
        if (form == VALUE)
            return group.set_arg(index, experimental::raw_kernel_arg(address, count));
        if (form == POINTER)
            return group.set_arg(index, address);
        if (form == WORK_GROUP_MEMORY) {
            experimental::work_group_memory<unsigned char[]> memory(count, group);
            return group.set_arg(index, memory);
        }
        with_element_of(element_size,
                        [&](auto element) { give_accessor<decltype(element)>(group, index); });
    }

    template <class Element> void give_accessor(sycl::handler &group, int index) const {
        if (form == LOCAL)
            return group.set_arg(index, sycl::local_accessor<Element>(count, group));
        auto typed = static_cast<Buffer *>(address)->bytes.reinterpret<Element>();
        auto give_as = [&](auto mode) {
            group.set_arg(index,
                          sycl::accessor(typed, group, sycl::range(count), sycl::id(0), mode));
        };
        if (form == READ)
            return give_as(sycl::read_only);
        return form == WRITE ? give_as(sycl::write_only) : give_as(sycl::read_write);
    }
};

// A kernel with its arguments and sizes. An empty `local` leaves the work-group to the driver.
struct Invocation {
    sycl::kernel kernel;
    std::vector<Argument> arguments;
    std::vector<size_t> global, local;

    void operator()(sycl::handler &group) const {
        for (size_t index = 0; index < arguments.size(); index++)
            arguments[index].give(group, index);
        if (global.size() == 1)
            launch<1>(group);
        else if (global.size() == 2)
            launch<2>(group);
        else
            launch<3>(group);
    }

    template <int dimensions> void launch(sycl::handler &group) const {
        auto as_range = [](const std::vector<size_t> &sizes) {
            sycl::range<dimensions> range;
            for (int i = 0; i < dimensions; i++)
                range[i] = sizes[i];
            return range;
        };
        if (local.empty())
            group.parallel_for(as_range(global), kernel);
        else
            group.parallel_for(sycl::nd_range(as_range(global), as_range(local)), kernel);
    }
};

template <class Priority>
sycl::property_list queue_properties(bool is_in_order, bool profiles, Priority priority) {
    sycl::property::queue::in_order in_order;
    sycl::property::queue::enable_profiling profiling;
    if (is_in_order && profiles)
        return {priority, in_order, profiling};
    if (is_in_order)
        return {priority, in_order};
    if (profiles)
        return {priority, profiling};
    return {priority};
}

extern "C" {

// Beside `other`, on its device and in its context. `priority` is -1, 0 or 1.
sycl::queue *new_queue(const sycl::queue *other, int is_in_order, int profiles, int priority) {
    return guarded([&] {
        namespace asked = sycl::ext::oneapi::property::queue;
        auto with = [&](auto level) { return queue_properties(is_in_order, profiles, level); };
        sycl::property_list properties = priority > 0   ? with(asked::priority_high())
                                         : priority < 0 ? with(asked::priority_low())
                                                        : with(asked::priority_normal());
        return new sycl::queue(other->get_context(), other->get_device(), properties);
    });
}

Buffer *new_buffer(size_t size) {
    return guarded([&] { return new Buffer{Bytes(sycl::range(size)), {}}; });
}

size_t window_alignment(const sycl::queue *queue) {
    return queue->get_device().get_info<sycl::info::device::mem_base_addr_align>() / 8;
}

Buffer *new_window(Buffer *whole, size_t offset, size_t size) {
    return guarded([&] { return new Buffer{Bytes(whole->bytes, offset, size), {}}; });
}

int upload(sycl::queue *queue, Buffer *buffer, size_t offset, const void *host, size_t size) {
    auto write = [&](sycl::handler &group) {
        group.copy(host, buffer->part<access_mode::write>(group, offset, size));
    };
    return guarded([&] { return queue->submit(write).wait(), 1; });
}

int download(sycl::queue *queue, Buffer *buffer, size_t offset, void *host, size_t size) {
    auto read = [&](sycl::handler &group) {
        group.copy(buffer->part<access_mode::read>(group, offset, size), host);
    };
    return guarded([&] { return queue->submit(read).wait(), 1; });
}

Invocation *new_invocation(const sycl::kernel *kernel, const Argument *arguments, size_t count,
                           const size_t *global, size_t dimensions, const size_t *local,
                           size_t local_dimensions) {
    return new Invocation{*kernel,
                          {arguments, arguments + count},
                          {global, global + dimensions},
                          {local, local + local_dimensions}};
}

int has_graphs(const sycl::queue *queue) {
    return queue->get_device().has(sycl::aspect::ext_oneapi_limited_graph);
}

Recording *new_recording() { return new Recording; }

void delete_queue(sycl::queue *queue) { delete queue; }
void delete_buffer(Buffer *buffer) { delete buffer; }
void delete_invocation(Invocation *invocation) { delete invocation; }
void delete_recording(Recording *recording) { delete recording; }
}
