/* The hooks that create and release buffers, images, shared memory and samplers. */
#include "layer.h"

#include <sched.h>

#define ASK(call, handle, what, place) NEXT(call)(handle, what, sizeof(place), &(place), NULL)

static struct memory *enter(void *handle, struct memory facts) {
    LOCK();
    struct memory *memory = adopt(handle, MEMORY, sizeof *memory);
    if (memory) {
        facts.object = memory->object, facts.born = next_index(), facts.seen = ZEROS;
        facts.role = facts.whole ? 0 : role_for(facts.bytes);
        *memory = facts;
        if (memory->whole)
            memory->whole->object.references++;
        else
            memory->whole = memory;
        if (memory->family >= SVM)
            enter_pointer(memory);
    }
    UNLOCK();
    return memory;
}

static void ask_about_image(void *handle, unsigned type, struct memory *facts) {
    facts->family = IMAGE;
    facts->is_odd |= type != CL_MEM_OBJECT_IMAGE1D && type != CL_MEM_OBJECT_IMAGE2D &&
                     type != CL_MEM_OBJECT_IMAGE3D;
    ASK(clGetImageInfo, handle, CL_IMAGE_FORMAT, facts->format);
    ASK(clGetImageInfo, handle, CL_IMAGE_ELEMENT_SIZE, facts->bytes);
    int dimensions = type == CL_MEM_OBJECT_IMAGE3D ? 3 : type == CL_MEM_OBJECT_IMAGE2D ? 2 : 1;
    for (int axis = 0; axis < dimensions; axis++) {
        ASK(clGetImageInfo, handle, CL_IMAGE_WIDTH + axis, facts->sides[axis]);
        facts->bytes *= facts->sides[axis];
    }
}

/* What it is created with counts as a write. With properties, it may be memory of another API. */
static void *created(void *handle, int64_t called_ns, const void *host, struct pitches pitches,
                     const uint64_t *properties) {
    if (!handle)
        return NULL;
    struct memory facts = {0};
    unsigned type = CL_MEM_OBJECT_BUFFER;
    void *parent = NULL;
    ASK(clGetMemObjectInfo, handle, CL_MEM_TYPE, type);
    ASK(clGetMemObjectInfo, handle, CL_MEM_FLAGS, facts.flags);
    ASK(clGetMemObjectInfo, handle, CL_MEM_SIZE, facts.bytes);
    ASK(clGetMemObjectInfo, handle, CL_MEM_CONTEXT, facts.context);
    ASK(clGetMemObjectInfo, handle, CL_MEM_ASSOCIATED_MEMOBJECT, parent);
    if (type != CL_MEM_OBJECT_BUFFER)
        ask_about_image(handle, type, &facts);
    else if (parent) {
        ASK(clGetMemObjectInfo, handle, CL_MEM_OFFSET, facts.origin);
        LOCK();
        facts.whole = find(parent, MEMORY);
        UNLOCK();
    }
    facts.is_odd |= parent && !facts.whole;
    struct memory *memory = enter(handle, facts);
    if (memory && host && !facts.is_odd) {
        size_t rows = facts.sides[1] ? facts.sides[1] * (facts.sides[2] ? facts.sides[2] : 1) : 0;
        size_t bytes = facts.bytes / (rows ? rows : 1);
        struct command write = {.verb = WRITE,
                                .call = "clCreateBuffer",
                                .place.handle = handle,
                                .host = host,
                                .sends = true,
                                .bytes = bytes,
                                .rows = rows,
                                .called_ns = called_ns,
                                .host_pitches = pitches,
                                .slice_rows = facts.sides[1]};
        RECORDED(write, CL_SUCCESS);
        return handle;
    }
    if (memory && !parent && facts.family == BUFFER && !(properties && *properties))
        clear(memory);
    count_allocating(called_ns);
    return handle;
}

#define NO_GAPS ((struct pitches){0})

static struct pitches pitches_in(const struct image_description *description) {
    return description ? (struct pitches){description->row_pitch, description->slice_pitch}
                       : NO_GAPS;
}

#define CREATED(call, ...)                                                                         \
    ({                                                                                             \
        int64_t called_ns = programs_ns(now_ns());                                                 \
        created(call, called_ns, __VA_ARGS__);                                                     \
    })

static void *on_clCreateBuffer(void *context, uint64_t flags, size_t bytes, void *host,
                               int *status) {
    return CREATED(NEXT(clCreateBuffer)(context, flags, bytes, host, status), host, NO_GAPS, NULL);
}

static void *on_clCreateBufferNV(void *context, uint64_t flags, uint64_t more_flags, size_t bytes,
                                 void *host, int *status) {
    return CREATED(
        EXTENSION(clCreateBufferNV, context)(context, flags, more_flags, bytes, host, status), host,
        NO_GAPS, NULL);
}

static void *on_clCreateBufferWithProperties(void *context, const uint64_t *properties,
                                             uint64_t flags, size_t bytes, void *host,
                                             int *status) {
    return CREATED(
        NEXT(clCreateBufferWithProperties)(context, properties, flags, bytes, host, status), host,
        NO_GAPS, properties);
}

static void *on_clCreateBufferWithPropertiesINTEL(void *context, const uint64_t *properties,
                                                  uint64_t flags, size_t bytes, void *host,
                                                  int *status) {
    return CREATED(EXTENSION(clCreateBufferWithPropertiesINTEL, context)(context, properties, flags,
                                                                         bytes, host, status),
                   host, NO_GAPS, properties);
}

static void *on_clCreateSubBuffer(void *memory, uint64_t flags, unsigned type, const void *region,
                                  int *status) {
    return CREATED(NEXT(clCreateSubBuffer)(memory, flags, type, region, status), NULL, NO_GAPS,
                   NULL);
}

static void *on_clCreateImage2D(void *context, uint64_t flags, const void *format, size_t width,
                                size_t height, size_t pitch, void *host, int *status) {
    return CREATED(
        NEXT(clCreateImage2D)(context, flags, format, width, height, pitch, host, status), host,
        (struct pitches){pitch, 0}, NULL);
}

static void *on_clCreateImage3D(void *context, uint64_t flags, const void *format, size_t width,
                                size_t height, size_t depth, size_t pitch, size_t slice_pitch,
                                void *host, int *status) {
    return CREATED(NEXT(clCreateImage3D)(context, flags, format, width, height, depth, pitch,
                                         slice_pitch, host, status),
                   host, (struct pitches){pitch, slice_pitch}, NULL);
}

static void *on_clCreateImage(void *context, uint64_t flags, const void *format,
                              const struct image_description *description, void *host,
                              int *status) {
    return CREATED(NEXT(clCreateImage)(context, flags, format, description, host, status), host,
                   pitches_in(description), NULL);
}

static void *on_clCreateImageWithProperties(void *context, const uint64_t *properties,
                                            uint64_t flags, const void *format,
                                            const struct image_description *description, void *host,
                                            int *status) {
    return CREATED(NEXT(clCreateImageWithProperties)(context, properties, flags, format,
                                                     description, host, status),
                   host, pitches_in(description), properties);
}

static void *allocated(void *pointer, int64_t called_ns, void *context, enum family family,
                       size_t bytes) {
    struct memory facts = {.family = family, .context = context, .bytes = bytes};
    struct memory *memory = pointer ? enter(pointer, facts) : NULL;
    if (memory)
        clear(memory);
    count_allocating(called_ns);
    return pointer;
}

#define ALLOCATED(call, family)                                                                    \
    ({                                                                                             \
        int64_t called_ns = programs_ns(now_ns());                                                 \
        allocated(call, called_ns, context, family, bytes);                                        \
    })

static void *on_clSVMAlloc(void *context, uint64_t flags, size_t bytes, unsigned alignment) {
    enum family family = flags & CL_MEM_SVM_FINE_GRAIN_BUFFER ? FINE_SVM : SVM;
    return ALLOCATED(NEXT(clSVMAlloc)(context, flags, bytes, alignment), family);
}

static void *on_clHostMemAllocINTEL(void *context, USM_ALLOCATION) {
    return ALLOCATED(
        EXTENSION(clHostMemAllocINTEL, context)(context, properties, bytes, alignment, status),
        USM_HOST);
}

static void *on_clDeviceMemAllocINTEL(void *context, void *device, USM_ALLOCATION) {
    return ALLOCATED(EXTENSION(clDeviceMemAllocINTEL, context)(context, device, properties, bytes,
                                                               alignment, status),
                     USM_DEVICE);
}

static void *on_clSharedMemAllocINTEL(void *context, void *device, USM_ALLOCATION) {
    return ALLOCATED(EXTENSION(clSharedMemAllocINTEL, context)(context, device, properties, bytes,
                                                               alignment, status),
                     USM_SHARED);
}

/* Its release may be the first thing after a loop. And if the host has read it, it is a result. */
static hash last_contents(struct memory *memory) {
    bool may_end_a_loop = is_new_here(memory->role), is_a_result = memory->was_read;
    int64_t index = next_index();
    hash contents = UNSAVED;
    UNLOCK();
    if (may_end_a_loop)
        save_state(index, SPARE);
    else if (is_a_result && drain()) {
        int64_t began_ns = now_ns();
        contents = save_memory(memory, NEEDED);
        pause_since(began_ns);
    }
    LOCK();
    return contents;
}

/* Under the lock, and before the driver's own call. */
static void release(struct memory *memory) {
    if (memory->object.references > 1) {
        memory->object.references--;
        return;
    }
    memory->pins++;
    hash contents =
        dirty_memories && is_saving() && memory->whole == memory ? last_contents(memory) : UNSAVED;
    if (memory->is_noted && is_saving()) {
        struct text note = {0};
        add(&note,
            "{\"is\":\"release\",\"index\":%lld,\"memory\":%llu,\"changed\":%d,\"data\":%llu",
            (long long)next_index(), (unsigned long long)memory->object.id, memory->is_dirty,
            (unsigned long long)contents);
        write_note(&note);
    }
    memory->object.references = 0;
    mark_clean(memory), disown(&memory->object), leave_pointer(memory);
    while (memory->family >= SVM && memory->pins > 1) /* another thread is saving it */
        UNLOCK(), sched_yield(), LOCK();
    if (memory->whole != memory)
        release(memory->whole);
    unpin(memory);
}

static int64_t releasing(const void *handle) {
    int64_t called_ns = programs_ns(now_ns());
    LOCK();
    struct memory *memory = find(handle, MEMORY);
    if (memory)
        release(memory);
    UNLOCK();
    return called_ns;
}

#define RELEASED(handle, call)                                                                     \
    ({                                                                                             \
        int64_t called_ns = releasing(handle);                                                     \
        int status = call;                                                                         \
        count_allocating(called_ns);                                                               \
        status;                                                                                    \
    })

static int on_clRetainMemObject(void *handle) {
    LOCK();
    struct memory *memory = find(handle, MEMORY);
    if (memory)
        memory->object.references++;
    UNLOCK();
    return NEXT(clRetainMemObject)(handle);
}

static int on_clReleaseMemObject(void *handle) {
    return RELEASED(handle, NEXT(clReleaseMemObject)(handle));
}

static void on_clSVMFree(void *context, void *pointer) {
    int64_t called_ns = releasing(pointer);
    NEXT(clSVMFree)(context, pointer);
    count_allocating(called_ns);
}

static int on_clEnqueueSVMFree(void *queue, unsigned freed_count, void **freed, NOTIFY, EVENTS) {
    for (unsigned i = 0; freed && i < freed_count; i++)
        releasing(freed[i]);
    struct command marker = {.verb = BARRIER,
                             .call = "clEnqueueSVMFree",
                             .queue = queue,
                             .events = {count, list, event}};
    return RECORDED(marker, NEXT(clEnqueueSVMFree)(queue, freed_count, freed, notify, user_data,
                                                   count, list, event));
}

static int on_clMemFreeINTEL(void *context, void *pointer) {
    return RELEASED(pointer, EXTENSION(clMemFreeINTEL, context)(context, pointer));
}

static int on_clMemBlockingFreeINTEL(void *context, void *pointer) {
    return RELEASED(pointer, EXTENSION(clMemBlockingFreeINTEL, context)(context, pointer));
}

/* Shared memory that the program has not freed may go with its context. */
static int on_clReleaseContext(void *context) {
    unsigned references = 0;
    ASK(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT, references);
    LOCK();
    for (size_t i = references == 1 ? pointer_count : 0; i-- > 0;)
        if (i < pointer_count && pointers[i]->context == context)
            release(pointers[i]);
    UNLOCK();
    return NEXT(clReleaseContext)(context);
}

static void *sampler_created(void *handle) {
    unsigned facts[3] = {0};
    for (int i = 0; handle && i < 3; i++)
        ASK(clGetSamplerInfo, handle, CL_SAMPLER_NORMALIZED_COORDS + i, facts[i]);
    LOCK();
    struct sampler *sampler = handle ? adopt(handle, SAMPLER, sizeof *sampler) : NULL;
    if (sampler)
        sampler->normalized = facts[0], sampler->address = facts[1], sampler->filter = facts[2];
    UNLOCK();
    return handle;
}

static void *on_clCreateSampler(void *context, unsigned normalized, unsigned address,
                                unsigned filter, int *status) {
    return sampler_created(NEXT(clCreateSampler)(context, normalized, address, filter, status));
}

static void *on_clCreateSamplerWithProperties(void *context, const uint64_t *properties,
                                              int *status) {
    return sampler_created(NEXT(clCreateSamplerWithProperties)(context, properties, status));
}

void hook_memories(struct hooks hooks) {
    HOOK(clCreateBuffer), HOOK(clCreateBufferWithProperties), HOOK(clCreateSubBuffer);
    HOOK(clCreateImage), HOOK(clCreateImage2D), HOOK(clCreateImage3D),
        HOOK(clCreateImageWithProperties);
    HOOK(clRetainMemObject), HOOK(clReleaseMemObject), HOOK(clReleaseContext);
    HOOK(clSVMAlloc), HOOK(clSVMFree), HOOK(clEnqueueSVMFree);
    HOOK(clCreateSampler), HOOK(clCreateSamplerWithProperties);
    HOOK_EXTENSION(clCreateBufferNV), HOOK_EXTENSION(clCreateBufferWithPropertiesINTEL);
    HOOK_EXTENSION(clHostMemAllocINTEL), HOOK_EXTENSION(clDeviceMemAllocINTEL),
        HOOK_EXTENSION(clSharedMemAllocINTEL);
    HOOK_EXTENSION(clMemFreeINTEL), HOOK_EXTENSION(clMemBlockingFreeINTEL);
}
