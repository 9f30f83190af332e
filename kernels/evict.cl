// Reads all of a buffer of zeros. The write never happens, but no compiler can know that.
kernel void evict(global uint *junk) {
    size_t i = get_global_id(0);
    uint4 words = vload4(i, junk);
    if (words.x | words.y | words.z | words.w)
        junk[4 * i] = 0;
}
