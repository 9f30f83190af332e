// The baselines for examples/sequence/poisson.yaml and allocating.yaml, as CUDA programs would be
// written. Usage: plain_host WARMUP_MS SAMPLING_MS CASE
// Prints the median µs of a sample. CASE is 0 for the solver, 1 for cudaMalloc and 2 for a pool.
// Launches go through the driver API, as the product's do.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <vector>

enum { CELLS = 262144, SIDE = 512, SUMS = CELLS / 1024, GROUP = 256, ITEMS = 1048576 };
using microseconds = std::chrono::duration<double, std::micro>;

__device__ void leave_share(float own, float *sums) {
    __shared__ float shares[GROUP];
    int place = threadIdx.x;
    shares[place] = own;
    for (int rest = GROUP / 2; rest; rest /= 2) {
        __syncthreads();
        if (place < rest)
            shares[place] += shares[place + rest];
    }
    if (!place)
        sums[blockIdx.x] = shares[0];
}

#define EACH_CELL(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < cells; i += gridDim.x * blockDim.x)

__global__ void laplace(const float *p, float *q, float *sums, int cells, int side) {
    int last = cells - 1;
    float own = 0;
    EACH_CELL(i) {
        q[i] = 4.125f * p[i] - (p[(i + 1) & last] + p[(i - 1) & last] + p[(i + side) & last] +
                                p[(i - side) & last]);
        own += p[i] * q[i];
    }
    leave_share(own, sums);
}

__global__ void descend(float alpha, const float *p, const float *q, float *x, float *r, float *sums,
                        int cells) {
    float own = 0;
    EACH_CELL(i) {
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
        own += r[i] * r[i];
    }
    leave_share(own, sums);
}

__global__ void redirect(float beta, const float *r, float *p) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    p[i] = r[i] + beta * p[i];
}

__global__ void stage(const int *x, int *y) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    y[i] = x[i] + 1;
}

static cudaStream_t stream;

static void check(int error) {
    if (error) {
        fprintf(stderr, "CUDA error %d\n", error);
        exit(1);
    }
}

template <class T> static T *on_device(size_t count) {
    T *made;
    check(cudaMalloc(&made, count * sizeof(T)));
    return made;
}

template <auto kernel, class... Values> static void launch(int items, Values... values) {
    static CUfunction function;
    if (!function)
        check(cudaGetFuncBySymbol(&function, (void *)kernel));
    void *arguments[] = {&values...};
    check(cuLaunchKernel(function, items / GROUP, 1, 1, GROUP, 1, 1, 0, stream, arguments, nullptr));
}

template <class Untimed, class Sample> static void report(Untimed untimed, Sample sample, char **argv) {
    static std::vector<double> samples(1000000);
    size_t count = 0;
    for (double duration_ms : {0.0, atof(argv[1]), atof(argv[2])}) {
        auto first = std::chrono::steady_clock::now(), stop = first;
        count = 0;
        do {
            untimed();
            auto start = std::chrono::steady_clock::now();
            sample();
            stop = std::chrono::steady_clock::now();
            samples[count++] = microseconds(stop - start).count();
        } while (microseconds(stop - first).count() < 1000 * duration_ms && count < samples.size());
    }
    std::sort(samples.begin(), samples.begin() + count);
    printf("%f\n", (samples[(count - 1) / 2] + samples[count / 2]) / 2);
}

static double wanted(long i) {
    i &= CELLS - 1;
    return sin(i * i);
}

static void solver(char **argv) {
    float *r = on_device<float>(CELLS), *x = on_device<float>(CELLS), *p = on_device<float>(CELLS);
    float *q = on_device<float>(CELLS), *sums = on_device<float>(SUMS);
    float *host = (float *)aligned_alloc(4096, 4 * CELLS), *shares = (float *)aligned_alloc(4096, 4096);
    for (long i = 0; i < CELLS; i++)
        host[i] = 4.125 * wanted(i) - wanted(i - 1) - wanted(i + 1) - wanted(i - SIDE) - wanted(i + SIDE);
    auto summed = [&] {
        check(cuMemcpyAsync((CUdeviceptr)shares, (CUdeviceptr)sums, 4 * SUMS, stream));
        check(cuStreamSynchronize(stream));
        double sum = 0;
        for (int i = 0; i < SUMS; i++)
            sum += shares[i];
        return sum;
    };
    auto start_afresh = [&] {
        check(cudaMemcpyAsync(r, host, 4 * CELLS, cudaMemcpyDefault, stream));
        check(cudaMemcpyAsync(p, r, 4 * CELLS, cudaMemcpyDefault, stream));
        check(cudaMemsetAsync(q, 0, 4 * CELLS, stream));
        check(cudaMemsetAsync(x, 0, 4 * CELLS, stream));
        check(cuStreamSynchronize(stream));
    };
    auto solve = [&] {
        launch<descend>(CELLS / 4, 0.0f, p, q, x, r, sums, int(CELLS));
        double rr = summed(), enough = 1e-12 * rr;
        for (int pass = 0; pass < 100; pass++) {
            launch<laplace>(CELLS / 4, p, q, sums, int(CELLS), int(SIDE));
            float alpha = rr / summed();
            launch<descend>(CELLS / 4, alpha, p, q, x, r, sums, int(CELLS));
            double last = rr;
            rr = summed();
            launch<redirect>(CELLS, float(rr / last), r, p);
            if (rr < enough)
                break;
        }
        check(cuStreamSynchronize(stream));
    };
    report(start_afresh, solve, argv);
    check(cudaMemcpy(host, x, 4 * CELLS, cudaMemcpyDefault));
    for (long i = 0; i < CELLS; i++)
        check(!(fabs(host[i] - wanted(i)) < 1e-3));
}

static void allocating(char **argv, bool has_pool) {
    CUmemoryPool pool;
    cuuint64_t keeps_all = UINT64_MAX;
    if (has_pool) {
        check(cuDeviceGetDefaultMemPool(&pool, 0));
        check(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keeps_all));
    }
    auto allocate = [&] {
        CUdeviceptr made;
        check(has_pool ? cuMemAllocAsync(&made, 4 * ITEMS, stream) : cuMemAlloc(&made, 4 * ITEMS));
        return made;
    };
    CUdeviceptr x = allocate(), y = allocate();
    check(cuMemsetD32Async(x, 5, ITEMS, stream));
    auto sample = [&] {
        for (int pass = 0; pass < 8; pass++) {
            CUdeviceptr between = allocate();
            launch<stage>(ITEMS, x, between);
            launch<stage>(ITEMS, between, y);
            check(cuStreamSynchronize(stream));
            check(has_pool ? cuMemFreeAsync(between, stream) : cuMemFree(between));
        }
    };
    report([] {}, sample, argv);
    int last;
    check(cuMemcpyDtoH(&last, y + 4 * ITEMS - 4, 4));
    check(last != 7);
}

int main(int, char **argv) {
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    int which = atoi(argv[3]);
    which ? allocating(argv, which == 2) : solver(argv);
}
