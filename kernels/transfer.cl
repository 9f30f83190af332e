// Word 0 changes in every sample. Each other word holds a pattern made from its position.
#define PATTERN(i) ((uint)(i) * 2654435761u)

// tally[0] sums the first words that arrived, and tally[1] flags a damaged word.
kernel void consume(global const uint *data, global uint *tally) {
    size_t i = get_global_id(0);
    if (i == 0)
        tally[0] += data[0];
    else if (data[i] != PATTERN(i))
        tally[1] = 1;
}

kernel void produce(global uint *data, global uint *tally) {
    size_t i = get_global_id(0);
    data[i] = i == 0 ? ++tally[0] : PATTERN(i);
}
