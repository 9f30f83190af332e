/* The loop's own account of backends/steps.h, which Python holds its declarations to. */

struct member {
    const char *name; /* STRUCTURE.FIELD, or STRUCTURE for the whole */
    size_t offset, size;
};

// clang-format off
#define WHOLE(name) {#name, 0, sizeof(struct name)},
#define FIELD(name, field) \
    {#name "." #field, offsetof(struct name, field), sizeof(((struct name *)0)->field)},

const struct member members[] = {
    WHOLE(memory) FIELD(memory, outgoing) FIELD(memory, incoming) FIELD(memory, view)
    FIELD(memory, handle) FIELD(memory, bytes) FIELD(memory, is_pointer) FIELD(memory, region)
    FIELD(memory, code) FIELD(memory, owner) FIELD(memory, source) FIELD(memory, flags)

    WHOLE(launch) FIELD(launch, kernel) FIELD(launch, dimensions) FIELD(launch, global_size)
    FIELD(launch, local_size) FIELD(launch, argument_count) FIELD(launch, arguments)
    FIELD(launch, argument_types) FIELD(launch, global_offset) FIELD(launch, local_bytes)
    FIELD(launch, starts_early)

    WHOLE(step) FIELD(step, op) FIELD(step, column) FIELD(step, event) FIELD(step, after_count)
    FIELD(step, after) FIELD(step, queue) FIELD(step, launch) FIELD(step, memory)
    FIELD(step, handle) FIELD(step, count) FIELD(step, blocking) FIELD(step, flags)
    FIELD(step, skip) FIELD(step, place) FIELD(step, index) FIELD(step, alive_index)
    FIELD(step, value) FIELD(step, nanoseconds) FIELD(step, limit_ns) FIELD(step, target)
    FIELD(step, host) FIELD(step, offset) FIELD(step, target_offset) FIELD(step, nbytes)
    FIELD(step, host_bytes) FIELD(step, number_type) FIELD(step, low) FIELD(step, high)
    FIELD(step, own_event) FIELD(step, versions) FIELD(step, comparisons) FIELD(step, rows)
    FIELD(step, pitch) FIELD(step, other_pitch) FIELD(step, task) FIELD(step, arithmetic)
    FIELD(step, to_host)

    WHOLE(instruction) FIELD(instruction, code) FIELD(instruction, number_type)
    FIELD(instruction, address) FIELD(instruction, length)

    WHOLE(statement) FIELD(statement, instructions) FIELD(statement, count)
    FIELD(statement, ending) FIELD(statement, length) FIELD(statement, result)

    WHOLE(comparison) FIELD(comparison, mask) FIELD(comparison, count) FIELD(comparison, size)
    FIELD(comparison, kind) FIELD(comparison, rtol) FIELD(comparison, atol)
    FIELD(comparison, period) FIELD(comparison, start)

    WHOLE(meeting) FIELD(meeting, lanes) FIELD(meeting, arrivals) FIELD(meeting, is_abandoned)
    FIELD(meeting, spins_before_yielding)

    WHOLE(lane) FIELD(lane, backend) FIELD(lane, calls) FIELD(lane, state) FIELD(lane, events)
    FIELD(lane, wait_list) FIELD(lane, meeting) FIELD(lane, meetings) FIELD(lane, relaunches)
    FIELD(lane, event_count) FIELD(lane, failed_step) FIELD(lane, token) FIELD(lane, token_step)
    FIELD(lane, reply) FIELD(lane, requests) FIELD(lane, kernel_end)

    WHOLE(backend) FIELD(backend, call_names) FIELD(backend, state_bytes) FIELD(backend, prepare)
    FIELD(backend, perform) FIELD(backend, failure)
    {NULL, 0, 0},
};

#define AS_TEXT(name, ...) #name,
const char *const op_names[] = {DRIVER_OPS(AS_TEXT) HOST_OPS(AS_TEXT) NULL};
const char *const code_names[] = {OTHER_CODES(AS_TEXT) OPERATIONS(AS_TEXT) NULL};
const char *const outcome_names[] = {
    [DONE] = "DONE", [CALL_FAILED] = "CALL_FAILED", [WRONG_REPLY] = "WRONG_REPLY",
    [NO_REPLY] = "NO_REPLY", [KERNEL_LEFT] = "KERNEL_LEFT", [ABANDONED] = "ABANDONED",
    [REPLY_DIFFERS] = "REPLY_DIFFERS", NULL,
};
// clang-format on
