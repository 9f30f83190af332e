// Conjugate gradients for a screened Poisson equation, on a grid whose rows wind round in a helix.
#define GROUP 256

// Each work-group leaves its share of a sum, and the host adds those up.
static void leave_share(float own, local float *shares, global float *sums) {
    int place = get_local_id(0);
    shares[place] = own;
    for (int rest = GROUP / 2; rest; rest /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (place < rest)
            shares[place] += shares[place + rest];
    }
    if (!place)
        sums[get_group_id(0)] = shares[0];
}

// q = A p, and the shares of p . q. The number of cells is a power of two.
kernel void laplace(global const float *p, global float *q, global float *sums, int cells, int side) {
    local float shares[GROUP];
    int last = cells - 1;
    float own = 0;
    for (int i = get_global_id(0); i < cells; i += get_global_size(0)) {
        float around = p[(i + 1) & last] + p[(i - 1) & last] + p[(i + side) & last] + p[(i - side) & last];
        q[i] = 4.125f * p[i] - around;
        own += p[i] * q[i];
    }
    leave_share(own, shares, sums);
}

// A step along p, and the shares of r . r.
kernel void descend(float alpha, global const float *p, global const float *q, global float *x,
                    global float *r, global float *sums, int cells) {
    local float shares[GROUP];
    float own = 0;
    for (int i = get_global_id(0); i < cells; i += get_global_size(0)) {
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
        own += r[i] * r[i];
    }
    leave_share(own, shares, sums);
}

kernel void redirect(float beta, global const float *r, global float *p) {
    int i = get_global_id(0);
    p[i] = r[i] + beta * p[i];
}
