/* What the parts of the layer share. runner/capture/trace.py reads what they write. */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "opencl.h"

/* The program may have names of its own like these. */
#pragma GCC visibility push(hidden)

/* layer.c: the calls beneath the layer */

extern void *next[TABLE_ENTRIES];
void *extension_for(const void *object, enum extension);
#define NEXT(name) ((name##_type *)next[name##_place])
#define EXTENSION(name, object) ((name##_type *)extension_for(object, name##_place))

struct hooks {
    void **calls, **extensions;
};
#define HOOK(name)                                                                                 \
    hooks.calls[name##_place] = (name##_type *) { on_##name }
#define HOOK_EXTENSION(name)                                                                       \
    hooks.extensions[name##_place] = (name##_type *) { on_##name }
void hook_programs(struct hooks), hook_memories(struct hooks);
void hook_commands(struct hooks), hook_transfers(struct hooks);

/* Guards the objects and the logs. It is never held across a call that can wait. */
extern pthread_mutex_t lock;
#define LOCK() pthread_mutex_lock(&lock)
#define UNLOCK() pthread_mutex_unlock(&lock)

/* logs.c: the clock, and the two files of a process */

/* recording.py makes it, and all processes share it. */
struct control {
    int64_t from_ns, until_ns; /* when to record, on the monotonic clock */
    int64_t most_bytes, used_bytes;
};

enum { MOST_RECORDS = 1 << 22 };

/* One for each command. */
struct record {
    uint64_t outline; /* equal for commands that differ only in their values and like buffers */
    int64_t began_ns, ended_ns;
    int64_t paused_ns; /* for how long the thread has saved or built since its last command began */
    uint32_t gap_ns;   /* the host's own time since the thread's last command */
    uint32_t allocating_ns; /* the part of that in which it created and released memory */
    uint32_t thread;
    uint8_t verb, waits, is_saved, has_failed;
};

struct text {
    char *bytes;
    size_t used, room;
};

extern struct control *control;
bool open_folder(const char *path);
void path_to(char *path, const char *name); /* which has room for PATH_MAX */
void start_anew(void);
bool may_write(size_t file_bytes);
int64_t now_ns(void), programs_ns(int64_t monotonic_ns);
void pause_since(int64_t monotonic_ns);
bool is_recording(int64_t monotonic_ns);
struct record *new_record(int64_t *index); /* under the lock; null if there is no room */
int64_t next_index(void);
__attribute__((format(printf, 2, 3))) void add(struct text *, const char *format, ...);
void add_bytes(struct text *, const void *bytes, size_t count);
void add_hex(struct text *, const char *key, const void *bytes, size_t count);
void write_note(struct text *); /* under the lock; it ends the note, and empties the text */
void remark(const char *call);

/* blobs.c: contents, stored by their hash */

typedef uint64_t hash;
enum { UNSAVED = 0, ZEROS = 1 };
enum worth { SPARE, NEEDED }; /* what is spare may take only half of the room */
typedef const void *fetcher(void *from, size_t offset, size_t bytes, void *room);

static inline hash mixed(hash so_far, uint64_t word) {
    __uint128_t product = (__uint128_t)(so_far ^ word ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64) ^ (so_far << 1);
}
bool has_room(enum worth);
hash hash_of(const void *bytes, size_t count);
hash store(const void *bytes, size_t count, enum worth);
hash store_fetched(fetcher *, void *from, size_t count, enum worth);

/* objects.c: what the program has made. All of this needs the lock. */

enum kind { MEMORY, KERNEL, PROGRAM, QUEUE, SAMPLER };

struct object {
    void *handle;
    struct object *next;
    enum kind kind;
    int references; /* the program's */
    uint64_t id;
};

enum family { BUFFER, IMAGE, SVM, FINE_SVM, USM_DEVICE, USM_HOST, USM_SHARED };

struct memory {
    struct object object;
    enum family family;
    void *context;
    struct memory *whole; /* for a sub-buffer; otherwise itself */
    size_t origin, bytes;
    uint64_t flags;
    unsigned format[2];
    size_t sides[3];
    hash role; /* equal for those that each pass makes at the same place */
    hash seen; /* of what the host can reach, when the device last fell idle */
    struct memory *next_dirty, *previous_dirty;
    int64_t born; /* the index of the first command after its creation */
    int pins;
    bool is_dirty; /* it may have changed since it was last saved */
    bool is_noted, is_odd, was_read;
};

enum form { UNKNOWN, SOURCE, SPIRV, BINARY };

struct recipe {
    enum form form;
    hash code, build;
};

struct argument {
    size_t bytes, room;
    enum { LOCAL, VALUE, POINTER } passing;
    void *value;
};

struct kernel {
    struct object object;
    struct recipe recipe;
    char *entry;
    hash identity;
    unsigned count;
    struct argument *arguments;
    bool follows_pointers; /* which it finds inside its buffers */
};

struct queue {
    struct object object;
    struct queue *next;
    void *context, *last_event;
    unsigned unawaited; /* commands since it was last idle */
    bool is_busy, is_in_order;
};

struct sampler {
    struct object object;
    unsigned normalized, address, filter;
};

extern struct queue *queues;
extern struct memory *dirty_memories, **pointers; /* the latter in the order of their addresses */
extern size_t pointer_count;
void *find(const void *handle, enum kind);
void *adopt(void *handle, enum kind, size_t bytes); /* in the place of any that had the handle */
void disown(struct object *);
void enter_pointer(struct memory *), leave_pointer(struct memory *);
struct memory *memory_around(const void *address);
struct queue *queue_of(void *handle);
void mark_dirty(struct memory *), mark_clean(struct memory *), unpin(struct memory *);
void note_memory(struct memory *);
static inline bool host_reaches(const struct memory *memory) {
    return memory->family == FINE_SVM || memory->family == USM_HOST || memory->family == USM_SHARED;
}

/* moments.c: when to save. All of this needs the lock. */

enum moment { PLAIN, NOVEL, MILESTONE };
enum moment moment_of(hash signature, bool begins_a_round, int64_t index, int64_t time_ns);
bool is_new(hash);
bool is_saving(void);
bool is_new_here(hash);
void count_payload(size_t bytes);
void forget_moments(void);

/* saving.c: reads the buffers' contents */

void open_user_event(void *event), close_user_event(void *event); /* these three need the lock */
void follow_user_events(unsigned count, void *const *list);
void stop_saving(void);
extern __thread bool is_in_a_callback; /* which holds up the driver's own thread */
bool drain(void);
void save_state(int64_t index, enum worth);
hash save_memory(struct memory *, enum worth); /* which is pinned */
void clear(struct memory *);
void note_hosts_memory(void), note_hosts_writes(int64_t index);

/* recording.c: what happens around each command */

enum verb {
    LAUNCH,
    WRITE,
    READ,
    COPY,
    FILL,
    MAP,
    UNMAP,
    BARRIER,
    FLUSH,
    FINISH,
    WAIT,
    POLL,
    OTHER
};

struct place {
    const void *handle, *address; /* one of the two */
    size_t offset, pitch;
};

struct command {
    enum verb verb;
    const char *call;
    void *queue;
    bool blocks;
    struct {
        unsigned count;
        void *const *list, **event;
    } events;
    void *kernel;
    unsigned dimensions;
    const size_t *global_offset, *global_size, *local_size;
    struct place place, target;
    size_t bytes, rows;
    const void *host; /* for a fill, the pattern */
    struct pitches {
        size_t row, slice;
    } host_pitches; /* 0 where there are no gaps */
    size_t slice_rows, pattern_bytes;
    bool sends; /* whether the host's bytes go to the buffer */
    uint64_t map_flags;
    int64_t called_ns; /* if that was before `begin` */

    struct record *record;
    struct text note;
    enum worth worth;
};

#define RECORDED(command, call) (begin(&command), end(&command, call))
void begin(struct command *);
int end(struct command *, int status);
bool is_awaited(const void *event);
bool are_known_to_have_ended(unsigned count, void *const *events);
hash role_for(size_t bytes);
void count_allocating(int64_t since_ns), count_draining(int64_t since_ns);
bool is_mapped(const void *address); /* transfers.c; under the lock */

#pragma GCC visibility pop
