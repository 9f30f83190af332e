// Doubles WIDTH floats in each work-item.
#define float1 float
#define JOIN(a, b) a##b
#define FLOATS(width) JOIN(float, width)

kernel void scale(global const FLOATS(WIDTH) *x, global FLOATS(WIDTH) *y) {
    y[get_global_id(0)] = 2 * x[get_global_id(0)];
}
