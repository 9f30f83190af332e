// Each step needs the one before it, so the kernel's length is proportional to `steps`. The
// multiplier depends on an argument, or the compiler would fold several steps into one.
kernel void busy(uint steps, global uint *out) {
    uint x = get_global_id(0), multiplier = 4 * steps + 5;
    for (uint step = 0; step < steps; step++)
        x = x * multiplier + 1;
    out[get_global_id(0)] = x;
}
