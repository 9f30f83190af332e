// Serves requests from a mailbox in host memory: the reply is the request plus one.
// The two directions lie 128 bytes apart, so that neither side's polling disturbs its own writes.
#define REQUEST 0
#define REPLY 32
#define ALIVE 33
#define SINK 34
#define QUIT 0
#define MOST_REQUESTS 100000

// It leaves after `patience` polls without a request, so it never outlives its host for long, and
// after MOST_REQUESTS, to stay clear of display watchdogs.
//
// A poll across PCIe takes about a microsecond. One sent straight after a reply arrives before the
// host has written again, and the next request waits for it to return. So the kernel holds off after
// each reply, for up to `most_holdoff` steps: longer after a near miss, and slowly shorter otherwise.
kernel void resident(global volatile uint *box, uint patience, uint most_holdoff) {
    uint served = box[REQUEST], holdoff = 0, sink = served;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    box[ALIVE] = 1;
    for (uint misses = 0, count = 0; misses < patience && count < MOST_REQUESTS;) {
        uint request = box[REQUEST];
        if (request == served) {
            misses++;
            continue;
        }
        if (request == QUIT)
            break;
        box[REPLY] = request + 1;
        served = request;
        count++;
        if (misses == 1)
            holdoff = min(holdoff + 16, most_holdoff);
        else if (holdoff && (misses || count % 32 == 0))
            holdoff--;
        misses = 0;
        for (uint step = 0; step < holdoff; step++)
            sink = sink * sink + 1;
    }
    box[SINK] = sink;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    box[ALIVE] = 0;
}
