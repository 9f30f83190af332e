/* What happens before and after each command: its record, its note, and what it may change. */
#include "layer.h"

static uint32_t thread_count;
static __thread struct {
    uint32_t number;
    int64_t ended_ns, allocating_ns; /* on its own clock */
    int64_t paused_ns;               /* until its last command began */
    bool has_waited;
    const void *unawaited; /* the event of its last command, until it waits */
    hash last_kernel;
    uint64_t creations; /* since that was launched */
} thread;

/* A command's outline leaves out its values, and its signature also tells its buffers apart. */
struct traits {
    hash outline, signature;
};

hash role_for(size_t bytes) { return mixed(mixed(thread.last_kernel, thread.creations++), bytes); }

void count_allocating(int64_t since_ns) {
    thread.allocating_ns += programs_ns(now_ns()) - since_ns;
}

/* The layer's wait for the device is none of the host's own time. */
void count_draining(int64_t since_ns) {
    int64_t ns = programs_ns(now_ns()) - since_ns;
    thread.ended_ns += thread.ended_ns ? ns : 0, thread.allocating_ns -= ns;
}

bool is_awaited(const void *event) { return event && event == thread.unawaited; }

/* The latest events, each with how often the host had seen the device idle when it came. */
static struct issue {
    const void *event;
    uint64_t times_idle;
} issues[1 << 12];
static uint64_t times_idle;

static struct issue *issue_of(const void *event) {
    return &issues[mixed(0, (uintptr_t)event) % (sizeof issues / sizeof *issues)];
}

bool are_known_to_have_ended(unsigned count, void *const *events) {
    bool have_ended = count && events;
    LOCK();
    for (unsigned i = 0; have_ended && i < count; i++)
        have_ended =
            issue_of(events[i])->event == events[i] && issue_of(events[i])->times_idle < times_idle;
    UNLOCK();
    return have_ended;
}

static void add_trait(struct traits *traits, uint64_t word) {
    traits->outline = mixed(traits->outline, word);
    traits->signature = mixed(traits->signature, word);
}

static struct memory *memory_at(struct place place) {
    return place.address ? memory_around(place.address) : find(place.handle, MEMORY);
}

/* A value of a handle's size may be one. */
static struct place place_in(const struct argument *argument) {
    bool may_point = argument->bytes == sizeof(void *) && argument->passing != LOCAL;
    const void *word = may_point ? *(void **)argument->value : NULL;
    return argument->passing == POINTER ? (struct place){.address = word}
                                        : (struct place){.handle = word};
}

typedef void visitor(struct memory *, bool may_change, void *context);

static void visit_memories(const struct command *command, visitor *visit, void *context) {
    struct kernel *kernel = command->kernel ? find(command->kernel, KERNEL) : NULL;
    struct memory *memory;
    for (unsigned i = 0; kernel && i < kernel->count; i++)
        if ((memory = memory_at(place_in(&kernel->arguments[i]))))
            visit(memory, !(memory->flags & CL_MEM_READ_ONLY), context);
    if ((memory = memory_at(command->place)))
        visit(memory, command->sends || command->verb == FILL || command->verb == OTHER, context);
    if ((memory = memory_at(command->target)))
        visit(memory, true, context);
}

static void add_to_traits(struct memory *memory, bool may_change, void *context) {
    struct traits *traits = context;
    (void)may_change;
    add_trait(traits, memory->whole->bytes);
    traits->signature = mixed(traits->signature, memory->whole->role);
}

static void mark(struct memory *memory, bool may_change, void *context) {
    const struct command *command = context;
    memory->whole->was_read |= command->verb == READ || command->verb == MAP;
    if (may_change)
        mark_dirty(memory->whole);
}

static struct traits traits_of(const struct command *command) {
    struct traits traits = {0};
    struct kernel *kernel = command->kernel ? find(command->kernel, KERNEL) : NULL;
    add_trait(&traits, command->verb * 2 + command->blocks), add_trait(&traits, command->map_flags);
    if (kernel)
        add_trait(&traits, thread.last_kernel = kernel->identity), thread.creations = 0;
    visit_memories(command, add_to_traits, &traits);
    return traits;
}

static bool add_place(struct text *note, const char *key, struct place place) {
    struct memory *memory = memory_at(place);
    if (!memory)
        return false;
    size_t start = place.address ? (size_t)((char *)place.address - (char *)memory->object.handle)
                                 : memory->origin;
    note_memory(memory->whole);
    add(note, ",\"%s\":[%llu,%zu,%zu,%zu]", key, (unsigned long long)memory->whole->object.id,
        start + place.offset, memory == memory->whole ? 0 : memory->bytes, place.pitch);
    return true;
}

/* The address of a buffer would be of no use in another process. */
static bool holds_an_address(const struct argument *argument) {
    for (size_t at = 0; at + sizeof(void *) <= argument->bytes; at += sizeof(void *))
        if (memory_around(*(void **)((char *)argument->value + at)))
            return true;
    return false;
}

static void add_argument(struct text *note, const struct argument *argument) {
    struct place place = place_in(argument);
    struct sampler *sampler = find(place.handle, SAMPLER);
    add(note, "{\"bytes\":%zu", argument->bytes);
    if (sampler)
        add(note, ",\"sampler\":[%u,%u,%u]", sampler->normalized, sampler->address,
            sampler->filter);
    else if (argument->passing != LOCAL && !add_place(note, "place", place)) {
        add_hex(note, "value", argument->value, argument->bytes);
        add(note, ",\"points\":%d", place.address || holds_an_address(argument));
    }
    add(note, "}");
}

static void add_sizes(struct text *note, const char *key, const size_t *sizes, unsigned count) {
    add(note, ",\"%s\":[", key);
    for (unsigned axis = 0; sizes && axis < count && axis < 3; axis++)
        add(note, "%s%zu", axis ? "," : "", sizes[axis]);
    add(note, "]");
}

static void add_launch(struct text *note, const struct command *command, struct kernel *kernel) {
    unsigned long long identity = kernel->identity;
    if (is_new(~identity)) {
        struct text own = {0};
        add(&own, "{\"is\":\"kernel\",\"id\":%llu,\"recipe\":[%d,%llu,%llu]", identity,
            kernel->recipe.form, (unsigned long long)kernel->recipe.code,
            (unsigned long long)kernel->recipe.build);
        add_hex(&own, "entry", kernel->entry, strlen(kernel->entry));
        write_note(&own);
    }
    add(note, ",\"kernel\":%llu,\"follows_pointers\":%d,\"arguments\":[", identity,
        kernel->follows_pointers);
    for (unsigned i = 0; i < kernel->count; i++)
        add(note, "%s", i ? "," : ""), add_argument(note, &kernel->arguments[i]);
    add(note, "]");
    add_sizes(note, "global_size", command->global_size, command->dimensions);
    add_sizes(note, "local_size", command->local_size, command->dimensions);
    add_sizes(note, "global_offset", command->global_offset, command->dimensions);
}

static void begin_note(struct command *command, int64_t index, const struct queue *queue) {
    struct text *note = &command->note;
    struct kernel *kernel = command->kernel ? find(command->kernel, KERNEL) : NULL;
    add(note, "{\"is\":\"command\",\"index\":%lld,\"call\":\"%s\",\"queue\":%llu,\"after\":[",
        (long long)index, command->call, queue ? (unsigned long long)queue->object.id : 0);
    for (unsigned i = 0; command->events.list && i < command->events.count; i++)
        add(note, "%s%zu", i ? "," : "", (size_t)command->events.list[i]);
    add(note, "],\"bytes\":%zu,\"rows\":%zu", command->bytes, command->rows);
    if (kernel)
        add_launch(note, command, kernel);
    add_place(note, "place", command->place), add_place(note, "target", command->target);
    if (command->verb == FILL && command->host)
        add_hex(note, "pattern", command->host, command->pattern_bytes);
    else if (command->host && command->verb <= READ)
        add(note, ",\"pinned\":%d", is_mapped(command->host) || memory_around(command->host));
    if (command->verb == MAP || command->verb == UNMAP)
        add(note, ",\"map_flags\":%llu", (unsigned long long)command->map_flags);
}

static void add_payload(struct command *command) {
    size_t rows = command->rows ? command->rows : 1, bytes = command->bytes;
    size_t pitch = command->host_pitches.row ? command->host_pitches.row : bytes;
    size_t slice_rows = command->slice_rows ? command->slice_rows : rows;
    size_t slice_pitch =
        command->host_pitches.slice ? command->host_pitches.slice : slice_rows * pitch;
    bool has_gaps = rows > 1 && (pitch != bytes || slice_pitch != slice_rows * pitch);
    char *packed = has_gaps ? malloc(rows * bytes) : NULL;
    for (size_t row = 0; packed && row < rows; row++) {
        size_t start = row / slice_rows * slice_pitch + row % slice_rows * pitch;
        memcpy(packed + row * bytes, (const char *)command->host + start, bytes);
    }
    const void *sent = has_gaps ? packed : command->host;
    hash data = sent ? store(sent, rows * bytes, command->worth) : UNSAVED;
    add(&command->note, ",\"data\":%llu", (unsigned long long)data);
    free(packed);
    LOCK();
    count_payload(rows * bytes);
    UNLOCK();
}

static uint32_t clamped(int64_t ns) { return ns < 0 ? 0 : ns > UINT32_MAX ? UINT32_MAX : ns; }

static bool waits(const struct command *command) {
    return command->blocks || (FINISH <= command->verb && command->verb <= POLL);
}

void begin(struct command *command) {
    int64_t entered_ns = now_ns(), index;
    int64_t called_ns = command->called_ns ? command->called_ns : programs_ns(entered_ns);
    LOCK();
    struct queue *queue = queue_of(command->queue);
    struct traits traits = traits_of(command);
    struct record *record = command->record = is_recording(entered_ns) ? new_record(&index) : NULL;
    if (!record) {
        UNLOCK();
        return;
    }
    bool begins_a_round = thread.has_waited && command->verb < FLUSH;
    enum moment moment = moment_of(traits.signature, begins_a_round, index, entered_ns);
    bool is_saved = is_saving();
    if (is_saved || moment != PLAIN)
        note_hosts_writes(index);
    if (is_saved)
        begin_note(command, index, queue);
    thread.number = thread.number ? thread.number : ++thread_count;
    UNLOCK();
    *record = (struct record){
        .outline = traits.outline,
        .gap_ns = thread.ended_ns ? clamped(called_ns - thread.ended_ns) : 0,
        .allocating_ns = clamped(thread.allocating_ns),
        .thread = thread.number,
        .verb = command->verb,
        .waits = waits(command),
        .is_saved = is_saved,
    };
    command->worth = moment == NOVEL ? SPARE : NEEDED;
    if (is_saved && command->verb == UNMAP && command->sends)
        add_payload(command);
    if (is_saved)
        pause_since(entered_ns);
    if (moment != PLAIN)
        save_state(index, command->worth);
    int64_t paused_ns = -programs_ns(0);
    record->began_ns = moment != PLAIN && !command->called_ns ? now_ns() : called_ns + paused_ns;
    record->paused_ns = paused_ns - thread.paused_ns, thread.paused_ns = paused_ns;
}

/* Returns whether the device has nothing left to do. */
static bool follow_queues(const struct command *command, void *event) {
    struct queue *own = find(command->queue, QUEUE);
    bool is_host_step = FLUSH <= command->verb && command->verb <= POLL, are_idle = true;
    bool has_ended = command->blocks && !command->sends; /* a write need only have taken its data */
    if (own && !is_host_step)
        own->is_busy = !(has_ended && (own->is_in_order || !own->is_busy)), own->last_event = event;
    if (own && command->verb == FINISH)
        own->is_busy = false;
    for (struct queue *queue = queues; queue && waits(command); queue = queue->next) {
        bool may_end =
            is_host_step && (queue->is_in_order || queue->unawaited <= command->events.count);
        for (unsigned i = 0; may_end && i < command->events.count; i++)
            queue->is_busy &= command->events.list[i] != queue->last_event;
        are_idle &= !queue->is_busy || !queue->object.references;
        queue->unawaited = queue->is_busy ? queue->unawaited : 0;
    }
    if (own && !is_host_step && own->is_busy)
        own->unawaited++;
    return are_idle && waits(command);
}

int end(struct command *command, int status) {
    int64_t returned_ns = now_ns();
    struct record *record = command->record;
    bool is_saved = record && record->is_saved;
    void *event = command->events.event && !status ? *command->events.event : NULL;
    if (is_saved && !status && command->verb == WRITE)
        add_payload(command);
    if (is_saved && !status && command->verb == MAP && command->blocks)
        add(&command->note, ",\"data\":%llu",
            (unsigned long long)hash_of(command->host, command->bytes));
    LOCK();
    if (is_saved && command->verb == MAP)
        count_payload(command->bytes);
    if (!status) {
        visit_memories(command, mark, command);
        follow_user_events(command->events.count, command->events.list);
        if (event)
            *issue_of(event) = (struct issue){event, times_idle};
        bool is_idle = follow_queues(command, event);
        times_idle += is_idle;
        if (is_idle && is_saved)
            note_hosts_memory();
    }
    if (is_saved) {
        add(&command->note, ",\"event\":%zu", (size_t)event);
        write_note(&command->note);
    }
    UNLOCK();
    if (command->verb != FLUSH)
        thread.has_waited = waits(command), thread.unawaited = thread.has_waited ? NULL : event;
    if (record)
        record->has_failed = status != CL_SUCCESS, record->ended_ns = returned_ns;
    if (is_saved)
        pause_since(returned_ns);
    /* The host's own time starts only now, or a `busy` step would hold the layer's. */
    thread.ended_ns = programs_ns(now_ns()), thread.allocating_ns = 0;
    return status;
}
