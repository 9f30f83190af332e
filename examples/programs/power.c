// Usage: power [ROWS] [PASSES]. A power iteration through CLBlast, which makes its kernels and a
// buffer anew in each pass. It prints the eigenvalue, and then the median µs of a pass.
#include "host.h"
#include <clblast_c.h>

int main(int count, char **words) {
    size_t n = count > 1 ? atoi(words[1]) : 2048, passes = count > 2 ? atoi(words[2]) : 200;
    open_device();
    cl_mem matrix = buffer(4 * n * n, randoms(n * n)), x = buffer(4 * n, randoms(n));
    cl_mem y = buffer(4 * n, randoms(n)), norm = buffer(4, NULL);
    double *times_us = malloc(passes * sizeof *times_us);
    float length = 0;
    for (size_t pass = 0; pass < passes; pass++) {
        double began_us = now_us();
        CHECK(CLBlastSgemv(CLBlastLayoutRowMajor, CLBlastTransposeNo, n, n, 1, matrix, 0, n, x, 0,
                           1, 0, y, 0, 1, &queue, NULL));
        CHECK(CLBlastSnrm2(n, norm, 0, y, 0, 1, &queue, NULL));
        fetch(norm, 4, &length);
        CHECK(CLBlastScopy(n, y, 0, 1, x, 0, 1, &queue, NULL));
        CHECK(CLBlastSscal(n, 1 / length, x, 0, 1, &queue, NULL));
        times_us[pass] = now_us() - began_us;
    }
    CHECK(clFinish(queue));
    printf("eigenvalue %g\n", length);
    print_median(times_us, passes);
}
