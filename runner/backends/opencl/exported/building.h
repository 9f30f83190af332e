/* Finds OpenCL's drivers, and builds OpenCL C. */

/* For a driver that is not registered with the loader. "" adds none. */
static inline void add_driver(const char *library) {
    const char *others = getenv("OCL_ICD_FILENAMES");
    char *all;
    if (*library && asprintf(&all, "%s%s%s", others ? others : "", others ? ":" : "", library) > 0)
        setenv("OCL_ICD_FILENAMES", all, 1);
}

static inline const char *platform_to_use(const char *measured_on) {
    return getenv("PLATFORM") ? getenv("PLATFORM") : measured_on;
}

static inline cl_program built(cl_program program, cl_device_id device, const char *options) {
    static char log[1 << 20];
    if (clBuildProgram(program, 1, &device, options, NULL, NULL) == CL_SUCCESS)
        return program;
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    fail("a kernel does not build:\n%s", log);
}

/* Atomics that the host sees need OpenCL C 2.0 or 3.0, which a compiler must be asked for. A
 * source that is not valid in those is built without them. */
enum language { USUAL_LANGUAGE, NEWEST_LANGUAGE };

static inline cl_program build_for(cl_context context, cl_device_id device, const char *file,
                                   const char *options, enum language language) {
    char version[256], *newest;
    const char *source = read_file(file, NULL);
    cl_int error;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version, version, NULL));
    char major = version[strlen("OpenCL ")];
    check(asprintf(&newest, "-cl-std=CL%c.0 -D LL_SYSTEM_ATOMICS %s", major, options) < 0,
          "asprintf");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check(error, "clCreateProgramWithSource");
    if (language == USUAL_LANGUAGE)
        return built(program, device, options);
    if (clBuildProgram(program, 1, &device, newest, NULL, NULL) == CL_SUCCESS)
        return program;
    return build_for(context, device, file, options, USUAL_LANGUAGE);
}
