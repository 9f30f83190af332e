// The baseline for dispatch=resident: the same mailbox in CUDA.
// Usage: mailbox MOST_HOLDOFF. Prints the median round trip in µs.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

enum { REQUEST = 0, REPLY = 32, ALIVE = 33, SINK = 34, QUIT = 0, STARTING = 2 };
enum { PATIENCE = 50000, WARMUP = 10000, SAMPLES = 40000 };

__global__ void serve(volatile unsigned *box, unsigned most_holdoff) {
    unsigned served = box[REQUEST], holdoff = 0, sink = served, misses = 0, count = 0;
    box[ALIVE] = 1;
    while (misses < PATIENCE) {
        unsigned request = box[REQUEST];
        if (request == served) {
            misses++;
            continue;
        }
        if (request == QUIT)
            break;
        box[REPLY] = request + 1;
        served = request;
        count++;
        if (misses == 1)
            holdoff = min(holdoff + 16, most_holdoff);
        else if (holdoff && (misses || count % 32 == 0))
            holdoff--;
        misses = 0;
        for (unsigned step = 0; step < holdoff; step++)
            sink = sink * sink + 1;
    }
    box[SINK] = sink;
    box[ALIVE] = 0;
}

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s failed\n", what);
        exit(1);
    }
}

int main(int, char **argv) {
    using clock = std::chrono::steady_clock;
    void *memory;
    require(cudaHostAlloc(&memory, 256, cudaHostAllocMapped) == cudaSuccess, "cudaHostAlloc");
    volatile unsigned *box = static_cast<unsigned *>(memory);
    std::vector<double> samples(WARMUP + SAMPLES);
    box[REQUEST] = 2, box[REPLY] = 0, box[ALIVE] = STARTING;
    serve<<<1, 1>>>(box, atoi(argv[1]));
    require(cudaGetLastError() == cudaSuccess, "the launch");
    for (auto limit = clock::now() + std::chrono::seconds(5); box[ALIVE] == STARTING;)
        require(clock::now() < limit, "the kernel's start");

    unsigned request = 1;
    for (double &sample : samples) {
        auto start = clock::now();
        box[REQUEST] = request += 2;
        while (box[REPLY] != request + 1)
            require(box[ALIVE], "a request");
        sample = std::chrono::duration<double, std::micro>(clock::now() - start).count();
    }
    box[REQUEST] = QUIT;
    require(cudaDeviceSynchronize() == cudaSuccess, "the kernel");
    std::sort(samples.begin() + WARMUP, samples.end());
    printf("%f\n", samples[WARMUP + SAMPLES / 2]);
}
