"""Every result column, with its type and meaning. Schemas and docs/columns.md come from this.

To add one, declare it here, give it a value and run `make generated`. Folders that lack it read it
as null.
"""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

FORMAT_VERSION = 1
TEXT, INT, REAL, FLAG, STAMP = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.uint64()
MOMENT = pa.timestamp("ms", "UTC")


def column(name: str, kind: pa.DataType, description: str, role: str = "result") -> pa.Field:
    return pa.field(name, kind, metadata={"description": description, "role": role})


def schema_of(*fields: pa.Field) -> pa.Schema:
    return pa.schema(fields, metadata={"format_version": str(FORMAT_VERSION)})


def check_names(names: Iterable[str], schema: pa.Schema) -> None:
    """Arrow would pass over a misspelt name, and leave the column that was meant null."""
    if unknown := set(names).difference(schema.names):
        raise LookupError(f"there is no column {', '.join(sorted(unknown))}")


def table_of(rows: Sequence[Mapping[str, object]], schema: pa.Schema) -> pa.Table:
    check_names(set().union(*rows), schema)
    return pa.Table.from_pylist(rows, schema)


KEYS = (
    column("run_id", TEXT, "The run"),
    column("cell_id", TEXT, "Hash of `settings`"),
    column("host", TEXT, "The machine; in a summary of shared-out rounds, several joined by `+`"),
    column("device_id", TEXT, "UUID or PCI address, else platform and index"),
    column("placement", TEXT, "Equal for rows that may be pooled; with `cell_id`, one summary row"),
)
DEVICE = (
    column("platform_name", TEXT, "The driver's platform"),
    column("device_name", TEXT, "The device's name"),
    column("driver_version", TEXT, "The driver's version"),
    column("device_type", TEXT, "`gpu`, `cpu` or `other`"),
    column("device_slot", TEXT, "Platform and index: the same on like hosts"),
    column("compute_units", INT, "As the driver counts them"),
    column("max_work_group_size", INT, "Work-items that one compute unit takes in a group"),
)
STATUS = (
    column("status", TEXT, "`ok`, `unsupported`, `wrong_result`, `error`, `crashed` or `timeout`"),
    column("reason", TEXT, "Why it is not `ok`, or what is missing"),
    column("verified", FLAG, "Whether the output was right; null if there is none to check"),
    column("unchecked", TEXT, "Buffers in which a kernel's mistake would not have shown"),
    column("why_unchecked", TEXT, "A line for each of those, with the kernel and a remedy"),
    column("replies_differ", FLAG, "Requests: whether a stale reply would have been caught"),
    column("why_replies_alike", TEXT, "If not, why not, and a remedy"),
    column("foreknowledge", TEXT, "What a strategy was told ahead, and your program may not know"),
    column("allocation", TEXT, "What the memory kinds became on this driver"),
    column("cache_bytes", INT, "`cache=cold`: the size of the cache that was evicted"),
    column("build_options", TEXT, "What the compiler was told about arithmetic and optimisation"),
    column("can_overlap", FLAG, "`graph`: whether its dependencies let two kernels run at once"),
)
ROUND = column("round", INT, "The round, from 0")
SAMPLE = column("sample", INT, "Position within the round, from 0, warm-up included")
WARMUP = column("warmup", FLAG, "Left out of every figure but `first_us`")
LAUNCHES = column("launches", INT, "Launches in a sample")

# A round has the median over its samples, and the summary the median over the rounds.
FIGURES = (
    column("sample_median_us", REAL, "A whole sample"),
    column("submit_us", REAL, "Its part until the last non-blocking call returned"),
    column(
        "untimed_us", REAL, "Outside the sample: resetting, `before`, evicting, arming, draining"
    ),
    column("first_us", REAL, "The round's first sample, which may include compiling"),
    column("compile_us", REAL, "The builds before it; 0 if the worker already had the programs"),
    column("fresh_us", REAL, "Where kernels change their inputs: one pass on the initial data"),
    column("used_us", REAL, "The same pass on the data that the samples left"),
    column("unended_percent", REAL, "The samples in which a loop's `until` was never met"),
    column("cpu_us", REAL, "The process's CPU time for each sample, with untimed parts and pauses"),
    column(
        "cpu_percent", REAL, "That over wall time; 100 is one core; includes a CPU device's work"
    ),
    column("thread_cpu_percent", REAL, "The same for the timing thread alone"),
    column("slices", REAL, "The turns in which the samples were taken; null if measured apart"),
    column("floor_ns", REAL, "What a sample with no work in it measures; never subtracted"),
    column(
        "concurrency", REAL, "`graph`: summed kernel time over the time in which any kernel ran"
    ),
    column("device_idle_percent", REAL, "Profiled: the share of a sample with no command running"),
    column(
        "copy_overlap_percent",
        REAL,
        "Profiled: the time in which both a copy and a kernel ran, over the shorter of their times",
    ),
    column(
        "two_copies_percent",
        REAL,
        "Profiled: the time in which copies ran on two queues at once, over the shorter one's time",
    ),
    column("enqueue_trend", REAL, "Profiled: the last quarter's launch calls over the first's"),
    column("enqueue_us", REAL, "Profiled launches: the enqueue call"),
    column("queued_to_submitted_us", REAL, "Profiled launches: waiting on the host"),
    column("submitted_to_started_us", REAL, "Profiled launches: waiting for the device"),
    column("queued_to_started_us", REAL, "Profiled launches: both of those"),
    column("execution_us", REAL, "Profiled launches: running"),
    column("wake_min_us", REAL, "From the last command's end until the host knew: lower bound"),
    column("wake_max_us", REAL, "The same: upper bound"),
    column("clock_before_mhz", REAL, "The device's clock just before the samples"),
    column("clock_mhz", REAL, "The device's clock just after them"),
    column("power_w", REAL, "The device's power draw just after them"),
    column("rc6_percent", REAL, "Share of their time that an Intel GPU slept"),
)
# The summary has their sums.
COUNTS = (
    column("samples", INT, "Samples, without warm-up"),
    column("profiled_commands", INT, "Commands with timestamps, without warm-up"),
    column("invalid_stamps", INT, "Those whose stamps are zero, reversed or impossible"),
    column("relaunches", INT, "Times that a resident kernel had left and was started again"),
)
POWER_STATE = column("power_state", TEXT, "As the driver names it; in the summary, each one seen")

ROUNDS = (
    *KEYS,
    *DEVICE,
    ROUND,
    column("task", INT, "Position in `plan.json`"),
    column("finished_unix_s", REAL, "When it ended, on the host's clock"),
    *STATUS,
    LAUNCHES,
    *FIGURES,
    *COUNTS,
    POWER_STATE,
    column("fingerprints", TEXT, "In one round: sums over the outputs that no `expect` gives"),
    column("footprint", TEXT, "In one round of a loop: checksums of its inputs and its results"),
    column("setup_ns", INT, "Creating queues, buffers and kernels"),
    column("sampling_ns", INT, "Warm-up and samples"),
    column("elapsed_ns", INT, "Those two, waiting for idle threads, the checks and the reply"),
)
SAMPLES = (
    *KEYS,
    ROUND,
    SAMPLE,
    WARMUP,
    LAUNCHES,
    column(
        "submit_ns",
        INT,
        "Until the last non-blocking call returned; sparse before a blocking read",
    ),
    column("total_ns", INT, "Until the host knew that the work was complete"),
    column("untimed_ns", INT, "The sample's own work outside that, without `idle_us`"),
)
EVENTS = (
    *KEYS,
    ROUND,
    SAMPLE,
    WARMUP,
    column("command", INT, "Position within the sample, from 0"),
    column("kind", TEXT, "Such as `launch`, `read` or `fill`; `replay`; or spin's `signal`"),
    column("name", TEXT, "The kernel, graph node or buffer"),
    column("queue_index", INT, "Its queue, from 0"),
    column("iteration", INT, "`graph`: the iteration, from 0"),
    column("step", TEXT, "`sequence`: the position of its step, such as `2.1`"),
    column("queued_ns", STAMP, "Raw, on the device's clock; SYCL and CUDA have none"),
    column("submitted_ns", STAMP, "Raw, on the device's clock; CUDA has none"),
    column("started_ns", STAMP, "Raw, on the device's clock"),
    column("ended_ns", STAMP, "Raw, on the device's clock"),
    column("valid", FLAG, "Whether the stamps can be true; if not, their intervals are null"),
    column("problem", TEXT, "`zero`, `reversed` or `impossible`"),
    column("call_ns", INT, "The enqueue call began; host clock, from the sample's start"),
    column("return_ns", INT, "It returned; the same clock"),
    column("known_ns", INT, "The host knew that the sample was complete; the same clock"),
    column("enqueue_ns", INT, "The enqueue call's length"),
    column("queued_to_submitted_ns", INT, "Waiting on the host"),
    column("submitted_to_started_ns", INT, "Waiting for the device"),
    column("queued_to_started_ns", INT, "Both of those"),
    column("execution_ns", INT, "Running"),
    column("wake_min_ns", INT, "Last command only: from its end to `known_ns`, at least"),
    column("wake_max_ns", INT, "The same, at most"),
)
# Readers derive these for the folders of releases that did not write them.
OF_THE_RUN = (
    column("started", MOMENT, "When the run was started"),
    column("git_commit", TEXT, "The commit of the config folder, or else of the working folder"),
    column("tags", TEXT, "The key `tags`, with commas between its words"),
    column("series_id", TEXT, "Equal for a cell in every run, also across edits to its files"),
)
SUMMARY = (
    *KEYS,
    *DEVICE,
    *STATUS,
    column(
        "median_us", REAL, "Median of the rounds' medians: per launch for `launch`, else per sample"
    ),
    column("ci_low_us", REAL, "The low end of its 95% interval; null with fewer than 6 rounds"),
    column("ci_high_us", REAL, "The high end of that interval"),
    column("launches_per_wait", INT, "Launches in a sample; the usual number if that varies"),
    column("p99_us", REAL, "The 99th percentile of whole samples, of all rounds together"),
    column("p999_us", REAL, "The 99.9th percentile of those"),
    column("max_us", REAL, "The longest of those"),
    column("bandwidth_gb_s", REAL, "`transfer`: bytes over the median, in 10⁹ bytes a second"),
    column("limit_median_us", REAL, "The key `limit.median_us`"),
    column("limit_p99_us", REAL, "The key `limit.p99_us`"),
    column("over_limit", FLAG, "Whether a figure is above its limit; null if it has none"),
    column("approved_run", TEXT, "The approved run that it is held to, with its device"),
    column("pairing", TEXT, "`compare --rerun`: equal for an old cell and its new one"),
    column("rounds", INT, "Rounds measured"),
    column("rounds_missing", INT, "Rounds that `resume` would measure"),
    *FIGURES,
    *COUNTS,
    POWER_STATE,
    *OF_THE_RUN,
    column("settings", TEXT, "The settings that apply to the cell, as canonical JSON"),
)
PROVENANCE = (
    KEYS[0],
    column("host", TEXT, "The machine; null for what concerns the whole run"),
    column("key", TEXT, "Such as `cpu`, `versions.pyopencl` or `git.commit`"),
    column("value", TEXT, "Its value"),
)
