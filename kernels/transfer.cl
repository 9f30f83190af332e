// Word 0 changes in every sample. Each other word holds a pattern made from its position.
#define PATTERN(i) ((uint)(i) * 2654435761u)

// There may be more work-items than words, so that any length divides into large work-groups.
// Only the first and last groups need care. The others take a path that a CPU can vectorise.
static bool is_inner_group(uint length) {
    return get_group_id(0) > 0 && (get_group_id(0) + 1) * get_local_size(0) <= length;
}

// totals[0] sums the first words that arrived, and totals[1] flags a damaged word.
kernel void consume(global const uint *data, global uint *totals, uint length) {
    size_t i = get_global_id(0);
    if (is_inner_group(length)) {
        if (data[i] != PATTERN(i))
            totals[1] = 1;
    } else if (i == 0) {
        totals[0] += data[0];
    } else if (i < length && data[i] != PATTERN(i)) {
        totals[1] = 1;
    }
}

kernel void produce(global uint *data, global uint *totals, uint length) {
    size_t i = get_global_id(0);
    if (is_inner_group(length))
        data[i] = PATTERN(i);
    else if (i < length)
        data[i] = i == 0 ? ++totals[0] : PATTERN(i);
}
