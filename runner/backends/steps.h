/* What the loop and a backend's steps.c share. engines/structures.py declares the same structures
 * for ctypes, and loading fails unless each field has the same name, offset and size in both. */
#include <stddef.h>
#include <stdint.h>

/* The classes of script/steps.py and round_trips.py, which say what each one does. */
// clang-format off
#define DRIVER_OPS(OP) \
    OP(Launch) OP(SetArgument) OP(Replay) OP(Write) OP(Read) OP(Fill) OP(Copy) OP(Map) OP(Unmap) \
    OP(Barrier) OP(Flush) OP(Finish) OP(Wait) OP(Poll) OP(Callback) OP(Gate) OP(Open) OP(Status) \
    OP(Collect) OP(Release) OP(Alloc) OP(Free) OP(Prefetch) OP(HostTask) OP(BeginRecording) \
    OP(EndRecording)
#define HOST_OPS(OP) \
    OP(Mark) OP(Add) OP(Jump) OP(JumpIfWithin) OP(Meet) OP(Sleep) OP(Pause) OP(CopyToView) \
    OP(CopyFromView) OP(Send) OP(Receive) OP(Await) OP(Store) OP(WhileEqual) OP(SkipIfEqual) \
    OP(NextRequest) OP(Produce) OP(CheckReply) OP(Post) OP(Gather) OP(PostTag) OP(MarkIfAsked) \
    OP(Compute) OP(NoteIndex) OP(Supply) OP(AddRead)
#define AS_ENUMERATOR(name) name,
enum op { DRIVER_OPS(AS_ENUMERATOR) HOST_OPS(AS_ENUMERATOR) };
// clang-format on

/* How a step ended. Drivers' own error codes are negative. */
enum outcome { DONE, CALL_FAILED, WRONG_REPLY, NO_REPLY, KERNEL_LEFT, ABANDONED, REPLY_DIFFERS };

enum { AHEAD, AGAIN, UPDATE }; /* the `flags` of the steps around a recording */
enum { NONE = -1, STAMPS = 4, DIMENSIONS = 3, VERSIONS = 3 };
enum { LOOK_AGAIN_NS = 100000000 }; /* for a failure, in a wait that would not end with one */

struct memory {
    void *outgoing, *incoming, *view;
    void *handle; /* the driver's object, or else the allocation's address */
    size_t bytes;
    int32_t is_pointer, code;  /* the latter is the backend's own */
    size_t region[DIMENSIONS]; /* of an image, else zeros */
    /* What an Alloc step makes it from, each in the backend's own sense. */
    void *owner, *source;
    uint64_t flags;
};

struct launch {
    void *kernel;
    size_t dimensions, global_size[DIMENSIONS], local_size[DIMENSIONS];
    const size_t *global_offset; /* or NULL */
    size_t local_bytes, starts_early, argument_count;
    void **arguments;
    int *argument_types; /* in the backend's own code */
};

/* Each kind of step reads the fields that its class has. */
struct step {
    int32_t op, column;
    int32_t event, after_count; /* where its own event is kept, or NONE */
    const int32_t *after;
    void *queue;
    const struct launch *launch;
    struct memory *memory, *target;
    void *host; /* the bytes to write, read or test, or a pattern to fill with */
    size_t offset, target_offset, nbytes, host_bytes;
    size_t rows, pitch, other_pitch;
    void (*task)(void *);    /* for the driver to call with the address of `nanoseconds` */
    const void *arithmetic;  /* `count` statements, or the scalar that a Supply converts */
    void *handle;            /* the recording that it is of or in, or `Backend.handle_for` it */
    void *own_event;         /* where the backend makes those beforehand */
    const char *versions;    /* of a request's input, or of its reply: `nbytes` for each */
    const void *comparisons; /* `count` of them, for a reply */
    int32_t count, blocking, flags, skip;
    int64_t to_host;
    int64_t number_type; /* of `host`, where that is one number: its letter in Python's struct */
    void *const *place;  /* which of the memory's places holds the word; a map may move it */
    int32_t index, alive_index;
    int64_t value, nanoseconds, limit_ns;
    double low, high;
};

/* Where the lanes of a script wait for each other. */
struct meeting {
    int64_t lanes, arrivals, is_abandoned, spins_before_yielding;
};

/* All that one thread's steps change. The loop itself has no state. */
struct lane {
    const struct backend *backend;
    const void *calls; /* the addresses of the backend's `call_names`, in their order */
    void *state;       /* the backend's own */
    void **events, **wait_list;
    struct meeting *meeting;
    int64_t meetings, relaunches, requests;
    int64_t kernel_end; /* when a resident kernel has run for long enough */
    int32_t event_count, failed_step;
    uint32_t token, token_step, reply;
};

/* Each steps.c defines one of these under the name `backend`. It is all that the loop knows. */
struct backend {
    const char *const *call_names; /* the driver's functions that it needs, and then NULL */
    size_t state_bytes;
    void (*prepare)(struct lane *); /* sets up `state`; may be NULL */
    /* Performs a driver step, whose wait list is in the lane, and returns an outcome. */
    int (*perform)(struct lane *, const struct step *, int64_t *row);
    /* The driver's error, if a command has failed. It never blocks, and may be NULL. */
    int (*failure)(struct lane *);
};

/* A backend lists its calls once, as CALL(name, result, parameters), and gets both from that. */
#define AS_MEMBER(name, result, parameters) result(*name) parameters;
#define AS_NAME(name, result, parameters) #name,

/* Of this header and the library's own sources, so that a stale build is noticed. */
const uint32_t source_checksum = SOURCE_CHECKSUM;
