// The examples poisson, cooling and stencil, as graphs that an expert would write in CUDA.
// Usage: steered WARMUP_MS SAMPLING_MS LOOP IS_EARLY
// Prints the median µs of a sample. It exits with 1 if the results are wrong.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

enum {
    CELLS = 262144,
    SIDE = 512,
    SUMS = 256,
    GROUP = 256,
    SOLVER_BATCH = 4,
    MOST_SOLVER_PASSES = 100
};
enum { N = 256, PLATE = N * N, COOLING_BATCH = 8, MOST_COOLING_PASSES = 400, STENCIL_PASSES = 100 };

// A pass reads the members of one parity and writes those of the other, so its blocks cannot race.
struct Course {
    double rr[2], enough;
    int goes_on[2], passes;
};

static cudaStream_t stream;
static bool is_early;

static void check(int error) {
    if (error) {
        fprintf(stderr, "CUDA error or wrong result: %d\n", error);
        exit(1);
    }
}

// Without an early launch, both do nothing.
__device__ void await_the_last_kernel() {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
#endif
}

template <class T> __device__ T block_sum(T own) {
    __shared__ T warps[GROUP / 32];
    for (int by = 16; by; by /= 2)
        own += __shfl_xor_sync(~0u, own, by);
    if (threadIdx.x % 32 == 0)
        warps[threadIdx.x / 32] = own;
    __syncthreads();
    T sum = 0;
    for (T part : warps)
        sum += part;
    return sum;
}

#define EACH_CELL(i)                                                                               \
    _Pragma("unroll") for (int k = 0, i = blockIdx.x * GROUP + threadIdx.x; k < 4;                 \
                           k++, i += CELLS / 4)

__global__ void laplace(const float *p, float *q, float *pq, const Course *course, int parity) {
    await_the_last_kernel();
    if (!course->goes_on[parity])
        return;
    int last = CELLS - 1;
    float own = 0;
    EACH_CELL(i) {
        float value = q[i] = 4.125f * p[i] - (p[(i + 1) & last] + p[(i - 1) & last] +
                                              p[(i + SIDE) & last] + p[(i - SIDE) & last]);
        own += p[i] * value;
    }
    if (own = block_sum(own); !threadIdx.x)
        pq[blockIdx.x] = own;
}

// With no `course`, it only sums r . r.
__global__ void descend(const float *p, const float *q, float *x, float *r, const float *pq,
                        float *rr, const Course *course, int parity) {
    await_the_last_kernel();
    if (course && !course->goes_on[parity])
        return;
    float alpha = course ? course->rr[parity] / block_sum<double>(pq[threadIdx.x]) : 0, own = 0;
    EACH_CELL(i) {
        x[i] += alpha * p[i];
        float value = r[i] -= alpha * q[i];
        own += value * value;
    }
    if (own = block_sum(own); !threadIdx.x)
        rr[blockIdx.x] = own;
}

__global__ void begin_solving(const float *rr, Course *course) {
    await_the_last_kernel();
    if (double sum = block_sum<double>(rr[threadIdx.x]); !threadIdx.x)
        *course = {{sum, 0}, 1e-12 * sum, {1, 1}, 0};
}

__global__ void redirect(const float *r, float *p, const float *rr, Course *course, int parity,
                         cudaGraphConditionalHandle loop, bool is_last) {
    await_the_last_kernel();
    bool goes_on = course->goes_on[parity];
    double sum = goes_on ? block_sum<double>(rr[threadIdx.x]) : 0;
    if (goes_on) {
        float beta = sum / course->rr[parity];
        EACH_CELL(i) p[i] = r[i] + beta * p[i];
    }
    if (blockIdx.x || threadIdx.x)
        return;
    goes_on = goes_on && ++course->passes < MOST_SOLVER_PASSES && sum >= course->enough;
    course->rr[!parity] = sum;
    course->goes_on[!parity] = goes_on;
    if (is_last)
        cudaGraphSetConditional(loop, goes_on);
}

__host__ __device__ float heat_at(const float *now, int x, int y, float kept) {
    int last = N - 1;
    return kept * now[y * N + x] +
           0.125f * (now[y * N + ((x + 1) & last)] + now[y * N + ((x - 1) & last)] +
                     now[((y + 1) & last) * N + x] + now[((y - 1) & last) * N + x]);
}

__global__ void stencil(const float *now, float *next) {
    await_the_last_kernel();
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    next[y * N + x] = heat_at(now, x, y, 0.5f);
}

__global__ void begin_cooling(Course *course) { *course = {{0, 0}, 0, {1, 1}, 0}; }

__global__ void cooling(const float *now, float *next, Course *course, int parity,
                        cudaGraphConditionalHandle loop, bool is_last) {
    await_the_last_kernel();
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    bool goes_on = course->goes_on[parity];
    float heat = goes_on ? next[y * N + x] = heat_at(now, x, y, 0.48f) : 0;
    if (x != N / 2 || y != N / 2)
        return;
    goes_on = goes_on && ++course->passes < MOST_COOLING_PASSES && heat > 0.2f;
    course->goes_on[!parity] = goes_on;
    if (is_last)
        cudaGraphSetConditional(loop, goes_on);
}

// Into the host's memory, from the plate that the last pass wrote.
__global__ void fetch_row(const float *even, const float *odd, const Course *course, float *row) {
    row[threadIdx.x] = (course->passes % 2 ? odd : even)[threadIdx.x];
}

template <class T> static T *on_device(size_t count) {
    T *made;
    check(cudaMalloc(&made, count * sizeof(T)));
    return made;
}

static float *pinned(size_t count) {
    float *made;
    check(cudaMallocHost(&made, count * sizeof(float)));
    return made;
}

static void copy(float *to, const float *from, size_t count) {
    check(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, stream));
}

template <class Kernel, class... Values>
static void launch(Kernel kernel, dim3 grid, dim3 block, Values... values) {
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t how = {grid, block, 0, stream, &early, is_early};
    check(cudaLaunchKernelEx(&how, kernel, values...));
}

template <class Commands> static void capture_into(cudaGraph_t graph, Commands commands) {
    check(cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0,
                                        cudaStreamCaptureModeRelaxed));
    commands();
    check(cudaStreamEndCapture(stream, &graph));
}

static cudaGraph_t new_graph() {
    cudaGraph_t graph;
    check(cudaGraphCreate(&graph, 0));
    return graph;
}

static cudaGraphExec_t runnable(cudaGraph_t graph) {
    cudaGraphExec_t made;
    check(cudaGraphInstantiate(&made, graph));
    check(cudaGraphUpload(made, stream));
    return made;
}

// `batch` gets the handle with which its last kernel says whether to go on.
template <class Batch> static cudaGraphExec_t repeated(Batch batch) {
    cudaGraph_t graph = new_graph();
    cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
    check(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    loop.conditional.type = cudaGraphCondTypeWhile;
    loop.conditional.size = 1;
    cudaGraphNode_t node;
    check(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
    capture_into(loop.conditional.phGraph_out[0], [&] { batch(loop.conditional.handle); });
    return runnable(graph);
}

template <class Untimed, class Sample>
static void report(Untimed untimed, Sample sample, char **argv) {
    using clock = std::chrono::steady_clock;
    using microseconds = std::chrono::duration<double, std::micro>;
    std::vector<double> samples;
    for (double duration_ms : {0.0, atof(argv[1]), atof(argv[2])}) {
        auto first = clock::now(), stop = first;
        samples.clear();
        do {
            untimed();
            auto start = clock::now();
            sample();
            check(cudaStreamSynchronize(stream));
            stop = clock::now();
            samples.push_back(microseconds(stop - start).count());
        } while (microseconds(stop - first).count() < 1000 * duration_ms);
    }
    std::sort(samples.begin(), samples.end());
    printf("%f\n", (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2);
}

static double wanted(long i) {
    i &= CELLS - 1;
    return sin(i * i);
}

static void solve(char **argv) {
    float *r = on_device<float>(CELLS), *x = on_device<float>(CELLS), *p = on_device<float>(CELLS);
    float *q = on_device<float>(CELLS), *pq = on_device<float>(SUMS), *rr = on_device<float>(SUMS);
    float *host = pinned(CELLS);
    Course *course = on_device<Course>(1);
    for (long i = 0; i < CELLS; i++)
        host[i] =
            4.125 * wanted(i) - wanted(i - 1) - wanted(i + 1) - wanted(i - SIDE) - wanted(i + SIDE);
    cudaGraphExec_t passes = repeated([&](auto loop) {
        for (int pass = 0; pass < SOLVER_BATCH; pass++) {
            launch(laplace, SUMS, GROUP, p, q, pq, course, pass % 2);
            launch(descend, SUMS, GROUP, p, q, x, r, pq, rr, course, pass % 2);
            launch(redirect, SUMS, GROUP, r, p, rr, course, pass % 2, loop,
                   pass == SOLVER_BATCH - 1);
        }
    });
    auto start_afresh = [&] {
        copy(r, host, CELLS);
        copy(p, r, CELLS);
        check(cudaMemsetAsync(q, 0, CELLS * sizeof(float), stream));
        check(cudaMemsetAsync(x, 0, CELLS * sizeof(float), stream));
        check(cudaStreamSynchronize(stream));
    };
    auto sample = [&] {
        launch(descend, SUMS, GROUP, p, q, x, r, pq, rr, (Course *)nullptr, 0);
        launch(begin_solving, 1, GROUP, rr, course);
        check(cudaGraphLaunch(passes, stream));
    };
    report(start_afresh, sample, argv);
    check(cudaMemcpy(host, x, CELLS * sizeof(float), cudaMemcpyDefault));
    for (long i = 0; i < CELLS; i++)
        check(!(fabs(host[i] - wanted(i)) < 1e-3));
}

// The same passes on the host. They end early once the middle is no warmer than `cool`.
static void check_plate(const float *first, const float *got, int count, float kept, int passes,
                        float cool) {
    std::vector<float> now(first, first + PLATE), next(PLATE);
    for (int pass = 0; pass < passes && now[N / 2 * N + N / 2] > cool; pass++) {
        for (int i = 0; i < PLATE; i++)
            next[i] = heat_at(now.data(), i % N, i / N, kept);
        now.swap(next);
    }
    for (int i = 0; i < count; i++)
        check(!(fabs(got[i] - now[i]) < 1e-4 * now[i]));
}

static void flow(char **argv, bool cools) {
    float *plates[] = {on_device<float>(PLATE), on_device<float>(PLATE)}, *sent = pinned(PLATE),
          *got = pinned(PLATE);
    Course *course = on_device<Course>(1);
    std::generate_n(sent, PLATE, [] { return 1 + drand48(); });
    dim3 grid(N / 16, N / 16), block(16, 16);
    if (cools) {
        cudaGraphExec_t passes = repeated([&](auto loop) {
            for (int pass = 0; pass < COOLING_BATCH; pass++)
                launch(cooling, grid, block, plates[pass % 2], plates[1 - pass % 2], course,
                       pass % 2, loop, pass == COOLING_BATCH - 1);
        });
        auto sample = [&] {
            copy(plates[0], sent, PLATE);
            begin_cooling<<<1, 1, 0, stream>>>(course);
            check(cudaGraphLaunch(passes, stream));
            fetch_row<<<1, N, 0, stream>>>(plates[0], plates[1], course, got);
        };
        report([] {}, sample, argv);
        return check_plate(sent, got, N, 0.48f, MOST_COOLING_PASSES, 0.2f);
    }
    cudaGraph_t graph = new_graph();
    capture_into(graph, [&] {
        for (int pass = 0; pass < STENCIL_PASSES; pass++)
            launch(stencil, grid, block, plates[pass % 2], plates[1 - pass % 2]);
    });
    cudaGraphExec_t passes = runnable(graph);
    auto sample = [&] {
        copy(plates[0], sent, PLATE);
        check(cudaGraphLaunch(passes, stream));
        copy(got, plates[STENCIL_PASSES % 2], PLATE);
    };
    report([] {}, sample, argv);
    check_plate(sent, got, PLATE, 0.5f, STENCIL_PASSES, 0);
}

int main(int, char **argv) {
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    is_early = atoi(argv[4]);
    strcmp(argv[3], "poisson") ? flow(argv, !strcmp(argv[3], "cooling")) : solve(argv);
}
