/* The host's own small tools: errors, the clock, files, shared words, and threads that meet. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <math.h>
#include <sched.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "operations.h"

enum { PAGE = 4096 };

__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    _exit(1); /* a driver's own clean-up may wait for a kernel that is still running */
}

static inline void check(int error, const char *what) {
    if (error)
        fail("%s failed with code %d", what, error);
}

#define CHECK(call) check(call, #call)

static inline int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline void sleep_ns(int64_t ns) {
    struct timespec left = {ns / 1000000000, ns % 1000000000};
    while (nanosleep(&left, &left) && errno == EINTR) {
    }
}

static inline void spin_ns(int64_t ns) {
    for (int64_t end = now_ns() + ns; now_ns() < end;) {
    }
}

/* A host task, for the driver to call with the address of its time. */
static inline void spin_for(void *ns) { spin_ns(*(int64_t *)ns); }

/* Zeros from a page boundary on, with every page touched. */
static inline char *pageable_bytes(size_t bytes) {
    size_t size = (bytes / PAGE + 1) * PAGE;
    char *made = (char *)aligned_alloc(PAGE, size);
    check(!made, "aligned_alloc");
    return (char *)memset(made, 0, size);
}

/* Its contents, and a zero after them. */
static inline char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END))
        fail("cannot read %s: %s", path, strerror(errno));
    size_t length = ftell(file);
    char *contents = pageable_bytes(length);
    rewind(file);
    if (fread(contents, 1, length, file) != length)
        fail("cannot read all of %s", path);
    fclose(file);
    if (size)
        *size = length;
    return contents;
}

/* A word that the device may be watching, or about to change. */
static inline uint32_t load(const void *word) {
    return __atomic_load_n((const uint32_t *)word, __ATOMIC_ACQUIRE);
}

static inline void store(void *word, uint32_t value) {
    __atomic_store_n((uint32_t *)word, value, __ATOMIC_RELEASE);
}

/* What a driver's thread posts to, so as to wake the calling one. */
static inline sem_t *arrivals(void) {
    static __thread sem_t arrived;
    static __thread int is_ready;
    if (!is_ready)
        is_ready = !sem_init(&arrived, 0, 0);
    return &arrived;
}

static inline void await_arrivals(int count) {
    while (count)
        count -= !sem_wait(arrivals());
}

/* Spins until all threads have come this far. It yields soon only if they may need its core. */
static inline void meet(int threads) {
    static int64_t all_arrivals;
    static __thread int64_t meetings, patience;
    if (!patience) {
        cpu_set_t cores;
        CHECK(sched_getaffinity(getppid(), sizeof cores, &cores));
        patience = threads < CPU_COUNT(&cores) ? 1 << 21 : 1 << 12;
    }
    int64_t due = ++meetings * threads;
    __atomic_add_fetch(&all_arrivals, 1, __ATOMIC_ACQ_REL);
    for (int64_t spins = 0; __atomic_load_n(&all_arrivals, __ATOMIC_ACQUIRE) < due; spins++)
        if (spins > patience)
            sched_yield();
}
