// The baseline: launches and a wait in plain SYCL C++. It shares no code with the product.
// Usage: plain_sycl usm|accessor|graph WARMUP_MS SAMPLING_MS BATCH...
// Prints, for each batch, the median microseconds per launch.
//
// g++ compiles no kernel, so that comes from the run-time compiler, as a free function.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <sycl/sycl.hpp>

namespace experimental = sycl::ext::oneapi::experimental;

constexpr size_t ITEMS = 64;
const std::string SOURCE = R"(
#include <sycl/sycl.hpp>
namespace oneapi = sycl::ext::oneapi;
using In = sycl::accessor<float, 1, sycl::access_mode::read>;
using Out = sycl::accessor<float, 1, sycl::access_mode::write>;

extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((oneapi::experimental::nd_range_kernel<1>))
void with_pointers(const float *a, const float *b, float *c) {
    size_t i = oneapi::this_work_item::get_nd_item<1>().get_global_id(0);
    c[i] = a[i] + b[i];
}

extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((oneapi::experimental::nd_range_kernel<1>))
void with_accessors(In a, In b, Out c) {
    size_t i = oneapi::this_work_item::get_nd_item<1>().get_global_id(0);
    c[i] = a[i] + b[i];
})";

static double microseconds() {
    auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double, std::micro>(now).count();
}

template <class Submit> double median_for(sycl::queue &queue, Submit submit, double duration_us) {
    std::vector<double> samples;
    samples.reserve(1000000);
    double end = microseconds() + duration_us, stop;
    do {
        double start = microseconds();
        submit();
        queue.wait();
        stop = microseconds();
        samples.push_back(stop - start);
    } while (stop < end);
    std::sort(samples.begin(), samples.end());
    return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

int main(int argc, char **argv) {
    std::string way = argv[1];
    auto is_intels_cpu = [](const sycl::device &device) {
        auto platform = device.get_platform().get_info<sycl::info::platform::name>();
        return device.is_cpu() && platform.find("Intel") == 0 ? 1 : -1;
    };
    sycl::queue queue(is_intels_cpu, sycl::property::queue::in_order());
    auto text = experimental::create_kernel_bundle_from_source(
        queue.get_context(), experimental::source_language::sycl, SOURCE);
    auto bundle = experimental::build(text);
    auto kernel =
        bundle.ext_oneapi_get_kernel(way == "accessor" ? "with_accessors" : "with_pointers");

    std::vector<float> data(ITEMS);
    for (size_t i = 0; i < ITEMS; i++)
        data[i] = i + 0.5f;
    float *usm[3];
    std::vector<sycl::buffer<float>> buffers;
    for (float *&pointer : usm) {
        queue.copy(data.data(), pointer = sycl::malloc_device<float>(ITEMS, queue), ITEMS).wait();
        sycl::buffer<float> &buffer = buffers.emplace_back(sycl::range(ITEMS));
        queue.submit([&](sycl::handler &group) {
            group.copy(data.data(), sycl::accessor(buffer, group, sycl::write_only));
        });
    }
    bool has_accessors = way == "accessor";
    auto launch = [&](sycl::handler &group) {
        if (has_accessors)
            group.set_args(sycl::accessor(buffers[0], group, sycl::read_only),
                           sycl::accessor(buffers[1], group, sycl::read_only),
                           sycl::accessor(buffers[2], group, sycl::write_only));
        else
            group.set_args(usm[0], usm[1], usm[2]);
        group.parallel_for(sycl::nd_range<1>(ITEMS, ITEMS), kernel);
    };

    for (int i = 4; i < argc; i++) {
        int batch = atoi(argv[i]);
        auto report = [&](auto submit) {
            median_for(queue, submit, 0); // some drivers compile at the first launch
            median_for(queue, submit, 1000 * atof(argv[2]));
            printf("%f\n", median_for(queue, submit, 1000 * atof(argv[3])) / batch);
        };
        auto one_by_one = [&] {
            for (int count = 0; count < batch; count++)
                queue.submit(launch);
        };
        if (way != "graph") {
            report(one_by_one);
            continue;
        }
        experimental::command_graph graph(queue);
        graph.begin_recording(queue);
        one_by_one();
        graph.end_recording();
        auto runnable = graph.finalize();
        report([&] { queue.ext_oneapi_graph(runnable); });
    }

    queue.copy(usm[2], data.data(), ITEMS).wait();
    sycl::host_accessor sums(buffers[2], sycl::read_only);
    for (size_t i = 0; i < ITEMS; i++)
        if ((has_accessors ? sums[i] : data[i]) != 2 * i + 1)
            return fprintf(stderr, "the sum is wrong\n"), 1;
}
