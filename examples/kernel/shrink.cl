// Keeps every eighth pixel of every eighth row.
kernel void shrink(global const uint *frame, global uint *preview, int width) {
    int x = get_global_id(0), y = get_global_id(1);
    preview[y * (width / 8) + x] = frame[8 * y * width + 8 * x];
}
