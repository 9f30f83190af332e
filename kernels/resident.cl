// Serves requests from a mailbox in host memory: the reply is the request plus one.
// The two directions lie 128 bytes apart, so that neither side's polling disturbs its own writes.
#define REQUEST 0
#define REPLY 32
#define ALIVE 33
#define QUIT 0
#define WARP 32
#define MOST_REQUESTS 100000

// It leaves after `patience` polls without a request, so it never outlives its host for long, and
// after MOST_REQUESTS, to stay clear of display watchdogs.
kernel void resident(global volatile uint *box, uint patience) {
    uint served = box[REQUEST];
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    box[ALIVE] = 1;
    for (uint quiet = 0, count = 0; quiet < patience && count < MOST_REQUESTS; quiet++) {
        uint request = box[REQUEST];
        if (request == served)
            continue;
        if (request == QUIT)
            break;
        box[REPLY] = request + 1;
        served = request;
        quiet = 0;
        count++;
    }
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    box[ALIVE] = 0;
}
