/* Puts data into buffers, and holds them to what is due. None of this is timed. */
#include "comparison.h"

static inline char *read_data(const char *path, size_t bytes) {
    size_t size;
    char *data = read_file(path, &size);
    if (size != bytes)
        fail("%s has %zu bytes, not %zu", path, size, bytes);
    return data;
}

/* The host's two copies start `offset` bytes past a page boundary. */
static inline void add_host_copies(struct buffer *buffer, char *(*allocate)(size_t),
                                   size_t offset) {
    char **copies[] = {&buffer->outgoing, &buffer->incoming};
    for (int i = 0; i < 2; i++) {
        size_t size = buffer->bytes + offset + PAGE;
        char *raw = (char *)memset(allocate(size), 0, size);
        *copies[i] = raw + -(uintptr_t)raw % PAGE + offset;
    }
}

/* One that has no memory on the device between samples. */
static inline struct buffer absent(size_t bytes) {
    struct buffer made = {bytes};
    made.is_absent = 1;
    return made;
}

static inline void put(struct buffer *buffer, char *data, char *host_copy) {
    if (!buffer->is_absent)
        upload(buffer, data);
    if (host_copy)
        memcpy(host_copy, data, buffer->bytes);
    free(data);
}

/* Its initial data. With no file, that is zeros. */
static inline void restore(struct buffer *buffer, const char *path) {
    put(buffer, path ? read_data(path, buffer->bytes) : pageable_bytes(buffer->bytes),
        buffer->outgoing);
}

/* So that an output which nothing writes cannot pass. */
static inline void poison(struct buffer *buffer, int byte) {
    put(buffer, (char *)memset(pageable_bytes(buffer->bytes), byte, buffer->bytes),
        buffer->incoming);
}

/* A file that says of each number whether it is compared. */
static inline const unsigned char *read_mask(const char *path, size_t count) {
    return (const unsigned char *)read_data(path, count);
}

static inline void expect(const char *what, const void *found, const void *due,
                          struct comparison how) {
    int64_t byte = first_difference(&how, found, due);
    if (byte >= 0)
        fail("wrong result: %s differs from what is due at byte %lld", what, (long long)byte);
}

static inline void expect_on_device(const char *what, struct buffer *buffer, const void *due,
                                    struct comparison how) {
    char *found = pageable_bytes(buffer->bytes);
    download(buffer, found);
    expect(what, found, due, how);
    free(found);
}
