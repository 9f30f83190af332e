// Ends each round of a graph's `while` node. It counts the rounds in the third word of `until`.
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned);

extern "C" __global__ void go_on(unsigned long long condition, unsigned *until, unsigned rounds) {
    if (until[0] || ++until[2] >= rounds) {
        until[2] = 0;
        cudaGraphSetConditional(condition, 0);
    }
}
