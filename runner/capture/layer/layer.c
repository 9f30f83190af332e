/* The layer's entry points, and the calls that a program asks a platform for by name. */
#include "layer.h"

#define EXPORTED __attribute__((visibility("default")))
enum { MOST_PLATFORMS = 16 };

void *next[TABLE_ENTRIES];
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *own_calls[TABLE_ENTRIES], *own_extensions[EXTENSION_COUNT];

#define AS_NAME(result, name, parameters) #name,
static const char *const extension_names[] = {EXTENSIONS(AS_NAME)};

/* Each object of a driver begins with that driver's dispatch table, which tells platforms apart. */
static struct platform { void *table, *extensions[EXTENSION_COUNT]; } platforms[MOST_PLATFORMS];
static int platform_count;

void *extension_for(const void *object, enum extension which) {
    void *any = NULL;
    for (int i = __atomic_load_n(&platform_count, __ATOMIC_ACQUIRE) - 1; i >= 0; i--) {
        void *call = platforms[i].extensions[which];
        if (call && object && platforms[i].table == *(void *const *)object)
            return call;
        any = call ? call : any;
    }
    return any;
}

/* With all its extensions, since the layer needs some that the program never asks for. */
static bool enter_platform(void *handle) {
    struct platform platform = {.table = *(void **)handle};
    for (int which = 0; which < EXTENSION_COUNT; which++)
        platform.extensions[which] =
            NEXT(clGetExtensionFunctionAddressForPlatform)(handle, extension_names[which]);
    LOCK();
    int place = 0;
    while (place < platform_count && platforms[place].table != platform.table)
        place++;
    if (place == platform_count && place < MOST_PLATFORMS) {
        platforms[place] = platform;
        __atomic_store_n(&platform_count, place + 1, __ATOMIC_RELEASE);
    }
    UNLOCK();
    return place < MOST_PLATFORMS;
}

static void *on_clGetExtensionFunctionAddressForPlatform(void *platform, const char *name) {
    void *call = NEXT(clGetExtensionFunctionAddressForPlatform)(platform, name);
    if (!call || !platform)
        return call;
    for (int which = 0; which < EXTENSION_COUNT; which++)
        if (!strcmp(name, extension_names[which]))
            return enter_platform(platform) ? own_extensions[which] : call;
    if (!strncmp(name, "clEnqueue", strlen("clEnqueue"))) {
        struct text note = {0};
        add(&note, "{\"is\":\"unwatched\"");
        add_hex(&note, "name", name, strlen(name));
        LOCK();
        write_note(&note);
        UNLOCK();
    }
    return call;
}

static void before_fork(void) { LOCK(); }

static void in_the_parent(void) { UNLOCK(); }

static void in_the_child(void) {
    start_anew();
    forget_moments();
    UNLOCK();
}

EXPORTED int clGetLayerInfo(unsigned what, size_t room, void *value, size_t *size) {
    unsigned version = CL_LAYER_API_VERSION_100;
    if (what != CL_LAYER_API_VERSION || (value && room < sizeof version))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, &version, sizeof version);
    if (size)
        *size = sizeof version;
    return CL_SUCCESS;
}

/* A process with two loaders asks twice. Only the first gets the hooks, which lead back to it. */
EXPORTED int clInitLayer(unsigned entries, void *const *beneath, unsigned *own_entries,
                         void *const **own) {
    static bool is_taken;
    const char *folder = getenv("LAUNCHLAB_CAPTURE");
    *own_entries = entries, *own = beneath;
    if (!folder || __atomic_exchange_n(&is_taken, true, __ATOMIC_ACQ_REL) || !open_folder(folder))
        return CL_SUCCESS;
    *own_entries = entries < TABLE_ENTRIES ? entries : TABLE_ENTRIES, *own = own_calls;
    memcpy(next, beneath, *own_entries * sizeof *next);
    struct hooks hooks = {own_calls, own_extensions};
    HOOK(clGetExtensionFunctionAddressForPlatform);
    hook_programs(hooks), hook_memories(hooks), hook_commands(hooks), hook_transfers(hooks);
    for (int place = 0; place < TABLE_ENTRIES; place++)
        own_calls[place] = own_calls[place] && next[place] ? own_calls[place] : next[place];
    atexit(stop_saving);
    pthread_atfork(before_fork, in_the_parent, in_the_child);
    return CL_SUCCESS;
}

/* Newer loaders pass over a layer that lacks these two. */
EXPORTED int clInitLayerWithProperties(unsigned entries, void *const *beneath,
                                       unsigned *own_entries, void *const **own,
                                       const void *properties) {
    (void)properties;
    return clInitLayer(entries, beneath, own_entries, own);
}

EXPORTED int clDeinitLayer(void) { return CL_SUCCESS; }
