// Prints the number of the platform that the example programs take, as this loader counts them.
#include "../examples/programs/host.h"

int main(void) {
    cl_platform_id platforms[16];
    int number = 0;
    open_device();
    CHECK(clGetPlatformIDs(16, platforms, NULL));
    while (platforms[number] != platform)
        number++;
    printf("%d\n", number);
}
