/* Reads the buffers' contents, once the device has done all that the program has enqueued. */
#include "layer.h"

#include <sched.h>
#include <time.h>

#define LONGEST_DRAIN_NS 5000000000
enum {
    SPINNING_NS = 1000000,
    MOST_QUEUES = 256,
    MOST_USER_EVENTS = 256,
    LARGEST_CLEARED = 256 << 20
};

/* Once a command waits for one of these, its queue cannot drain until the program goes on. */
static struct user_event {
    void *handle;
    bool is_awaited;
} user_events[MOST_USER_EVENTS];
static int user_event_count;

void open_user_event(void *event) {
    if (event && user_event_count < MOST_USER_EVENTS)
        user_events[user_event_count++] = (struct user_event){.handle = event};
}

void close_user_event(void *event) {
    for (int i = 0; i < user_event_count; i++)
        if (user_events[i].handle == event)
            user_events[i] = user_events[--user_event_count];
}

void follow_user_events(unsigned count, void *const *list) {
    for (int i = 0; i < user_event_count; i++)
        for (unsigned awaited = 0; list && awaited < count; awaited++)
            user_events[i].is_awaited |= user_events[i].handle == list[awaited];
}

static bool is_held_back(void) {
    for (int i = 0; i < user_event_count; i++)
        if (user_events[i].is_awaited)
            return true;
    return false;
}

static void *stuck_marker;
static bool is_exiting;
__thread bool is_in_a_callback;

/* Destructors may still release buffers, when the driver is no longer fit for more than that. */
void stop_saving(void) { is_exiting = true; }

static bool has_ended(void *event) {
    int status = CL_COMPLETE;
    NEXT(clGetEventInfo)(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return status <= CL_COMPLETE;
}

/* A kernel may be waiting for the host, so clFinish could wait for ever. */
static bool has_drained(void *queue) {
    void *marker;
    if (NEXT(clEnqueueMarkerWithWaitList)(queue, 0, NULL, &marker) != CL_SUCCESS)
        return false;
    NEXT(clFlush)(queue);
    for (int64_t began_ns = now_ns(); !has_ended(marker);) {
        int64_t waited_ns = now_ns() - began_ns;
        if (waited_ns > LONGEST_DRAIN_NS) {
            __atomic_store_n(&stuck_marker, marker, __ATOMIC_RELEASE);
            return false;
        }
        if (waited_ns < SPINNING_NS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
    NEXT(clReleaseEvent)(marker);
    return true;
}

/* It takes the program's time, which would have waited for the same work sooner or later. */
bool drain(void) {
    void *busy[MOST_QUEUES], *stuck = __atomic_load_n(&stuck_marker, __ATOMIC_ACQUIRE);
    if (is_exiting || is_in_a_callback || (stuck && !has_ended(stuck)))
        return false;
    int count = 0;
    int64_t began_ns = programs_ns(now_ns());
    LOCK();
    bool are_idle = !is_held_back();
    for (struct queue *queue = queues; queue && count < MOST_QUEUES; queue = queue->next)
        if (queue->is_busy && queue->object.references)
            NEXT(clRetainCommandQueue)(busy[count++] = queue->object.handle);
    UNLOCK();
    for (int i = 0; i < count; i++) {
        are_idle = are_idle && has_drained(busy[i]);
        NEXT(clReleaseCommandQueue)(busy[i]);
    }
    count_draining(began_ns);
    return are_idle;
}

/* The program's own queues may get more work from its other threads. */
static void *own_queue(void *context, uint64_t *device_type) {
    void *devices[64];
    if (NEXT(clGetContextInfo)(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL))
        return NULL;
    if (device_type)
        NEXT(clGetDeviceInfo)(devices[0], CL_DEVICE_TYPE, sizeof *device_type, device_type, NULL);
    return NEXT(clCreateCommandQueue)(context, devices[0], 0, NULL);
}

struct reading {
    struct memory *memory;
    void *queue;
};

static int read_through_a_copy(struct reading *from, size_t offset, size_t bytes, void *room) {
    int status;
    void *queue = from->queue, *handle = from->memory->object.handle;
    void *copy = NEXT(clCreateBuffer)(from->memory->context, 0, bytes, NULL, &status);
    if (status)
        return status;
    status = NEXT(clEnqueueCopyBuffer)(queue, handle, copy, offset, 0, bytes, 0, NULL, NULL);
    if (!status)
        status = NEXT(clEnqueueReadBuffer)(queue, copy, true, 0, bytes, room, 0, NULL, NULL);
    NEXT(clReleaseMemObject)(copy);
    return status;
}

static const void *fetch(void *reading, size_t offset, size_t bytes, void *room) {
    struct reading *from = reading;
    void *queue = from->queue, *handle = from->memory->object.handle;
    char *address = (char *)handle + offset;
    int status;
    if (from->memory->family == SVM)
        status = NEXT(clEnqueueSVMMemcpy)(queue, true, room, address, bytes, 0, NULL, NULL);
    else if (from->memory->family == USM_DEVICE)
        status = EXTENSION(clEnqueueMemcpyINTEL, queue)(queue, true, room, address, bytes, 0, NULL,
                                                        NULL);
    else if (from->memory->flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY))
        status = read_through_a_copy(from, offset, bytes, room);
    else
        status = NEXT(clEnqueueReadBuffer)(queue, handle, true, offset, bytes, room, 0, NULL, NULL);
    return status ? NULL : room;
}

static hash save_image(struct memory *image, void *queue, enum worth worth) {
    size_t origin[3] = {0}, region[3];
    for (int axis = 0; axis < 3; axis++)
        region[axis] = image->sides[axis] ? image->sides[axis] : 1;
    void *pixels = malloc(image->bytes), *handle = image->object.handle;
    bool is_read = pixels && !NEXT(clEnqueueReadImage)(queue, handle, true, origin, region, 0, 0,
                                                       pixels, 0, NULL, NULL);
    hash contents = is_read ? store(pixels, image->bytes, worth) : UNSAVED;
    free(pixels);
    return contents;
}

hash save_memory(struct memory *memory, enum worth worth) {
    if (host_reaches(memory))
        return store(memory->object.handle, memory->bytes, worth);
    struct reading from = {memory, memory->is_odd ? NULL : own_queue(memory->context, NULL)};
    if (!from.queue)
        return UNSAVED;
    hash contents = memory->family == IMAGE ? save_image(memory, from.queue, worth)
                                            : store_fetched(fetch, &from, memory->bytes, worth);
    NEXT(clReleaseCommandQueue)(from.queue);
    return contents;
}

static bool is_counted(const struct memory *memory) { return memory->family <= IMAGE; }

/* Its list ends with a null. Each is pinned, so that no other thread can take it away. */
static struct memory **take_dirty(void) {
    size_t count = 0;
    for (struct memory *memory = dirty_memories; memory; memory = memory->next_dirty)
        count++;
    struct memory **taken = calloc(count + 1, sizeof *taken);
    for (size_t i = 0; taken && i < count; i++) {
        struct memory *memory = taken[i] = dirty_memories;
        mark_clean(memory), note_memory(memory), memory->pins++;
        if (is_counted(memory))
            NEXT(clRetainMemObject)(memory->object.handle);
    }
    return taken;
}

/* The note has only what may have changed since the last one. */
void save_state(int64_t index, enum worth worth) {
    if (!has_room(worth) || !drain())
        return;
    int64_t began_ns = now_ns();
    LOCK();
    struct memory **taken = take_dirty();
    UNLOCK();
    if (!taken)
        return;
    struct text note = {0};
    add(&note, "{\"is\":\"state\",\"index\":%lld,\"contents\":[", (long long)index);
    for (struct memory **each = taken; *each; each++) {
        struct memory *memory = *each;
        hash contents = save_memory(memory, worth);
        add(&note, "%s[%llu,%llu]", each == taken ? "" : ",", (unsigned long long)memory->object.id,
            (unsigned long long)contents);
        if (is_counted(memory))
            NEXT(clReleaseMemObject)(memory->object.handle);
        LOCK();
        if (contents == UNSAVED && worth == SPARE && memory->object.references)
            mark_dirty(memory);
        unpin(memory);
        UNLOCK();
    }
    add(&note, "]");
    LOCK();
    write_note(&note);
    UNLOCK();
    free(taken);
    pause_since(began_ns);
}

/* New memory holds whatever was there, which on a CPU can be any of the program's secrets. It has
 * yet to be given to the program, and its contents are undefined, so zeros do no harm. */
void clear(struct memory *memory) {
    LOCK();
    bool is_first = is_new(memory->role), is_wanted = is_first || is_saving(), is_busy = false;
    for (struct queue *queue = queues; queue; queue = queue->next)
        is_busy |= queue->is_busy && queue->object.references;
    UNLOCK();
    if (!is_wanted || memory->bytes > LARGEST_CLEARED || now_ns() >= control->until_ns)
        return;
    /* A fill could wait for ever behind a kernel that waits for the host. */
    if (!host_reaches(memory) && ((is_busy && !is_first) || !drain()))
        return;
    int64_t began_ns = now_ns();
    uint64_t type = 0;
    void *queue = host_reaches(memory) ? NULL : own_queue(memory->context, &type);
    void *handle = memory->object.handle;
    char zero = 0;
    if (host_reaches(memory))
        memset(handle, 0, memory->bytes);
    else if (queue && (is_first || type == CL_DEVICE_TYPE_CPU)) {
        if (memory->family == BUFFER)
            NEXT(clEnqueueFillBuffer)(queue, handle, &zero, 1, 0, memory->bytes, 0, NULL, NULL);
        else if (memory->family == SVM)
            NEXT(clEnqueueSVMMemFill)(queue, handle, &zero, 1, memory->bytes, 0, NULL, NULL);
        else
            EXTENSION(clEnqueueMemFillINTEL, queue)
        (queue, handle, &zero, 1, memory->bytes, 0, NULL, NULL);
        NEXT(clFinish)(queue);
    }
    if (queue)
        NEXT(clReleaseCommandQueue)(queue);
    pause_since(began_ns);
}

/* The host writes to some memory with no call. That shows between a wait that leaves the device
 * idle and the next command. Both need the lock. */
static bool is_watching;

void note_hosts_memory(void) {
    for (size_t i = 0; i < pointer_count; i++)
        if (host_reaches(pointers[i])) {
            pointers[i]->seen = hash_of(pointers[i]->object.handle, pointers[i]->bytes);
            count_payload(pointers[i]->bytes);
        }
    is_watching = true;
}

void note_hosts_writes(int64_t index) {
    for (size_t i = 0; i < pointer_count; i++) {
        struct memory *memory = pointers[i];
        if (!host_reaches(memory))
            continue;
        mark_dirty(memory);
        bool is_known = is_watching || memory->born == index;
        if (!is_known || memory->seen == hash_of(memory->object.handle, memory->bytes))
            continue;
        struct text note = {0};
        note_memory(memory);
        add(&note, "{\"is\":\"host_write\",\"index\":%lld,\"memory\":%llu,\"data\":%llu",
            (long long)index, (unsigned long long)memory->object.id,
            (unsigned long long)store(memory->object.handle, memory->bytes, NEEDED));
        write_note(&note);
    }
    is_watching = false;
}
