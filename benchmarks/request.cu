// The baseline for a user's resident kernel: y = x + 1 on 64 integers, written by hand in CUDA.
// Usage: request MOST_HOLDOFF PAUSE_US. Prints the median request in µs.
//
// Each cache line holds 15 numbers and a tag, so one read across PCIe brings a request and its
// data. The numbers stay in registers, and there is no fence. A tag for each 128 bytes is too few:
// the two lines of one read can be of different requests.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

enum { ITEMS = 64, WARP = 32, LINE = 16, TAG = LINE - 1, LINES = (ITEMS + TAG - 1) / TAG };
enum { QUIT = 0, NO_REQUEST = 2, PATIENCE = 50000, WARMUP = 2000, SAMPLES = 4000 };

struct Box {
    volatile unsigned request[LINES][LINE], reply[LINES][LINE], started[LINES], sink;
};

// Half of a warp serves each line, so that no line waits for another.
__global__ void serve(Box *box, unsigned most_holdoff) {
    unsigned line = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (lane >= LINE)
        return;
    unsigned served = NO_REQUEST, holdoff = 0, sink = lane, misses = 0, count = 0;
    box->started[line] = 1;
    while (misses < PATIENCE) {
        unsigned word = box->request[line][lane], tag = __shfl_sync(0xffff, word, TAG);
        if (tag == served) {
            misses++;
            continue;
        }
        if (tag == QUIT)
            break;
        box->reply[line][lane] = word + 1;
        served = tag;
        count++;
        if (misses == 1)
            holdoff = min(holdoff + 16, most_holdoff);
        else if (holdoff && (misses || count % 32 == 0))
            holdoff--;
        misses = 0;
        for (unsigned step = 0; step < holdoff; step++)
            sink = sink * sink + 1;
    }
    box->sink = sink;
}

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s failed\n", what);
        exit(1);
    }
}

int main(int, char **argv) {
    using clock = std::chrono::steady_clock;
    Box *box;
    require(cudaHostAlloc(&box, sizeof *box, cudaHostAllocMapped) == cudaSuccess, "cudaHostAlloc");
    for (int line = 0; line < LINES; line++)
        box->request[line][TAG] = NO_REQUEST, box->reply[line][TAG] = box->started[line] = 0;
    serve<<<1, LINES * WARP>>>(box, atoi(argv[1]));
    require(cudaGetLastError() == cudaSuccess, "the launch");
    auto limit = clock::now() + std::chrono::seconds(5);
    for (int line = 0; line < LINES; line++)
        while (!box->started[line])
            require(clock::now() < limit, "the kernel's start");

    std::vector<double> samples(WARMUP + SAMPLES);
    unsigned x[LINES * TAG] = {}, y[LINES * TAG], tag = 1;
    for (double &sample : samples) {
        tag += 2;
        for (int i = 0; i < ITEMS; i++)
            x[i] = tag * (i + 1);
        for (auto end = clock::now() + std::chrono::microseconds(atoi(argv[2]));
             clock::now() < end;) {
        }
        auto start = clock::now();
        for (int line = 0; line < LINES; line++) {
            std::copy_n(&x[line * TAG], TAG, const_cast<unsigned *>(box->request[line]));
            std::atomic_thread_fence(std::memory_order_release);
            box->request[line][TAG] = tag;
        }
        for (int line = 0; line < LINES; line++) {
            for (long spins = 0; box->reply[line][TAG] != tag + 1; spins++)
                require(spins < 1000000000, "a request");
            std::atomic_thread_fence(std::memory_order_acquire);
            std::copy_n(const_cast<unsigned *>(box->reply[line]), TAG, &y[line * TAG]);
        }
        sample = std::chrono::duration<double, std::micro>(clock::now() - start).count();
        for (int i = 0; i < ITEMS; i++)
            require(y[i] == x[i] + 1, "the check of a reply");
    }
    for (int line = 0; line < LINES; line++)
        box->request[line][TAG] = QUIT;
    require(cudaDeviceSynchronize() == cudaSuccess, "the kernel");
    std::sort(samples.begin() + WARMUP, samples.end());
    printf("%f\n", samples[WARMUP + SAMPLES / 2]);
}
