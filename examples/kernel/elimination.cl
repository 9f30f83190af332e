// Clears column `row` beneath the diagonal. Each work-item takes one of the rows below.
kernel void elimination(global float *m, int n, int row) {
    global float *own = m + (row + 1 + get_global_id(0)) * n;
    float factor = own[row] / m[row * n + row];
    for (int column = row; column < n; column++)
        own[column] -= factor * m[row * n + column];
}
