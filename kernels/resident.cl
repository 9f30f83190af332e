// Serves requests from a mailbox in host memory: the reply is the request plus one.
// The two directions lie 128 bytes apart, so that neither side's polling disturbs its own writes.
#define REQUEST 0
#define REPLY 32
#define ALIVE 33
#define SINK 34
#define QUIT 0
#define MOST_REQUESTS 100000

// Some compilers serve a volatile load from a cache that the host's writes never reach.
#ifdef LL_SYSTEM_ATOMICS
#define WORD(index) (global volatile atomic_uint *)&box[index]
#define EVERYONE memory_scope_all_svm_devices
#define LOAD(index) atomic_load_explicit(WORD(index), memory_order_acquire, EVERYONE)
#define STORE(index, value) atomic_store_explicit(WORD(index), value, memory_order_release, EVERYONE)
#else
#define LOAD(index) box[index]
#define STORE(index, value) box[index] = value
#endif

// It leaves after `patience` polls without a request, so it never outlives its host for long, and
// after MOST_REQUESTS. To stay clear of display watchdogs, the host also ends it by the clock.
//
// A poll across PCIe takes about a microsecond. One sent straight after a reply arrives before the
// host has written again, and the next request waits for it to return. So the kernel holds off after
// each reply, for up to `most_holdoff` steps: longer after a near miss, and slowly shorter otherwise.
kernel void resident(global volatile uint *box, uint patience, uint most_holdoff) {
    uint served = LOAD(REQUEST), holdoff = 0, sink = served;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    STORE(ALIVE, 1);
    for (uint misses = 0, count = 0; misses < patience && count < MOST_REQUESTS;) {
        uint request = LOAD(REQUEST);
        if (request == served) {
            misses++;
            continue;
        }
        if (request == QUIT)
            break;
        STORE(REPLY, request + 1);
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
    STORE(ALIVE, 0);
}
