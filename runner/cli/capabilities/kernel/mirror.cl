kernel void mirror(global const REAL *x, global REAL *y, local REAL *row) {
    row[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = row[get_local_size(0) - 1 - get_local_id(0)];
}
