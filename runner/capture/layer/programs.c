/* The hooks for programs, kernels and their arguments. */
#include "layer.h"

#include <limits.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 4096, MOST_DEVICES = 64 };

struct program {
    struct object object;
    struct recipe recipe;
};

static struct recipe recipe_of(void *handle) {
    LOCK();
    struct program *program = find(handle, PROGRAM);
    struct recipe recipe = program ? program->recipe : (struct recipe){0};
    UNLOCK();
    return recipe;
}

static void *with_recipe(void *handle, struct recipe recipe) {
    LOCK();
    struct program *program = handle ? adopt(handle, PROGRAM, sizeof *program) : NULL;
    if (program)
        program->recipe = recipe;
    UNLOCK();
    return handle;
}

static void *with_code(void *handle, enum form form, const void *code, size_t bytes) {
    int64_t began_ns = now_ns();
    with_recipe(handle,
                (struct recipe){form, handle && code ? store(code, bytes, NEEDED) : UNSAVED, 0});
    pause_since(began_ns);
    return handle;
}

static void *on_clCreateProgramWithSource(void *context, unsigned count, const char **texts,
                                          const size_t *lengths, int *status) {
    void *handle = NEXT(clCreateProgramWithSource)(context, count, texts, lengths, status);
    struct text source = {0};
    for (unsigned i = 0; handle && i < count; i++)
        add_bytes(&source, texts[i],
                  lengths && lengths[i] ? strnlen(texts[i], lengths[i]) : strlen(texts[i]));
    with_code(handle, SOURCE, source.bytes, source.used);
    free(source.bytes);
    return handle;
}

static void *on_clCreateProgramWithBinary(void *context, unsigned count, void *const *devices,
                                          const size_t *lengths, const void **binaries,
                                          int *statuses, int *status) {
    void *handle = NEXT(clCreateProgramWithBinary)(context, count, devices, lengths, binaries,
                                                   statuses, status);
    return handle ? with_code(handle, BINARY, binaries[0], lengths[0]) : NULL;
}

static void *on_clCreateProgramWithIL(void *context, const void *code, size_t bytes, int *status) {
    return with_code(NEXT(clCreateProgramWithIL)(context, code, bytes, status), SPIRV, code, bytes);
}

static void *on_clCreateProgramWithILKHR(void *context, const void *code, size_t bytes,
                                         int *status) {
    return with_code(EXTENSION(clCreateProgramWithILKHR, context)(context, code, bytes, status),
                     SPIRV, code, bytes);
}

static void *on_clCreateProgramWithBuiltInKernels(void *context, unsigned count,
                                                  void *const *devices, const char *names,
                                                  int *status) {
    return with_recipe(
        NEXT(clCreateProgramWithBuiltInKernels)(context, count, devices, names, status),
        (struct recipe){0});
}

/* Only its binary has the constants. */
static int on_clSetProgramSpecializationConstant(void *program, unsigned id, size_t bytes,
                                                 const void *value) {
    with_recipe(program, (struct recipe){0});
    return NEXT(clSetProgramSpecializationConstant)(program, id, bytes, value);
}

/* A build is texts that each end with a null: the working folder, the options, and each header's
 * name and hash. builds.py fetches the headers from the disk, and then forgets those paths. */
static void note_build(void *program, const char *options, unsigned count, void *const *headers,
                       const char **names) {
    char folder[PATH_MAX];
    struct text build = {0};
    if (!getcwd(folder, sizeof folder))
        folder[0] = 0;
    add_bytes(&build, folder, strlen(folder) + 1);
    add_bytes(&build, options ? options : "", (options ? strlen(options) : 0) + 1);
    for (unsigned i = 0; headers && names && i < count; i++) {
        add_bytes(&build, names[i], strlen(names[i]) + 1);
        add(&build, "%llu%c", (unsigned long long)recipe_of(headers[i]).code, 0);
    }
    struct recipe recipe = recipe_of(program);
    recipe.build = build.bytes ? store(build.bytes, build.used, NEEDED) : UNSAVED;
    free(build.bytes);
    with_recipe(program, recipe);
    struct text note = {0};
    add(&note, "{\"is\":\"build\",\"recipe\":[%d,%llu,%llu]", recipe.form,
        (unsigned long long)recipe.code, (unsigned long long)recipe.build);
    LOCK();
    write_note(&note);
    UNLOCK();
}

/* A build's time is no part of any loop's, so one inside a loop is remarked on. */
static int on_clBuildProgram(void *program, unsigned count, void *const *devices,
                             const char *options, NOTIFY) {
    int64_t began_ns = now_ns();
    remark("clBuildProgram");
    note_build(program, options, 0, NULL, NULL);
    int status = NEXT(clBuildProgram)(program, count, devices, options, notify, user_data);
    pause_since(began_ns);
    return status;
}

static int on_clCompileProgram(void *program, unsigned count, void *const *devices,
                               const char *options, unsigned header_count, void *const *headers,
                               const char **header_names, NOTIFY) {
    int64_t began_ns = now_ns();
    note_build(program, options, header_count, headers, header_names);
    int status = NEXT(clCompileProgram)(program, count, devices, options, header_count, headers,
                                        header_names, notify, user_data);
    pause_since(began_ns);
    return status;
}

/* A kernel's file is one unit. So what is linked from several is known only by its binary. */
static void *on_clLinkProgram(void *context, unsigned count, void *const *devices,
                              const char *options, unsigned input_count, void *const *inputs,
                              NOTIFY, int *status) {
    int64_t began_ns = now_ns();
    void *handle = NEXT(clLinkProgram)(context, count, devices, options, input_count, inputs,
                                       notify, user_data, status);
    with_recipe(handle, handle && input_count == 1 ? recipe_of(inputs[0]) : (struct recipe){0});
    pause_since(began_ns);
    return handle;
}

/* Returns the number of its devices. */
static unsigned binary_sizes(void *program, size_t *sizes) {
    size_t bytes = 0;
    int status = NEXT(clGetProgramInfo)(program, CL_PROGRAM_BINARY_SIZES,
                                        MOST_DEVICES * sizeof *sizes, sizes, &bytes);
    return status ? 0 : bytes / sizeof *sizes;
}

/* Some programs build once, and from then on load the binary. */
static int on_clGetProgramInfo(void *program, unsigned what, size_t room, void *value,
                               size_t *size) {
    int status = NEXT(clGetProgramInfo)(program, what, room, value, size);
    if (status || what != CL_PROGRAM_BINARIES || !value)
        return status;
    size_t sizes[MOST_DEVICES];
    struct recipe recipe = recipe_of(program);
    void **binaries = value;
    for (unsigned i = 0, count = binary_sizes(program, sizes); i < count; i++) {
        if (!binaries[i] || !sizes[i] || (recipe.form != SOURCE && recipe.form != SPIRV))
            continue;
        struct text note = {0};
        add(&note, "{\"is\":\"origin\",\"binary\":%llu,\"recipe\":[%d,%llu,%llu]",
            (unsigned long long)hash_of(binaries[i], sizes[i]), recipe.form,
            (unsigned long long)recipe.code, (unsigned long long)recipe.build);
        LOCK();
        write_note(&note);
        UNLOCK();
    }
    return status;
}

static void fetch_binary(void *program) {
    size_t sizes[MOST_DEVICES];
    void *binaries[MOST_DEVICES] = {0};
    int64_t began_ns = now_ns();
    unsigned count = binary_sizes(program, sizes), first = 0;
    for (unsigned i = 0; i < count; i++)
        binaries[i] = malloc(sizes[i] + 1);
    while (first < count && !sizes[first])
        first++;
    bool has_one =
        first < count && !NEXT(clGetProgramInfo)(program, CL_PROGRAM_BINARIES,
                                                 count * sizeof *binaries, binaries, NULL);
    pause_since(began_ns);
    with_code(program, BINARY, has_one ? binaries[first] : NULL, has_one ? sizes[first] : 0);
    for (unsigned i = 0; i < count; i++)
        free(binaries[i]);
}

static struct kernel *enter_kernel(void *handle, struct recipe recipe, const char *entry) {
    char *copy = strdup(entry);
    struct kernel *kernel = copy ? adopt(handle, KERNEL, sizeof *kernel) : NULL;
    if (kernel) {
        kernel->recipe = recipe, kernel->entry = copy;
        kernel->identity = mixed(mixed(hash_of(entry, strlen(entry)), recipe.code), recipe.build);
    }
    return kernel;
}

static void *kernel_created(void *handle, void *program, const char *entry) {
    if (!handle)
        return NULL;
    if (recipe_of(program).form == UNKNOWN)
        fetch_binary(program);
    struct recipe recipe = recipe_of(program);
    LOCK();
    enter_kernel(handle, recipe, entry);
    UNLOCK();
    return handle;
}

static void *on_clCreateKernel(void *program, const char *name, int *status) {
    return kernel_created(NEXT(clCreateKernel)(program, name, status), program, name);
}

static int on_clCreateKernelsInProgram(void *program, unsigned room, void **kernels,
                                       unsigned *count) {
    unsigned made = 0;
    int status =
        NEXT(clCreateKernelsInProgram)(program, room, kernels, count = count ? count : &made);
    for (unsigned i = 0; !status && kernels && i < *count; i++) {
        char name[4096] = "";
        NEXT(clGetKernelInfo)(kernels[i], CL_KERNEL_FUNCTION_NAME, sizeof name - 1, name, NULL);
        kernel_created(kernels[i], program, name);
    }
    return status;
}

static bool has_place(struct kernel *kernel, unsigned index) {
    if (index < kernel->count)
        return true;
    struct argument *more =
        index < MOST_ARGUMENTS ? realloc(kernel->arguments, (index + 1) * sizeof *more) : NULL;
    if (more) {
        memset(more + kernel->count, 0, (index + 1 - kernel->count) * sizeof *more);
        kernel->arguments = more, kernel->count = index + 1;
    }
    return more;
}

static void set(struct kernel *kernel, unsigned index, struct argument given) {
    if (!kernel || !has_place(kernel, index))
        return;
    struct argument *own = &kernel->arguments[index];
    if (given.value && own->room < given.bytes) {
        free(own->value);
        own->value = malloc(given.bytes), own->room = own->value ? given.bytes : 0;
    }
    own->bytes = given.bytes, own->passing = given.value && own->value ? given.passing : LOCAL;
    if (own->passing != LOCAL)
        memcpy(own->value, given.value, given.bytes);
}

static int argument_set(int status, void *kernel, unsigned index, struct argument given) {
    LOCK();
    if (!status)
        set(find(kernel, KERNEL), index, given);
    UNLOCK();
    return status;
}

static int on_clSetKernelArg(void *kernel, unsigned index, size_t bytes, const void *value) {
    struct argument given = {.bytes = bytes, .passing = VALUE, .value = (void *)value};
    return argument_set(NEXT(clSetKernelArg)(kernel, index, bytes, value), kernel, index, given);
}

static int on_clSetKernelArgSVMPointer(void *kernel, unsigned index, const void *pointer) {
    struct argument given = {.bytes = sizeof pointer, .passing = POINTER, .value = &pointer};
    return argument_set(NEXT(clSetKernelArgSVMPointer)(kernel, index, pointer), kernel, index,
                        given);
}

static int on_clSetKernelArgMemPointerINTEL(void *kernel, unsigned index, const void *pointer) {
    struct argument given = {.bytes = sizeof pointer, .passing = POINTER, .value = &pointer};
    int status = EXTENSION(clSetKernelArgMemPointerINTEL, kernel)(kernel, index, pointer);
    return argument_set(status, kernel, index, given);
}

static int on_clSetKernelExecInfo(void *handle, unsigned what, size_t bytes, const void *value) {
    LOCK();
    struct kernel *kernel = find(handle, KERNEL);
    if (kernel &&
        (what == CL_KERNEL_EXEC_INFO_SVM_PTRS || what == CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL))
        kernel->follows_pointers = bytes > 0;
    UNLOCK();
    return NEXT(clSetKernelExecInfo)(handle, what, bytes, value);
}

static void *on_clCloneKernel(void *handle, int *status) {
    void *clone = NEXT(clCloneKernel)(handle, status);
    LOCK();
    struct kernel *kernel = clone ? find(handle, KERNEL) : NULL;
    struct kernel *copy = kernel ? enter_kernel(clone, kernel->recipe, kernel->entry) : NULL;
    for (unsigned i = 0; copy && i < kernel->count; i++) {
        struct argument given = kernel->arguments[i];
        given.value = given.passing == LOCAL ? NULL : given.value;
        set(copy, i, given);
    }
    UNLOCK();
    return clone;
}

static int on_clRetainKernel(void *handle) {
    LOCK();
    struct kernel *kernel = find(handle, KERNEL);
    if (kernel)
        kernel->object.references++;
    UNLOCK();
    return NEXT(clRetainKernel)(handle);
}

static int on_clReleaseKernel(void *handle) {
    LOCK();
    struct kernel *kernel = find(handle, KERNEL);
    if (kernel && !--kernel->object.references) {
        disown(&kernel->object);
        for (unsigned i = 0; i < kernel->count; i++)
            free(kernel->arguments[i].value);
        free(kernel->arguments), free(kernel->entry), free(kernel);
    }
    UNLOCK();
    return NEXT(clReleaseKernel)(handle);
}

void hook_programs(struct hooks hooks) {
    HOOK(clCreateProgramWithSource), HOOK(clCreateProgramWithBinary), HOOK(clCreateProgramWithIL);
    HOOK(clCreateProgramWithBuiltInKernels), HOOK(clSetProgramSpecializationConstant);
    HOOK(clBuildProgram), HOOK(clCompileProgram), HOOK(clLinkProgram), HOOK(clGetProgramInfo);
    HOOK(clCreateKernel), HOOK(clCreateKernelsInProgram), HOOK(clCloneKernel);
    HOOK(clSetKernelArg), HOOK(clSetKernelArgSVMPointer), HOOK(clSetKernelExecInfo);
    HOOK(clRetainKernel), HOOK(clReleaseKernel);
    HOOK_EXTENSION(clCreateProgramWithILKHR), HOOK_EXTENSION(clSetKernelArgMemPointerINTEL);
}
