// The steps that call SYCL itself. A memory that is no pointer is a Buffer, a launch's kernel an
// Invocation, and a kept event a sycl::event. A map or an unmap keeps none: it ends as it returns.
#pragma once
#include <cerrno>
#include <cstring>
#include <semaphore.h>

#include "objects.hpp"
extern "C" {
#include "../../steps.h"
}

// One step as it is performed. Without `with_events`, only a command that is waited for gets one.
template <bool with_events> struct Performance {
    struct lane &lane;
    const struct step &step;
    sycl::queue &queue = *static_cast<sycl::queue *>(step.queue);

    template <class Use> void for_each_awaited(Use use) const {
        for (int i = 0; i < step.after_count; i++)
            if (lane.wait_list[i])
                use(*static_cast<sycl::event *>(lane.wait_list[i]));
    }

    bool needs_event() const { return with_events || step.event != NONE || step.blocking; }

    void keep(sycl::event event) const {
        if (step.blocking)
            event.wait();
        if (step.event != NONE)
            lane.events[step.event] = new sycl::event(std::move(event));
    }

    template <class Command> void submit(const Command &command, bool is_last = true) const {
        auto in_turn = [&](sycl::handler &group) {
            for_each_awaited([&](sycl::event &event) { group.depends_on(event); });
            command(group);
        };
        if (is_last && needs_event())
            keep(queue.submit(in_turn));
        else if (with_events)
            queue.submit(in_turn);
        else
            experimental::submit(queue, in_turn);
    }

    static Buffer &buffer(const struct memory *memory) {
        return *static_cast<Buffer *>(memory->handle);
    }

    template <access_mode mode>
    auto part(sycl::handler &group, const struct memory *memory, size_t offset) const {
        return buffer(memory).template part<mode>(group, offset, step.nbytes);
    }

    char *start() const { return static_cast<char *>(step.memory->handle) + step.offset; }

    // Where nothing is to be waited for, SYCL has calls that need no command group.
    void copy_usm(void *to, const void *from) const {
        if (step.after_count)
            submit([&](sycl::handler &group) { group.memcpy(to, from, step.nbytes); });
        else if (needs_event())
            keep(queue.memcpy(to, from, step.nbytes));
        else
            experimental::memcpy(queue, to, from, step.nbytes);
    }

    void copy_rectangle(void *to, size_t to_pitch, const void *from, size_t from_pitch) const {
        submit([&](sycl::handler &group) {
            group.ext_oneapi_memcpy2d(to, to_pitch, from, from_pitch, step.nbytes, step.rows);
        });
    }

    void write() const {
        if (step.pitch)
            return copy_rectangle(start(), step.pitch, step.host, step.other_pitch);
        if (step.memory->is_pointer)
            return copy_usm(start(), step.host);
        submit([&](sycl::handler &group) {
            group.copy(step.host, part<access_mode::write>(group, step.memory, step.offset));
        });
    }

    void read() const {
        if (step.pitch)
            return copy_rectangle(step.host, step.other_pitch, start(), step.pitch);
        if (step.memory->is_pointer)
            return copy_usm(step.host, start());
        submit([&](sycl::handler &group) {
            group.copy(part<access_mode::read>(group, step.memory, step.offset), step.host);
        });
    }

    void copy() const {
        char *to = static_cast<char *>(step.target->handle) + step.target_offset;
        if (step.pitch)
            return copy_rectangle(to, step.other_pitch, start(), step.pitch);
        if (step.memory->is_pointer)
            return copy_usm(to, start());
        submit([&](sycl::handler &group) {
            group.copy(part<access_mode::read>(group, step.memory, step.offset),
                       part<access_mode::write>(group, step.target, step.target_offset));
        });
    }

    template <class Pattern> void fill(Pattern pattern) const {
        constexpr size_t size = sizeof pattern;
        std::memcpy(&pattern, step.host, size);
        size_t count = step.nbytes / size;
        submit([&](sycl::handler &group) {
            if (step.memory->is_pointer)
                return group.fill(start(), pattern, count);
            auto typed = buffer(step.memory).bytes.template reinterpret<Pattern>();
            sycl::range<1> length(count);
            sycl::id<1> first(step.offset / size);
            group.fill(sycl::accessor(typed, group, length, first, sycl::write_only), pattern);
        });
    }

    template <class... How> void map(How... how) const {
        for_each_awaited([](sycl::event &event) { event.wait(); });
        Buffer &mapped = buffer(step.memory);
        sycl::host_accessor view(mapped.bytes, sycl::range(step.memory->bytes), sycl::id(0),
                                 how...);
        step.memory->view = const_cast<unsigned char *>(&view[0]);
        mapped.on_host = view;
        // The accessor has waited only for this buffer's commands. A map promises all earlier ones.
        if (queue.is_in_order())
            queue.wait();
    }

    void allocate() const {
        using kind = sycl::usm::alloc;
        constexpr kind places[] = {kind::host, kind::device, kind::shared};
        struct memory &memory = *step.memory;
        size_t whole = (memory.bytes + WIDEST_ELEMENT - 1) / WIDEST_ELEMENT * WIDEST_ELEMENT;
        if (!memory.is_pointer)
            memory.handle = new Buffer{Bytes(sycl::range(whole)), {}};
        else if (!(memory.handle = sycl::aligned_alloc(128, memory.bytes, queue,
                                                       places[memory.flags])))
            throw std::bad_alloc();
    }

    void prefetch() const {
        auto to = step.to_host ? experimental::prefetch_type::host
                               : experimental::prefetch_type::device;
        submit([&](sycl::handler &group) {
            experimental::prefetch(group, start(), step.memory->bytes, to);
        });
    }

    void host_task() const {
        submit([&](sycl::handler &group) {
            group.host_task([task = step.task, time = &step.nanoseconds] {
                task(const_cast<int64_t *>(time));
            });
        });
    }

    void barrier() const {
        std::vector<sycl::event> events;
        for_each_awaited([&](sycl::event &event) { events.push_back(event); });
        if (needs_event())
            keep(step.after_count ? queue.ext_oneapi_submit_barrier(events)
                                  : queue.ext_oneapi_submit_barrier());
        else if (step.after_count)
            experimental::partial_barrier(queue, events);
        else
            experimental::barrier(queue);
    }

    Recording &recording() const { return *static_cast<Recording *>(step.handle); }

    void begin_recording() const {
        auto outlives = experimental::property::graph::assume_buffer_outlives_graph();
        recording().open.emplace(queue, outlives).begin_recording(queue);
    }

    void end_recording() const {
        auto &graph = *recording().open;
        graph.end_recording();
        if (queue.has_property<sycl::property::queue::enable_profiling>())
            recording().runnable = graph.finalize({experimental::property::graph::enable_profiling()});
        else
            recording().runnable = graph.finalize();
        recording().open.reset();
    }

    void replay() const {
        Graph &graph = *recording().runnable;
        if (step.after_count)
            submit([&](sycl::handler &group) { group.ext_oneapi_graph(graph); });
        else if (needs_event())
            keep(queue.ext_oneapi_graph(graph));
        else
            experimental::execute_graph(queue, graph);
    }

    void await_host_task() const {
        sem_t *arrived = static_cast<sem_t *>(lane.state);
        submit([&](sycl::handler &group) { group.host_task([=] { sem_post(arrived); }); });
        while (sem_wait(arrived) && errno == EINTR) {
        }
    }

    bool is_complete() const {
        bool is_all = true;
        for_each_awaited([&](sycl::event &event) {
            is_all &= event.get_info<sycl::info::event::command_execution_status>() ==
                      sycl::info::event_command_status::complete;
        });
        return is_all;
    }

    // There is no "queued" stamp. One that the runtime withholds stays 0, which flags the command.
    void collect(int64_t *stamps) const {
        namespace stamp = sycl::info::event_profiling;
        for_each_awaited([&](sycl::event &event) {
            stamps[1] = guarded([&] { return event.get_profiling_info<stamp::command_submit>(); });
            stamps[2] = guarded([&] { return event.get_profiling_info<stamp::command_start>(); });
            stamps[3] = guarded([&] { return event.get_profiling_info<stamp::command_end>(); });
        });
    }

    void run(int64_t *row) const {
        enum { MAP_READ = 1, MAP_OVERWRITE = 4 };
        switch (step.op) {
        case Launch:
            for (int left = step.count; left; left--)
                submit(*static_cast<const Invocation *>(step.launch->kernel), left == 1);
            return;
        case Replay:
            return replay();
        case BeginRecording:
            return begin_recording();
        case EndRecording:
            return end_recording();
        case SetArgument: // each launch takes all its arguments
            if (step.memory)
                static_cast<Invocation *>(step.launch->kernel)->arguments[step.index].address =
                    step.memory->handle;
            return;
        case Alloc:
            return allocate();
        case Free:
            if (step.memory->is_pointer)
                return sycl::free(start(), queue);
            return delete &buffer(step.memory);
        case Prefetch:
            return prefetch();
        case HostTask:
            return host_task();
        case Write:
            return write();
        case Read:
            return read();
        case Copy:
            return copy();
        case Fill:
            return with_element_of(step.host_bytes, [&](auto pattern) { fill(pattern); });
        case Map:
            if (step.flags == MAP_OVERWRITE)
                return map(sycl::write_only, sycl::no_init);
            return step.flags == MAP_READ ? map(sycl::read_only) : map(sycl::read_write);
        case Unmap:
            return buffer(step.memory).on_host.reset();
        case Barrier:
            return barrier();
        case Flush:
            return queue.khr_flush();
        case Finish:
            return queue.wait();
        case Wait:
            return for_each_awaited([](sycl::event &event) { event.wait(); });
        case Poll:
            while (!is_complete()) {
            }
            return;
        case Callback:
            return await_host_task();
        case Status:
            row[step.column] = is_complete();
            return;
        case Collect:
            return collect(&row[step.column]);
        case Release:
            for (int i = 0; i < lane.event_count; i++)
                delete static_cast<sycl::event *>(std::exchange(lane.events[i], nullptr));
            return;
        }
        throw std::logic_error("SYCL has no such step");
    }
};

template <bool with_events> int perform(struct lane *lane, const struct step *step, int64_t *row) {
    auto work = [&] { return Performance<with_events>{*lane, *step}.run(row), DONE; };
    return guarded(work, CALL_FAILED);
}

static void prepare(struct lane *lane) { sem_init(static_cast<sem_t *>(lane->state), 0, 0); }

static const char *const no_calls[] = {nullptr};
extern "C" const struct backend with_events = {no_calls, sizeof(sem_t), prepare, perform<true>};
extern "C" const struct backend without_events = {no_calls, sizeof(sem_t), prepare, perform<false>};
