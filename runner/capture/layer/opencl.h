/* The little of OpenCL's headers that the layer needs, so that it builds without them. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
    CL_SUCCESS = 0,
    CL_COMPLETE = 0,
    CL_INVALID_VALUE = -30,
    CL_DEVICE_TYPE_CPU = 2,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_NAME = 0x102B,
    CL_CONTEXT_REFERENCE_COUNT = 0x1080,
    CL_CONTEXT_DEVICES = 0x1081,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_QUEUE_PROPERTIES = 0x1093,
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1,
    CL_MEM_READ_ONLY = 1 << 2,
    CL_MEM_HOST_WRITE_ONLY = 1 << 7,
    CL_MEM_HOST_NO_ACCESS = 1 << 9,
    CL_MEM_SVM_FINE_GRAIN_BUFFER = 1 << 10,
    CL_MAP_READ = 1,
    CL_MEM_OBJECT_BUFFER = 0x10F0,
    CL_MEM_OBJECT_IMAGE2D = 0x10F1,
    CL_MEM_OBJECT_IMAGE3D = 0x10F2,
    CL_MEM_OBJECT_IMAGE1D = 0x10F4,
    CL_MEM_TYPE = 0x1100,
    CL_MEM_FLAGS = 0x1101,
    CL_MEM_SIZE = 0x1102,
    CL_MEM_CONTEXT = 0x1106,
    CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
    CL_MEM_OFFSET = 0x1108,
    CL_IMAGE_FORMAT = 0x1110,
    CL_IMAGE_ELEMENT_SIZE = 0x1111,
    CL_IMAGE_WIDTH = 0x1114,
    CL_SAMPLER_NORMALIZED_COORDS = 0x1152,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_KERNEL_FUNCTION_NAME = 0x1190,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
    CL_KERNEL_EXEC_INFO_SVM_PTRS = 0x11B6,
    CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL = 0x4203,
    CL_LAYER_API_VERSION = 0x4240,
    CL_LAYER_API_VERSION_100 = 100,
};

struct image_description {
    unsigned type;
    size_t sides[3], array_size, row_pitch, slice_pitch;
};

// clang-format off
#define EVENTS unsigned count, void *const *list, void **event
#define QUERY (void *handle, unsigned what, size_t room, void *value, size_t *size)
#define RECTANGLE const size_t *origin, const size_t *other_origin, const size_t *region, \
    size_t pitch, size_t slice_pitch, size_t other_pitch, size_t other_slice_pitch
#define IMAGE_PART const size_t *origin, const size_t *region, size_t pitch, size_t slice_pitch
#define NOTIFY void *notify, void *user_data

/* Each call's place in the dispatch table, its result and its parameters. */
#define CALLS(CALL) \
    CALL(3, int, clGetDeviceInfo, QUERY) \
    CALL(7, int, clReleaseContext, (void *context)) \
    CALL(8, int, clGetContextInfo, QUERY) \
    CALL(9, void *, clCreateCommandQueue, (void *context, void *device, uint64_t flags, int *status)) \
    CALL(10, int, clRetainCommandQueue, (void *queue)) \
    CALL(11, int, clReleaseCommandQueue, (void *queue)) \
    CALL(12, int, clGetCommandQueueInfo, QUERY) \
    CALL(14, void *, clCreateBuffer, (void *context, uint64_t flags, size_t bytes, void *host, int *status)) \
    CALL(15, void *, clCreateImage2D, (void *context, uint64_t flags, const void *format, size_t width, size_t height, size_t pitch, void *host, int *status)) \
    CALL(16, void *, clCreateImage3D, (void *context, uint64_t flags, const void *format, size_t width, size_t height, size_t depth, size_t pitch, size_t slice_pitch, void *host, int *status)) \
    CALL(17, int, clRetainMemObject, (void *memory)) \
    CALL(18, int, clReleaseMemObject, (void *memory)) \
    CALL(20, int, clGetMemObjectInfo, QUERY) \
    CALL(21, int, clGetImageInfo, QUERY) \
    CALL(22, void *, clCreateSampler, (void *context, unsigned normalized, unsigned address, unsigned filter, int *status)) \
    CALL(25, int, clGetSamplerInfo, QUERY) \
    CALL(26, void *, clCreateProgramWithSource, (void *context, unsigned count, const char **texts, const size_t *lengths, int *status)) \
    CALL(27, void *, clCreateProgramWithBinary, (void *context, unsigned count, void *const *devices, const size_t *lengths, const void **binaries, int *statuses, int *status)) \
    CALL(30, int, clBuildProgram, (void *program, unsigned count, void *const *devices, const char *options, NOTIFY)) \
    CALL(32, int, clGetProgramInfo, QUERY) \
    CALL(34, void *, clCreateKernel, (void *program, const char *name, int *status)) \
    CALL(35, int, clCreateKernelsInProgram, (void *program, unsigned room, void **kernels, unsigned *count)) \
    CALL(36, int, clRetainKernel, (void *kernel)) \
    CALL(37, int, clReleaseKernel, (void *kernel)) \
    CALL(38, int, clSetKernelArg, (void *kernel, unsigned index, size_t bytes, const void *value)) \
    CALL(39, int, clGetKernelInfo, QUERY) \
    CALL(41, int, clWaitForEvents, (unsigned count, void *const *list)) \
    CALL(42, int, clGetEventInfo, QUERY) \
    CALL(44, int, clReleaseEvent, (void *event)) \
    CALL(46, int, clFlush, (void *queue)) \
    CALL(47, int, clFinish, (void *queue)) \
    CALL(48, int, clEnqueueReadBuffer, (void *queue, void *memory, unsigned blocks, size_t offset, size_t bytes, void *host, EVENTS)) \
    CALL(49, int, clEnqueueWriteBuffer, (void *queue, void *memory, unsigned blocks, size_t offset, size_t bytes, void *host, EVENTS)) \
    CALL(50, int, clEnqueueCopyBuffer, (void *queue, void *memory, void *target, size_t offset, size_t target_offset, size_t bytes, EVENTS)) \
    CALL(51, int, clEnqueueReadImage, (void *queue, void *memory, unsigned blocks, IMAGE_PART, void *host, EVENTS)) \
    CALL(52, int, clEnqueueWriteImage, (void *queue, void *memory, unsigned blocks, IMAGE_PART, void *host, EVENTS)) \
    CALL(56, void *, clEnqueueMapBuffer, (void *queue, void *memory, unsigned blocks, uint64_t flags, size_t offset, size_t bytes, EVENTS, int *status)) \
    CALL(57, void *, clEnqueueMapImage, (void *queue, void *memory, unsigned blocks, uint64_t flags, const size_t *origin, const size_t *region, size_t *pitch, size_t *slice_pitch, EVENTS, int *status)) \
    CALL(58, int, clEnqueueUnmapMemObject, (void *queue, void *memory, void *host, EVENTS)) \
    CALL(59, int, clEnqueueNDRangeKernel, (void *queue, void *kernel, unsigned dimensions, const size_t *offset, const size_t *global, const size_t *local, EVENTS)) \
    CALL(60, int, clEnqueueTask, (void *queue, void *kernel, EVENTS)) \
    CALL(62, int, clEnqueueMarker, (void *queue, void **event)) \
    CALL(63, int, clEnqueueWaitForEvents, (void *queue, unsigned count, void *const *list)) \
    CALL(64, int, clEnqueueBarrier, (void *queue)) \
    CALL(81, int, clSetEventCallback, (void *event, int status, NOTIFY)) \
    CALL(82, void *, clCreateSubBuffer, (void *memory, uint64_t flags, unsigned type, const void *region, int *status)) \
    CALL(84, void *, clCreateUserEvent, (void *context, int *status)) \
    CALL(85, int, clSetUserEventStatus, (void *event, int status)) \
    CALL(86, int, clEnqueueReadBufferRect, (void *queue, void *memory, unsigned blocks, RECTANGLE, void *host, EVENTS)) \
    CALL(87, int, clEnqueueWriteBufferRect, (void *queue, void *memory, unsigned blocks, RECTANGLE, void *host, EVENTS)) \
    CALL(88, int, clEnqueueCopyBufferRect, (void *queue, void *memory, void *target, RECTANGLE, EVENTS)) \
    CALL(96, void *, clCreateImage, (void *context, uint64_t flags, const void *format, const struct image_description *description, void *host, int *status)) \
    CALL(97, void *, clCreateProgramWithBuiltInKernels, (void *context, unsigned count, void *const *devices, const char *names, int *status)) \
    CALL(98, int, clCompileProgram, (void *program, unsigned count, void *const *devices, const char *options, unsigned header_count, void *const *headers, const char **header_names, NOTIFY)) \
    CALL(99, void *, clLinkProgram, (void *context, unsigned count, void *const *devices, const char *options, unsigned input_count, void *const *inputs, NOTIFY, int *status)) \
    CALL(102, int, clEnqueueFillBuffer, (void *queue, void *memory, const void *pattern, size_t pattern_bytes, size_t offset, size_t bytes, EVENTS)) \
    CALL(105, int, clEnqueueMarkerWithWaitList, (void *queue, EVENTS)) \
    CALL(106, int, clEnqueueBarrierWithWaitList, (void *queue, EVENTS)) \
    CALL(107, void *, clGetExtensionFunctionAddressForPlatform, (void *platform, const char *name)) \
    CALL(126, void *, clSVMAlloc, (void *context, uint64_t flags, size_t bytes, unsigned alignment)) \
    CALL(127, void, clSVMFree, (void *context, void *pointer)) \
    CALL(128, int, clEnqueueSVMFree, (void *queue, unsigned pointer_count, void **pointers, NOTIFY, EVENTS)) \
    CALL(129, int, clEnqueueSVMMemcpy, (void *queue, unsigned blocks, void *to, const void *from, size_t bytes, EVENTS)) \
    CALL(130, int, clEnqueueSVMMemFill, (void *queue, void *pointer, const void *pattern, size_t pattern_bytes, size_t bytes, EVENTS)) \
    CALL(131, int, clEnqueueSVMMap, (void *queue, unsigned blocks, uint64_t flags, void *pointer, size_t bytes, EVENTS)) \
    CALL(132, int, clEnqueueSVMUnmap, (void *queue, void *pointer, EVENTS)) \
    CALL(133, void *, clCreateSamplerWithProperties, (void *context, const uint64_t *properties, int *status)) \
    CALL(134, int, clSetKernelArgSVMPointer, (void *kernel, unsigned index, const void *pointer)) \
    CALL(135, int, clSetKernelExecInfo, (void *kernel, unsigned what, size_t bytes, const void *value)) \
    CALL(137, void *, clCloneKernel, (void *kernel, int *status)) \
    CALL(138, void *, clCreateProgramWithIL, (void *context, const void *code, size_t bytes, int *status)) \
    CALL(145, int, clSetProgramSpecializationConstant, (void *program, unsigned id, size_t bytes, const void *value)) \
    CALL(146, void *, clCreateBufferWithProperties, (void *context, const uint64_t *properties, uint64_t flags, size_t bytes, void *host, int *status)) \
    CALL(147, void *, clCreateImageWithProperties, (void *context, const uint64_t *properties, uint64_t flags, const void *format, const struct image_description *description, void *host, int *status))

/* Commands that no step of a sequence can do. Each has its place in the table, and the place of the
 * length of its wait list among its parameters. */
#define OTHER_COMMANDS(OTHER) \
    OTHER(53, clEnqueueCopyImage, 6) \
    OTHER(54, clEnqueueCopyImageToBuffer, 6) \
    OTHER(55, clEnqueueCopyBufferToImage, 6) \
    OTHER(61, clEnqueueNativeKernel, 7) \
    OTHER(72, clEnqueueAcquireGLObjects, 3) \
    OTHER(73, clEnqueueReleaseGLObjects, 3) \
    OTHER(103, clEnqueueFillImage, 5) \
    OTHER(104, clEnqueueMigrateMemObjects, 4) \
    OTHER(120, clEnqueueAcquireEGLObjectsKHR, 3) \
    OTHER(121, clEnqueueReleaseEGLObjectsKHR, 3) \
    OTHER(139, clEnqueueSVMMigrateMem, 5)

/* Calls that a program asks a platform for by name. */
#define USM_ALLOCATION const uint64_t *properties, size_t bytes, unsigned alignment, int *status
#define EXTENSIONS(CALL) \
    CALL(void *, clHostMemAllocINTEL, (void *context, USM_ALLOCATION)) \
    CALL(void *, clDeviceMemAllocINTEL, (void *context, void *device, USM_ALLOCATION)) \
    CALL(void *, clSharedMemAllocINTEL, (void *context, void *device, USM_ALLOCATION)) \
    CALL(int, clMemFreeINTEL, (void *context, void *pointer)) \
    CALL(int, clMemBlockingFreeINTEL, (void *context, void *pointer)) \
    CALL(int, clSetKernelArgMemPointerINTEL, (void *kernel, unsigned index, const void *pointer)) \
    CALL(int, clEnqueueMemcpyINTEL, (void *queue, unsigned blocks, void *to, const void *from, size_t bytes, EVENTS)) \
    CALL(int, clEnqueueMemFillINTEL, (void *queue, void *pointer, const void *pattern, size_t pattern_bytes, size_t bytes, EVENTS)) \
    CALL(int, clEnqueueMemsetINTEL, (void *queue, void *pointer, int value, size_t bytes, EVENTS)) \
    CALL(int, clEnqueueCommandBufferKHR, (unsigned queue_count, void **queues, void *commands, EVENTS)) \
    CALL(void *, clCreateProgramWithILKHR, (void *context, const void *code, size_t bytes, int *status)) \
    CALL(void *, clCreateBufferNV, (void *context, uint64_t flags, uint64_t more_flags, size_t bytes, void *host, int *status)) \
    CALL(void *, clCreateBufferWithPropertiesINTEL, (void *context, const uint64_t *properties, uint64_t flags, size_t bytes, void *host, int *status))
// clang-format on

enum { TABLE_ENTRIES = 149 };

#define AS_TYPE(result, name, parameters) typedef result name##_type parameters;
#define AS_PLACED_TYPE(place, result, name, parameters)                                            \
    enum { name##_place = place };                                                                 \
    AS_TYPE(result, name, parameters)
CALLS(AS_PLACED_TYPE)
EXTENSIONS(AS_TYPE)

#define AS_EXTENSION_PLACE(result, name, parameters) name##_place,
enum extension { EXTENSIONS(AS_EXTENSION_PLACE) EXTENSION_COUNT };
