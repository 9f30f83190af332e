// Usage: power [ROWS] [PASSES]. A power iteration through CLBlast, which makes its kernels and a
// buffer anew in each pass. It prints the eigenvalue, and then the median µs of a pass.
#include "host.h"
#include <clblast_c.h>

static int by_value(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

int main(int count, char **words) {
    size_t n = count > 1 ? atoi(words[1]) : 256, passes = count > 2 ? atoi(words[2]) : 12;
    open_device();
    cl_mem matrix = buffer(4 * n * n, randoms(n * n)), x = buffer(4 * n, randoms(n));
    cl_mem y = buffer(4 * n, randoms(n)), norm = buffer(4, NULL);
    double *times_us = malloc(passes * sizeof *times_us);
    float length = 0;
    for (size_t pass = 0; pass < passes; pass++) {
        double began_us = now_us();
        CHECK(CLBlastSgemv(CLBlastLayoutRowMajor, CLBlastTransposeNo, n, n, 1, matrix, 0, n, x, 0, 1, 0, y, 0, 1, &queue, NULL));
        CHECK(CLBlastSnrm2(n, norm, 0, y, 0, 1, &queue, NULL));
        fetch(norm, 4, &length);
        CHECK(CLBlastScopy(n, y, 0, 1, x, 0, 1, &queue, NULL));
        CHECK(CLBlastSscal(n, 1 / length, x, 0, 1, &queue, NULL));
        times_us[pass] = now_us() - began_us;
    }
    CHECK(clFinish(queue));
    qsort(times_us, passes, sizeof *times_us, by_value);
    printf("%g\n", length), fprintf(stderr, "%f\n", times_us[passes / 2]);
}
