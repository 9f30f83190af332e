__global__ void doubled(const int *x, int *y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
