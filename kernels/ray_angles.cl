// REAL is float or double. With CORDIC defined, the trigonometry is done in software.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#ifdef CORDIC
// One step gains one bit. Past the table, three terms of the series give atan(2^-step) in full.
#define STEPS (sizeof(REAL) == 4 ? 24 : 53)
#define PI ((REAL)3.14159265358979323846)
#define GAIN ((REAL)0.60725293500888125617)
constant REAL FIRST_ANGLES[] = {
    0.78539816339744830962, 0.46364760900080611621, 0.24497866312686415417, 0.12435499454676143503,
    0.06241880999595734847, 0.03123983343026827625, 0.01562372862047683080, 0.00781234106010111130,
    0.00390623013196697183,
};

static REAL step_angle(int step, REAL t) {
    return step < 9 ? FIRST_ANGLES[step] : t * (1 - t * t * ((REAL)1 / 3 - t * t * ((REAL)1 / 5)));
}

static REAL angle_of(REAL y, REAL x) {
    REAL angle = 0, t = 1;
    if (x < 0) {
        angle = y < 0 ? -PI : PI;
        x = -x;
        y = -y;
    }
    for (int step = 0; step < STEPS; step++, t /= 2) {
        REAL sign = y < 0 ? -1 : 1, next_x = x + sign * y * t;
        y -= sign * x * t;
        x = next_x;
        angle += sign * step_angle(step, t);
    }
    return angle;
}

static REAL sine_cosine(REAL angle, REAL *cosine) {
    REAL x = GAIN, y = 0, t = 1;
    if (fabs(angle) > PI / 2) {
        angle -= angle < 0 ? -PI : PI;
        x = -x;
    }
    for (int step = 0; step < STEPS; step++, t /= 2) {
        REAL sign = angle < 0 ? -1 : 1, next_x = x - sign * y * t;
        y += sign * x * t;
        x = next_x;
        angle -= sign * step_angle(step, t);
    }
    *cosine = x;
    return y;
}

static REAL arc_cosine(REAL z) { return angle_of(sqrt(1 - z * z), z); }
#else
#define angle_of atan2
#define sine_cosine sincos
#define arc_cosine acos
#endif

// xorshift64*. Its top 24 bits are exact in a float, so both precisions draw the same rays.
static REAL draw(ulong *state) {
    *state ^= *state >> 12;
    *state ^= *state << 25;
    *state ^= *state >> 27;
    return (REAL)(uint)(*state * 2685821657736338717UL >> 40) / 16777216 - (REAL)0.5f;
}

kernel void ray_angles(int rays, global REAL *sums) {
    ulong state = get_global_id(0) + 1;
    REAL sum = 0;
    for (int ray = 0; ray < rays; ray++) {
        REAL px = draw(&state), py = draw(&state), dx = draw(&state), dy = draw(&state);
        REAL dz = sqrt(1 - dx * dx - dy * dy);
        REAL cosine, sine = sine_cosine(-angle_of(py, px), &cosine);
        sum += angle_of(dx * sine + dy * cosine, dx * cosine - dy * sine) + arc_cosine(dz);
    }
    sums[get_global_id(0)] = sum;
}
