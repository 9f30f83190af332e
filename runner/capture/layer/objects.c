/* The program's objects, by their handles and by the addresses that they span. */
#include "layer.h"

enum { BUCKETS = 1 << 14 };

static struct object *buckets[BUCKETS];
static uint64_t last_id;
static size_t pointer_room;

struct queue *queues;
struct memory *dirty_memories, **pointers;
size_t pointer_count;

static struct object **link_to(const void *handle, enum kind kind) {
    struct object **link = &buckets[mixed(0, (uintptr_t)handle) % BUCKETS];
    while (*link && ((*link)->handle != handle || (*link)->kind != kind))
        link = &(*link)->next;
    return link;
}

void *find(const void *handle, enum kind kind) { return *link_to(handle, kind); }

void disown(struct object *object) {
    struct object **link = link_to(object->handle, object->kind);
    if (*link == object)
        *link = object->next;
}

/* Programs and samplers are not followed to their end, so a new one may find its handle taken. */
void *adopt(void *handle, enum kind kind, size_t bytes) {
    struct object *earlier = find(handle, kind), *object = calloc(1, bytes);
    if (earlier)
        disown(earlier);
    if (kind == PROGRAM || kind == SAMPLER)
        free(earlier);
    if (object) {
        *object = (struct object){.handle = handle, .kind = kind, .references = 1, .id = ++last_id};
        *link_to(handle, kind) = object;
    }
    return object;
}

static size_t pointers_up_to(const void *address) {
    size_t low = 0, high = pointer_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)pointers[middle]->object.handle <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct memory *memory_around(const void *address) {
    size_t count = pointers_up_to(address);
    struct memory *memory = count ? pointers[count - 1] : NULL;
    bool is_inside =
        memory && (uintptr_t)address - (uintptr_t)memory->object.handle < memory->bytes;
    return is_inside ? memory : NULL;
}

void enter_pointer(struct memory *memory) {
    if (pointer_count == pointer_room) {
        struct memory **longer = realloc(pointers, (2 * pointer_room + 16) * sizeof *pointers);
        if (!longer)
            return;
        pointers = longer, pointer_room = 2 * pointer_room + 16;
    }
    size_t place = pointers_up_to(memory->object.handle);
    memmove(pointers + place + 1, pointers + place, (pointer_count++ - place) * sizeof *pointers);
    pointers[place] = memory;
}

void leave_pointer(struct memory *memory) {
    size_t end = pointers_up_to(memory->object.handle);
    if (end && pointers[end - 1] == memory)
        memmove(pointers + end - 1, pointers + end, (pointer_count-- - end) * sizeof *pointers);
}

static void note_queue(struct queue *queue) {
    void *handle = queue->object.handle, *device = NULL;
    uint64_t flags = 0;
    char name[256] = "";
    NEXT(clGetCommandQueueInfo)
    (handle, CL_QUEUE_CONTEXT, sizeof queue->context, &queue->context, NULL);
    NEXT(clGetCommandQueueInfo)(handle, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
    if (NEXT(clGetCommandQueueInfo)(handle, CL_QUEUE_DEVICE, sizeof device, &device, NULL) ==
        CL_SUCCESS)
        NEXT(clGetDeviceInfo)(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    queue->is_in_order = !(flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    if (!is_new(mixed(mixed(queue->object.id, flags), (uintptr_t)device)))
        return;
    struct text note = {0};
    add(&note, "{\"is\":\"queue\",\"id\":%llu,\"flags\":%llu", (unsigned long long)queue->object.id,
        (unsigned long long)flags);
    add_hex(&note, "device", name, strlen(name));
    write_note(&note);
}

/* A queue is known from its first command, with one reference. If the program held more, the layer
 * lets go of it too early, which is safe, and meets it again. */
struct queue *queue_of(void *handle) {
    struct queue *queue = find(handle, QUEUE);
    if (queue && queue->object.references)
        return queue;
    if (!queue && handle && (queue = adopt(handle, QUEUE, sizeof *queue)))
        queue->next = queues, queues = queue;
    if (queue) {
        queue->object.references = 1;
        note_queue(queue);
    }
    return queue;
}

void mark_dirty(struct memory *memory) {
    if (memory->is_dirty)
        return;
    memory->is_dirty = true, memory->previous_dirty = NULL, memory->next_dirty = dirty_memories;
    if (dirty_memories)
        dirty_memories->previous_dirty = memory;
    dirty_memories = memory;
}

void mark_clean(struct memory *memory) {
    if (!memory->is_dirty)
        return;
    memory->is_dirty = false;
    *(memory->previous_dirty ? &memory->previous_dirty->next_dirty : &dirty_memories) =
        memory->next_dirty;
    if (memory->next_dirty)
        memory->next_dirty->previous_dirty = memory->previous_dirty;
}

void unpin(struct memory *memory) {
    if (!--memory->pins && !memory->object.references)
        free(memory);
}

void note_memory(struct memory *memory) {
    if (memory->is_noted)
        return;
    memory->is_noted = true;
    struct text note = {0};
    add(&note, "{\"is\":\"memory\",\"id\":%llu,\"family\":%d,\"bytes\":%zu,\"flags\":%llu",
        (unsigned long long)memory->object.id, memory->family, memory->bytes,
        (unsigned long long)memory->flags);
    add(&note, ",\"role\":%llu,\"odd\":%d,\"format\":[%u,%u],\"sides\":[%zu,%zu,%zu],\"born\":%lld",
        (unsigned long long)memory->role, memory->is_odd, memory->format[0], memory->format[1],
        memory->sides[0], memory->sides[1], memory->sides[2], (long long)memory->born);
    write_note(&note);
}
