// The baseline for backend=cuda, as a CUDA program would be written. It shares no code with the
// product. Usage: plain_cuda WARMUP_MS SAMPLING_MS
// Prints the median µs for a launch in batches of 1, 8 and 64, and in a graph of 64. Those make the
// driver API's calls, as the product does. Then once more for a batch of 64, through <<<>>>.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <vector>

enum { ITEMS = 64, GRAPH = 64 };
using microseconds = std::chrono::duration<double, std::micro>;

__global__ void vector_add(const float *a, const float *b, float *out) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    out[i] = a[i] + b[i];
}

static void check(int error) {
    if (error) {
        fprintf(stderr, "CUDA error %d\n", error);
        exit(1);
    }
}

template <class Sample> static double median_for(Sample sample, double duration_ms) {
    static std::vector<double> samples(1000000);
    size_t count = 0;
    auto first = std::chrono::steady_clock::now(), stop = first;
    do {
        auto start = std::chrono::steady_clock::now();
        sample();
        stop = std::chrono::steady_clock::now();
        samples[count++] = microseconds(stop - start).count();
    } while (microseconds(stop - first).count() < 1000 * duration_ms && count < samples.size());
    std::sort(samples.begin(), samples.begin() + count);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

int main(int, char **argv) {
    float *buffers[3];
    cudaStream_t stream;
    for (float *&buffer : buffers)
        check(cudaMalloc(&buffer, ITEMS * sizeof(float)));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUfunction kernel;
    check(cudaGetFuncBySymbol(&kernel, (void *)vector_add));
    void *arguments[] = {&buffers[0], &buffers[1], &buffers[2]};
    auto launch = [&](int count) {
        while (count--)
            check(cuLaunchKernel(kernel, 1, 1, 1, ITEMS, 1, 1, 0, stream, arguments, nullptr));
    };
    auto report = [&](int launches, auto submit) {
        auto sample = [&] { submit(), check(cuStreamSynchronize(stream)); };
        sample(); // which loads the kernel
        median_for(sample, atof(argv[1]));
        printf("%f\n", median_for(sample, atof(argv[2])) / launches);
    };
    for (int batch : {1, 8, 64})
        report(batch, [&] { launch(batch); });

    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch(GRAPH);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&runnable, graph));
    report(GRAPH, [&] { check(cuGraphLaunch(runnable, stream)); });
    report(GRAPH, [&] {
        for (int left = GRAPH; left; left--)
            vector_add<<<1, ITEMS, 0, stream>>>(buffers[0], buffers[1], buffers[2]);
    });
    check(cudaGetLastError());
}
