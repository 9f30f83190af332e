/* Contents, each in a file that is named by their hash. So equal contents take room only once. */
#include "layer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { PIECE = 16 << 20, LANES = 4 };
/* Unchanged buffers take no room, but reading them takes time. So that has a limit too. */
enum { READS_FOR_EACH_BYTE = 8 };
#define LARGEST ((size_t)1 << 31) /* as for any data file */

static int64_t read_bytes;

bool has_room(enum worth worth) {
    int64_t most = worth == NEEDED ? control->most_bytes : control->most_bytes / 2;
    return control->used_bytes < most && read_bytes < READS_FOR_EACH_BYTE * most;
}

static hash continued(hash so_far, const char *bytes, size_t count) {
    hash lanes[LANES] = {so_far, 1, 2, 3};
    uint64_t words[LANES];
    for (size_t done = 0; done < count; done += sizeof words) {
        if (count - done >= sizeof words)
            memcpy(words, bytes + done, sizeof words);
        else
            memcpy(memset(words, 0, sizeof words), bytes + done, count - done);
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] = mixed(lanes[lane], words[lane]);
    }
    for (int lane = 0; lane < LANES; lane++)
        so_far = mixed(so_far, lanes[lane]);
    return mixed(so_far, count);
}

static const void *in_place(void *from, size_t offset, size_t bytes, void *room) {
    (void)bytes, (void)room;
    return (const char *)from + offset;
}

struct pieces {
    fetcher *fetch;
    void *from, *room;
    size_t count;
    const char *latest;
};

static size_t piece_at(const struct pieces *pieces, size_t offset) {
    return pieces->count - offset < PIECE ? pieces->count - offset : PIECE;
}

static hash hash_pieces(struct pieces *pieces) {
    hash so_far = 0;
    bool are_zeros = true;
    for (size_t offset = 0; offset < pieces->count; offset += PIECE) {
        size_t bytes = piece_at(pieces, offset);
        const char *piece = pieces->latest =
            pieces->fetch(pieces->from, offset, bytes, pieces->room);
        if (!piece)
            return UNSAVED;
        are_zeros = are_zeros && !piece[0] && !memcmp(piece, piece + 1, bytes - 1);
        so_far = continued(so_far, piece, bytes);
    }
    return are_zeros ? ZEROS : so_far;
}

hash hash_of(const void *bytes, size_t count) {
    return hash_pieces(&(struct pieces){.fetch = in_place, .from = (void *)bytes, .count = count});
}

static bool write_pieces(struct pieces *pieces, int file) {
    for (size_t offset = 0; offset < pieces->count; offset += PIECE) {
        size_t bytes = piece_at(pieces, offset);
        const char *piece = pieces->count <= PIECE
                                ? pieces->latest
                                : pieces->fetch(pieces->from, offset, bytes, pieces->room);
        if (!piece || write(file, piece, bytes) != (ssize_t)bytes)
            return false;
    }
    return true;
}

static bool write_file(struct pieces *pieces, const char *path, enum worth worth) {
    enum { BLOCK = 4096 };
    int64_t bytes = pieces->count + BLOCK, most = control->most_bytes / (worth == NEEDED ? 1 : 2);
    char name[64], draft[PATH_MAX];
    snprintf(name, sizeof name, "%d-%lx.draft", getpid(), (unsigned long)pthread_self());
    path_to(draft, name);
    bool fits = __atomic_add_fetch(&control->used_bytes, bytes, __ATOMIC_RELAXED) <= most;
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    int file = fits && may_write(pieces->count) ? open(draft, flags, 0666) : -1;
    bool is_written = file >= 0 && write_pieces(pieces, file);
    is_written = file >= 0 && close(file) == 0 && is_written && rename(draft, path) == 0;
    if (!is_written) {
        unlink(draft);
        __atomic_sub_fetch(&control->used_bytes, bytes, __ATOMIC_RELAXED);
    }
    return is_written;
}

hash store_fetched(fetcher *fetch, void *from, size_t count, enum worth worth) {
    if (count > LARGEST || now_ns() >= control->until_ns)
        return UNSAVED;
    struct pieces pieces = {.fetch = fetch, .from = from, .count = count};
    if (fetch != in_place && !(pieces.room = malloc(piece_at(&pieces, 0))))
        return UNSAVED;
    __atomic_add_fetch(&read_bytes, count, __ATOMIC_RELAXED);
    hash contents = hash_pieces(&pieces);
    char name[64], path[PATH_MAX];
    snprintf(name, sizeof name, "contents/%016llx", (unsigned long long)contents);
    path_to(path, name);
    if (contents > ZEROS && access(path, F_OK) != 0 && !write_file(&pieces, path, worth))
        contents = UNSAVED;
    free(pieces.room);
    return contents;
}

hash store(const void *bytes, size_t count, enum worth worth) {
    return store_fetched(in_place, (void *)bytes, count, worth);
}
