/* What Python hands to the loop. native.py declares the same structures for ctypes. */
#include <stddef.h>
#include <stdint.h>

/* Op in script/steps.py says what each one does. */
// clang-format off
enum op {
    LAUNCH, REPLAY, WRITE, READ, MAP, UNMAP, FLUSH, FINISH, WAIT, POLL, CALLBACK, GATE, OPEN,
    STATUS, COLLECT, RELEASE, MARK, SLEEP, PAUSE, FILL, DRAIN, SEND, RECEIVE, AWAIT, STORE,
    WHILE_EQUAL, SKIP_IF_EQUAL,
};
// clang-format on

/* Drivers' own error codes are negative. */
enum outcome { DONE, CALL_FAILED, WRONG_REPLY, NO_REPLY, KERNEL_LEFT };

enum place { SOURCE, LANDING, VIEW };

struct memory {
    void *places[3];
    void *handle; /* a cl_mem, or else the allocation's address */
    size_t bytes;
    int64_t is_pointer;
};

struct launch {
    void *kernel;
    size_t dimensions, global[3], local[3];
    size_t argument_count; /* SYCL passes the arguments with every launch */
    void **arguments;
    int *argument_types;
};

struct step {
    int32_t op, blocking, event, column, place, word, other, after_count;
    int64_t value, limit_ns;
    const int32_t *after;
    void *queue;
    void *object; /* a launch, a memory, a command buffer, or the context for a gate */
};

struct machine {
    void *calls; /* opencl_calls or sycl_calls */
    void **events, **wait_list;
    int32_t is_sycl, event_count;
    uint32_t turn, host_move, reply;
    int32_t failed_step;
    int64_t relaunches;
};
