/* The hooks for writes, reads, copies, fills and maps. */
#include "layer.h"

#define COMMAND(its_verb, name)                                                                    \
    .verb = its_verb, .call = #name, .queue = queue, .events = {count, list, event}

static struct mapping {
    struct mapping *next;
    struct place place;
    const char *host;
    size_t bytes;
    uint64_t flags;
} * mappings;

bool is_mapped(const void *address) {
    for (struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        if ((uintptr_t)address - (uintptr_t)mapping->host < mapping->bytes)
            return true;
    return false;
}

static int on_clEnqueueWriteBuffer(void *queue, void *memory, unsigned blocks, size_t offset,
                                   size_t bytes, void *host, EVENTS) {
    struct command write = {
        COMMAND(WRITE, clEnqueueWriteBuffer),          .blocks = blocks, .sends = true,
        .place = {.handle = memory, .offset = offset}, .bytes = bytes,   .host = host};
    return RECORDED(write, NEXT(clEnqueueWriteBuffer)(queue, memory, blocks, offset, bytes, host,
                                                      count, list, event));
}

static int on_clEnqueueReadBuffer(void *queue, void *memory, unsigned blocks, size_t offset,
                                  size_t bytes, void *host, EVENTS) {
    struct command read = {COMMAND(READ, clEnqueueReadBuffer), .blocks = blocks,
                           .place = {.handle = memory, .offset = offset}, .bytes = bytes,
                           .host = host};
    return RECORDED(read, NEXT(clEnqueueReadBuffer)(queue, memory, blocks, offset, bytes, host,
                                                    count, list, event));
}

static int on_clEnqueueCopyBuffer(void *queue, void *memory, void *target, size_t offset,
                                  size_t target_offset, size_t bytes, EVENTS) {
    struct command copy = {COMMAND(COPY, clEnqueueCopyBuffer),
                           .place = {.handle = memory, .offset = offset},
                           .target = {.handle = target, .offset = target_offset}, .bytes = bytes};
    return RECORDED(copy, NEXT(clEnqueueCopyBuffer)(queue, memory, target, offset, target_offset,
                                                    bytes, count, list, event));
}

static int on_clEnqueueFillBuffer(void *queue, void *memory, const void *pattern,
                                  size_t pattern_bytes, size_t offset, size_t bytes, EVENTS) {
    struct command fill = {COMMAND(FILL, clEnqueueFillBuffer),
                           .place = {.handle = memory, .offset = offset}, .bytes = bytes,
                           .host = pattern, .pattern_bytes = pattern_bytes};
    return RECORDED(fill, NEXT(clEnqueueFillBuffer)(queue, memory, pattern, pattern_bytes, offset,
                                                    bytes, count, list, event));
}

static struct place corner(void *memory, const size_t *origin, const size_t *region, size_t pitch,
                           size_t slice_pitch) {
    pitch = pitch ? pitch : region[0];
    slice_pitch = slice_pitch ? slice_pitch : pitch * region[1];
    size_t offset = origin[2] * slice_pitch + origin[1] * pitch + origin[0];
    return (struct place){.handle = memory, .offset = offset, .pitch = pitch};
}

/* A sequence has rectangles, but no boxes. */
static void shape(struct command *command, void *memory, void *target, RECTANGLE) {
    command->place.handle = memory, command->target.handle = target;
    if (!origin || !other_origin || !region || region[2] != 1) {
        command->verb = OTHER;
        return;
    }
    struct place other = corner(target, other_origin, region, other_pitch, other_slice_pitch);
    command->place = corner(memory, origin, region, pitch, slice_pitch);
    command->bytes = region[0], command->rows = region[1];
    if (target)
        command->target = other;
    else
        command->host = (const char *)command->host + other.offset,
        command->host_pitches.row = other.pitch;
}

#define ITS_RECTANGLE                                                                              \
    origin, other_origin, region, pitch, slice_pitch, other_pitch, other_slice_pitch

static int on_clEnqueueWriteBufferRect(void *queue, void *memory, unsigned blocks, RECTANGLE,
                                       void *host, EVENTS) {
    struct command write = {COMMAND(WRITE, clEnqueueWriteBufferRect), .blocks = blocks,
                            .sends = true, .host = host};
    shape(&write, memory, NULL, ITS_RECTANGLE);
    return RECORDED(write, NEXT(clEnqueueWriteBufferRect)(queue, memory, blocks, ITS_RECTANGLE,
                                                          host, count, list, event));
}

static int on_clEnqueueReadBufferRect(void *queue, void *memory, unsigned blocks, RECTANGLE,
                                      void *host, EVENTS) {
    struct command read = {COMMAND(READ, clEnqueueReadBufferRect), .blocks = blocks, .host = host};
    shape(&read, memory, NULL, ITS_RECTANGLE);
    return RECORDED(read, NEXT(clEnqueueReadBufferRect)(queue, memory, blocks, ITS_RECTANGLE, host,
                                                        count, list, event));
}

static int on_clEnqueueCopyBufferRect(void *queue, void *memory, void *target, RECTANGLE, EVENTS) {
    struct command copy = {COMMAND(COPY, clEnqueueCopyBufferRect)};
    shape(&copy, memory, target, ITS_RECTANGLE);
    return RECORDED(copy, NEXT(clEnqueueCopyBufferRect)(queue, memory, target, ITS_RECTANGLE, count,
                                                        list, event));
}

/* A sequence moves only whole images. */
static void fit_to_image(struct command *command, void *handle, const size_t *region, size_t pitch,
                         size_t slice_pitch) {
    LOCK();
    struct memory *image = find(command->place.handle = handle, MEMORY);
    bool is_whole = image && region && !image->is_odd;
    for (int axis = 0; is_whole && axis < 3; axis++)
        is_whole = region[axis] == (image->sides[axis] ? image->sides[axis] : 1);
    if (is_whole) {
        command->rows = region[1] * region[2], command->bytes = image->bytes / command->rows;
        command->host_pitches = (struct pitches){pitch, slice_pitch},
        command->slice_rows = region[1];
    } else
        command->verb = OTHER;
    UNLOCK();
}

static int on_clEnqueueWriteImage(void *queue, void *memory, unsigned blocks, IMAGE_PART,
                                  void *host, EVENTS) {
    struct command write = {COMMAND(WRITE, clEnqueueWriteImage), .blocks = blocks, .sends = true,
                            .host = host};
    fit_to_image(&write, memory, region, pitch, slice_pitch);
    return RECORDED(write, NEXT(clEnqueueWriteImage)(queue, memory, blocks, origin, region, pitch,
                                                     slice_pitch, host, count, list, event));
}

static int on_clEnqueueReadImage(void *queue, void *memory, unsigned blocks, IMAGE_PART, void *host,
                                 EVENTS) {
    struct command read = {COMMAND(READ, clEnqueueReadImage), .blocks = blocks, .host = host};
    fit_to_image(&read, memory, region, pitch, slice_pitch);
    return RECORDED(read, NEXT(clEnqueueReadImage)(queue, memory, blocks, origin, region, pitch,
                                                   slice_pitch, host, count, list, event));
}

static int end_map(struct command *map, const void *host, int status) {
    struct mapping *mapping = status ? NULL : malloc(sizeof *mapping);
    map->host = host;
    LOCK();
    if (mapping) {
        *mapping = (struct mapping){mappings, map->place, host, map->bytes, map->map_flags};
        mappings = mapping;
    }
    UNLOCK();
    return end(map, status);
}

static void begin_unmap(struct command *unmap, const void *host) {
    LOCK();
    struct mapping **link = &mappings, *mapping;
    while (*link && (*link)->host != host)
        link = &(*link)->next;
    if ((mapping = *link)) {
        *link = mapping->next;
        unmap->place = mapping->place, unmap->host = host, unmap->bytes = mapping->bytes;
        unmap->map_flags = mapping->flags, unmap->sends = mapping->flags != CL_MAP_READ;
    } else
        unmap->verb = OTHER;
    UNLOCK();
    free(mapping);
    begin(unmap);
}

static void *on_clEnqueueMapBuffer(void *queue, void *memory, unsigned blocks, uint64_t flags,
                                   size_t offset, size_t bytes, EVENTS, int *status) {
    struct command map = {COMMAND(MAP, clEnqueueMapBuffer), .blocks = blocks, .map_flags = flags,
                          .place = {.handle = memory, .offset = offset}, .bytes = bytes};
    begin(&map);
    void *host = NEXT(clEnqueueMapBuffer)(queue, memory, blocks, flags, offset, bytes, count, list,
                                          event, status);
    end_map(&map, host, host ? CL_SUCCESS : CL_INVALID_VALUE);
    return host;
}

static void *on_clEnqueueMapImage(void *queue, void *memory, unsigned blocks, uint64_t flags,
                                  const size_t *origin, const size_t *region, size_t *pitch,
                                  size_t *slice_pitch, EVENTS, int *status) {
    struct command map = {COMMAND(OTHER, clEnqueueMapImage), .blocks = blocks,
                          .place.handle = memory};
    begin(&map);
    void *host = NEXT(clEnqueueMapImage)(queue, memory, blocks, flags, origin, region, pitch,
                                         slice_pitch, count, list, event, status);
    end(&map, host ? CL_SUCCESS : CL_INVALID_VALUE);
    return host;
}

static int on_clEnqueueUnmapMemObject(void *queue, void *memory, void *host, EVENTS) {
    struct command unmap = {COMMAND(UNMAP, clEnqueueUnmapMemObject), .place.handle = memory};
    begin_unmap(&unmap, host);
    return end(&unmap, NEXT(clEnqueueUnmapMemObject)(queue, memory, host, count, list, event));
}

static int on_clEnqueueSVMMap(void *queue, unsigned blocks, uint64_t flags, void *pointer,
                              size_t bytes, EVENTS) {
    struct command map = {COMMAND(MAP, clEnqueueSVMMap), .blocks = blocks, .map_flags = flags,
                          .place.address = pointer, .bytes = bytes};
    begin(&map);
    return end_map(&map, pointer,
                   NEXT(clEnqueueSVMMap)(queue, blocks, flags, pointer, bytes, count, list, event));
}

static int on_clEnqueueSVMUnmap(void *queue, void *pointer, EVENTS) {
    struct command unmap = {COMMAND(UNMAP, clEnqueueSVMUnmap), .place.address = pointer};
    begin_unmap(&unmap, pointer);
    return end(&unmap, NEXT(clEnqueueSVMUnmap)(queue, pointer, count, list, event));
}

/* Beside other memory, host USM is the host's side of the transfer. */
static void direct(struct command *command, void *to, const void *from) {
    LOCK();
    struct memory *source = memory_around(from), *target = memory_around(to);
    if (source && target && (source->family == USM_HOST) != (target->family == USM_HOST))
        *(source->family == USM_HOST ? &source : &target) = NULL;
    UNLOCK();
    command->verb = source && target ? COPY : source ? READ : target ? WRITE : OTHER;
    command->place.address = source ? from : to, command->sends = command->verb == WRITE;
    if (command->verb == COPY)
        command->target.address = to;
    else
        command->host = source ? to : from;
}

static int on_clEnqueueSVMMemcpy(void *queue, unsigned blocks, void *to, const void *from,
                                 size_t bytes, EVENTS) {
    struct command copy = {COMMAND(COPY, clEnqueueSVMMemcpy), .blocks = blocks, .bytes = bytes};
    direct(&copy, to, from);
    return RECORDED(copy,
                    NEXT(clEnqueueSVMMemcpy)(queue, blocks, to, from, bytes, count, list, event));
}

static int on_clEnqueueMemcpyINTEL(void *queue, unsigned blocks, void *to, const void *from,
                                   size_t bytes, EVENTS) {
    struct command copy = {COMMAND(COPY, clEnqueueMemcpyINTEL), .blocks = blocks, .bytes = bytes};
    direct(&copy, to, from);
    return RECORDED(copy, EXTENSION(clEnqueueMemcpyINTEL, queue)(queue, blocks, to, from, bytes,
                                                                 count, list, event));
}

static int on_clEnqueueSVMMemFill(void *queue, void *pointer, const void *pattern,
                                  size_t pattern_bytes, size_t bytes, EVENTS) {
    struct command fill = {COMMAND(FILL, clEnqueueSVMMemFill), .place.address = pointer,
                           .bytes = bytes, .host = pattern, .pattern_bytes = pattern_bytes};
    return RECORDED(fill, NEXT(clEnqueueSVMMemFill)(queue, pointer, pattern, pattern_bytes, bytes,
                                                    count, list, event));
}

static int on_clEnqueueMemFillINTEL(void *queue, void *pointer, const void *pattern,
                                    size_t pattern_bytes, size_t bytes, EVENTS) {
    struct command fill = {COMMAND(FILL, clEnqueueMemFillINTEL), .place.address = pointer,
                           .bytes = bytes, .host = pattern, .pattern_bytes = pattern_bytes};
    return RECORDED(fill, EXTENSION(clEnqueueMemFillINTEL, queue)(
                              queue, pointer, pattern, pattern_bytes, bytes, count, list, event));
}

static int on_clEnqueueMemsetINTEL(void *queue, void *pointer, int value, size_t bytes, EVENTS) {
    char pattern = value;
    struct command fill = {COMMAND(FILL, clEnqueueMemsetINTEL), .place.address = pointer,
                           .bytes = bytes, .host = &pattern, .pattern_bytes = 1};
    return RECORDED(fill, EXTENSION(clEnqueueMemsetINTEL, queue)(queue, pointer, value, bytes,
                                                                 count, list, event));
}

void hook_transfers(struct hooks hooks) {
    HOOK(clEnqueueWriteBuffer), HOOK(clEnqueueReadBuffer), HOOK(clEnqueueCopyBuffer),
        HOOK(clEnqueueFillBuffer);
    HOOK(clEnqueueWriteBufferRect), HOOK(clEnqueueReadBufferRect), HOOK(clEnqueueCopyBufferRect);
    HOOK(clEnqueueWriteImage), HOOK(clEnqueueReadImage);
    HOOK(clEnqueueMapBuffer), HOOK(clEnqueueMapImage), HOOK(clEnqueueUnmapMemObject);
    HOOK(clEnqueueSVMMap), HOOK(clEnqueueSVMUnmap), HOOK(clEnqueueSVMMemcpy),
        HOOK(clEnqueueSVMMemFill);
    HOOK_EXTENSION(clEnqueueMemcpyINTEL), HOOK_EXTENSION(clEnqueueMemFillINTEL);
    HOOK_EXTENSION(clEnqueueMemsetINTEL);
}
