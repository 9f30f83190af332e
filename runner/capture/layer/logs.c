/* A thread's own clock, which stands while the layer saves, and the two files of a process: a
 * record of each command, and notes as JSON lines. Both are mapped, so that a crash loses nothing
 * and the program sees no open descriptor. */
#include "layer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { MOST_NOTE_BYTES = 32 << 20, GROWTH = 256 << 10 };

struct log {
    const char *suffix;
    size_t most, used, reserved;
    char *bytes;
    bool is_full;
};

struct control *control;
static char folder[PATH_MAX / 2];
static int64_t process;
static __thread int64_t paused_ns;
static struct log records, notes;

int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t programs_ns(int64_t monotonic_ns) { return monotonic_ns - paused_ns; }

void pause_since(int64_t monotonic_ns) { paused_ns += now_ns() - monotonic_ns; }

bool is_recording(int64_t monotonic_ns) {
    return control->from_ns <= monotonic_ns && monotonic_ns < control->until_ns && !records.is_full;
}

void path_to(char *path, const char *name) { snprintf(path, PATH_MAX, "%s/%s", folder, name); }

/* Past the program's limit on a file's size, a write would end it with a signal. */
bool may_write(size_t file_bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && file_bytes <= limit.rlim_cur;
}

void start_anew(void) {
    process = now_ns();
    records = (struct log){.suffix = "calls", .most = MOST_RECORDS * sizeof(struct record)};
    notes = (struct log){.suffix = "notes", .most = MOST_NOTE_BYTES};
}

/* The disk's blocks are taken first, since a store to a hole in a full disk is a signal too. */
static bool grow(struct log *log) {
    char name[64], path[PATH_MAX];
    snprintf(name, sizeof name, "%lld-%d.%s", (long long)process, getpid(), log->suffix);
    path_to(path, name);
    size_t wanted = log->reserved + GROWTH;
    bool fits = wanted <= log->most && may_write(wanted) &&
                __atomic_add_fetch(&control->used_bytes, GROWTH, __ATOMIC_RELAXED) <
                    control->most_bytes + (int64_t)log->most;
    int file = fits ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        return false;
    bool has_grown = posix_fallocate(file, log->reserved, GROWTH) == 0;
    if (has_grown && !log->bytes) {
        log->bytes = mmap(NULL, log->most, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        has_grown = log->bytes != MAP_FAILED;
    }
    close(file);
    if (has_grown && log->reserved >= 2 * GROWTH) /* the file keeps it, and the program need not */
        madvise(log->bytes + log->reserved - 2 * GROWTH, GROWTH, MADV_DONTNEED);
#ifdef MADV_POPULATE_WRITE /* which costs less than a fault for each page */
    if (has_grown)
        madvise(log->bytes + log->reserved, GROWTH, MADV_POPULATE_WRITE);
#endif
    log->reserved += has_grown ? GROWTH : 0;
    return has_grown;
}

static char *room_in(struct log *log, size_t bytes) {
    while (!log->is_full && log->used + bytes > log->reserved)
        log->is_full = !grow(log);
    return log->is_full ? NULL : log->bytes + (log->used += bytes) - bytes;
}

bool open_folder(const char *given) {
    char path[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", given);
    path_to(path, "control");
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return false;
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    start_anew();
    return control != MAP_FAILED && grow(&records);
}

int64_t next_index(void) { return records.used / sizeof(struct record); }

struct record *new_record(int64_t *index) {
    *index = next_index();
    return (struct record *)room_in(&records, sizeof(struct record));
}

static bool make_room(struct text *text, size_t bytes) {
    if (text->used + bytes <= text->room)
        return true;
    size_t room = 2 * (text->used + bytes) + 512;
    char *longer = realloc(text->bytes, room);
    if (longer)
        text->bytes = longer, text->room = room;
    return longer;
}

void add(struct text *text, const char *format, ...) {
    enum { LONGEST = 256 };
    va_list values;
    va_start(values, format);
    if (make_room(text, LONGEST))
        text->used += vsnprintf(text->bytes + text->used, LONGEST, format, values);
    va_end(values);
}

void add_bytes(struct text *text, const void *bytes, size_t count) {
    if (count && make_room(text, count))
        memcpy(text->bytes + text->used, bytes, count), text->used += count;
}

/* Texts go as hexadecimal too, which needs no escapes. */
void add_hex(struct text *text, const char *key, const void *bytes, size_t count) {
    add(text, ",\"%s\":\"", key);
    for (size_t i = 0; i < 2 * count && make_room(text, 1); i++)
        text->bytes[text->used++] =
            "0123456789abcdef"[((const uint8_t *)bytes)[i / 2] >> (i % 2 ? 0 : 4) & 15];
    add(text, "\"");
}

void write_note(struct text *text) {
    add(text, "}\n");
    char *place = now_ns() < control->until_ns ? room_in(&notes, text->used) : NULL;
    if (place && text->bytes)
        memcpy(place, text->bytes, text->used);
    free(text->bytes);
    *text = (struct text){0};
}

/* Of a call that is no command, and that a sequence cannot stand for. */
void remark(const char *call) {
    LOCK();
    if (is_saving()) {
        struct text note = {0};
        add(&note, "{\"is\":\"remark\",\"index\":%lld,\"call\":\"%s\"", (long long)next_index(),
            call);
        write_note(&note);
    }
    UNLOCK();
}
