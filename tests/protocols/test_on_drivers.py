"""Every protocol on the real drivers."""

import numpy as np
import pytest

from tests.support import NOT_IN_CUDA, assert_verified, measure, patched, table_of, write

BOTH = "engine=native,python"
NO_ACCESS = "(memory == 'device' and access == 'direct') or (backend == 'sycl' and access == 'map')"
NO_ACCESS += f" or {NOT_IN_CUDA}"


def test_launch(tmp_path, driver):
    words = (
        "sync=glob(*)",
        "sync.window=2",
        "batch=3",
        "queue=in_order,out_of_order",
        "queue.count=1,2",
    )
    summary = measure(tmp_path, *driver, BOTH, *words)
    beyond_dpctl = "backend == 'sycl' and sync == 'callback' and engine == 'python'"
    ok = assert_verified(summary, f"({beyond_dpctl}) or {NOT_IN_CUDA}")
    assert (ok.launches_per_wait == np.where(ok.sync == "flush", 6, 3)).all()
    samples = table_of(summary, "samples")
    assert (samples.submit_ns <= samples.total_ns).all()
    assert (samples[~samples.warmup].groupby("cell_id").size() == 5).all()


def test_few_samples_read_the_clock_before_a_blocking_transfer(tmp_path, intel):
    cases = "{protocol:pingpong},{protocol:pingpong,kernel:vector_add},{protocol:transfer}"
    words = f"sweep.cases=[{cases}]", "transfer.direction=to_host", "samples=320", "slice_ms=0"
    summary = measure(tmp_path, *intel, *words)
    assert ((summary.submit_us > 0) & (summary.submit_us < summary.p99_us)).tolist() == [True] * 3
    samples = table_of(summary, "samples").query("not warmup")
    assert samples.groupby("cell_id").submit_ns.count().tolist() == [10] * 3
    marked = samples.dropna(subset="submit_ns")
    assert ((marked.submit_ns > 0) & (marked.submit_ns <= marked.total_ns)).all()


def test_memory_kinds_and_kernels(tmp_path, driver):
    summary = measure(
        tmp_path, *driver, "memory=device,host,shared", "kernel=vector_add,busy,increment,empty"
    )
    assert set(summary.status) == {"ok"}
    assert summary[summary.kernel != "empty"].verified.all()
    assert summary[summary.kernel == "empty"].verified.isna().tolist() == [True]
    assert summary.allocation.nunique() == 3


def test_gated_and_recorded_launches(tmp_path, intel, pocl):
    summary = measure(
        tmp_path,
        "device=all",
        "dispatch=gated,recorded",
        "sync=glob(*)",
        "batch=3",
        "sync.window=2",
    )
    ok = assert_verified(summary[summary.device_type == "cpu"])
    assert len(ok) == 24
    assert (ok[ok.dispatch == "gated"].untimed_us > 0).all()


def test_pingpong(tmp_path, driver):
    cases = (
        "{memory:[device,host,shared]}",
        "{memory:host,sync:[event,poll]}",
        "{memory:shared,sync:[finish,event],queue:out_of_order}",
    )
    words = "access=glob(*)", f"sweep.cases=[{','.join(cases)}]"
    summary = measure(tmp_path, *driver, BOTH, "protocol=pingpong", *words, "samples=30")
    assert_verified(summary, NO_ACCESS)


def test_low_latency_strategies(tmp_path, driver):
    summary = measure(tmp_path, *driver, "experiment=lowest_latency", "idle_us=0")
    hinted = "(queue_priority.notna() and backend == 'opencl') or queue_throttle.notna()"
    hinted += f" or {NOT_IN_CUDA}"
    not_in_sycl = "access == 'map' or dispatch == 'gated'"
    ok = assert_verified(summary, f"{hinted} or (backend == 'sycl' and ({not_in_sycl}))")
    assert "spin" in set(ok.sync)
    assert (ok[ok.sync_sleep_us == 20].median_us >= 20).all()


def test_a_resident_kernel_leaves_a_quiet_host_and_comes_back(tmp_path, intel):
    summary = measure(
        tmp_path, *intel, "protocol=pingpong", "dispatch=resident", "idle_us=600000", "samples=2"
    )
    assert assert_verified(summary).relaunches[0] >= 1


def test_transfer(tmp_path, driver):
    words = (
        "transfer.bytes=4,70000",
        "transfer.direction=glob(*)",
        "memory=glob(*,exclude=[usm_*,accessor,pool])",
        "access=glob(*)",
    )
    summary = measure(tmp_path, *driver, BOTH, "protocol=transfer", *words)
    ok = assert_verified(summary, f"{NO_ACCESS} or (backend == 'sycl' and memory == 'host_ptr')")
    assert np.allclose(ok.bandwidth_gb_s, ok.transfer_bytes / ok.median_us / 1000)


def test_coherent_memory_is_usm_where_that_will_do(tmp_path, intel, pocl):
    words = "protocol=pingpong", "memory=coherent,usm_device,usm_shared", "access=glob(*)"
    summary = measure(tmp_path, "device=all", "device.match=OpenCL,pocl", *words, BOTH)
    summary = summary[summary.device_type == "cpu"]
    lacking = "platform_name.str.contains('Portable') or access == 'map'"
    out_of_reach = "memory == 'usm_device' and access == 'direct'"
    ok = assert_verified(summary, f"memory != 'coherent' and ({lacking} or ({out_of_reach}))")
    coherent = ok[ok.memory == "coherent"]
    expected = np.where(coherent.eval(lacking), "fine-grained SVM with atomics", "host USM")
    assert (coherent.allocation == expected).all()


def test_profiled_commands(tmp_path, driver):
    summary = measure(tmp_path, *driver, BOTH, "queue.profiling=true", "batch=3")
    assert assert_verified(summary).profiled_commands.tolist() == [15, 15]
    events = table_of(summary, "events")
    valid = events[events.valid]
    assert len(valid) > len(events) / 2
    assert (valid.execution_ns == valid.ended_ns - valid.started_ns).all()
    assert events.queued_ns.isna().all() == ("backend=opencl" not in driver)
    assert valid[valid.command < 2].wake_max_ns.isna().all()
    assert (valid.wake_min_ns.dropna() <= valid.wake_max_ns.dropna()).all()


def test_graph_keeps_named_and_implied_dependencies(tmp_path, driver):
    nodes = """\
        iterations: 3
        nodes:
          - {name: first, kernel: vector_add, bind: {out: sum}}
          - {name: second, kernel: vector_add, bind: {a: sum, out: more}}
          - {name: third, kernel: increment, after: [second]}
        """
    folder = write(tmp_path, {"graph/chain.yaml": nodes})
    words = "protocol=graph", "graph=chain", "queue=glob(*)", "queue.count=1,3"
    summary = measure(tmp_path, *driver, *words, "--config-dir", folder)
    assert_verified(summary, NOT_IN_CUDA)
    assert len(summary) == 4
    in_order = summary[(summary.queue == "in_order") & (summary.queue_count == 1)]
    assert in_order.concurrency.tolist() == pytest.approx([1], abs=0.01)
    events = table_of(summary, "events").query("valid")
    for _, sample in events.groupby(["cell_id", "sample"]):
        at = sample.set_index(["name", "iteration"])
        for earlier, later in (
            (("first", 0), ("second", 0)),
            (("second", 0), ("first", 1)),
            (("second", 1), ("third", 1)),
        ):
            assert at.ended_ns[earlier] <= at.started_ns[later]


def test_sequence(tmp_path, driver):
    steps = """\
        buffers: {spare: {type: int, length: 10, init: i}}
        steps:
          - {write: a, queue: upload, event: sent}
          - {write: spare, blocking: on}
          - mark: written
          - repeat: 2
            steps: [{launch: vector_add, after: sent}, flush]
          - idle: 300
          - mark: launched
          - {read: out, blocking: no}
          - wait
        """
    folder = write(tmp_path, {"sequence/own.yaml": steps})
    summary = measure(
        tmp_path, *driver, BOTH, "protocol=sequence", "sequence=own", "--config-dir", folder
    )
    assert assert_verified(summary).launches_per_wait.tolist() == [2, 2]
    samples = table_of(summary, "samples")
    assert (samples.mark_written_ns + 300_000 <= samples.mark_launched_ns).all()
    assert (samples.mark_launched_ns < samples.total_ns).all()


def test_coldstart(tmp_path, intel):
    summary = measure(tmp_path, *intel, "experiment=coldstart")
    assert assert_verified(summary).samples.tolist() == [1, 1]
    phases = summary[["driver_us", "context_us", "build_us", "objects_us", "first_launch_us"]]
    assert (phases > 0).all().all()
    assert np.allclose(phases.sum(axis=1), summary.median_us)


def test_ray_angles_in_every_variant(tmp_path, driver):
    words = (
        "kernel=glob(ray_angles*)",
        "kernel.defines.REAL=float,double",
        "kernel.items=64",
        "kernel.loops=500",
    )
    assert len(assert_verified(measure(tmp_path, *driver, *words))) == 6


def test_what_a_device_cannot_do_is_unsupported(tmp_path, pocl, sycl):
    summary = measure(tmp_path, "backend=sycl", "device.match=portable,nothing")
    assert summary.status.tolist() == ["unsupported"] * 2
    assert summary.median_us.isna().all()
    assert {"USM" in reason for reason in summary.reason} == {True, False}
    summary = measure(tmp_path, *pocl, "device.clock_mhz=null,300", "affinity=9999")
    assert [reason.split()[0] for reason in summary.reason] == ["CPU", "device.clock_mhz"]


def test_the_signal_of_a_spin_is_not_counted_as_a_launch(tmp_path, intel):
    summary = measure(tmp_path, *intel, "sync=spin", "queue.profiling=true")
    events = table_of(summary, "events").query("not warmup")
    assert set(events.kind) == {"launch", "signal"}
    launches = events[events.kind == "launch"]
    assert summary.execution_us[0] == pytest.approx(launches.execution_ns.median() / 1000)


def test_a_recordings_stamps_span_its_kernels_or_are_flagged(tmp_path, driver):
    words = "kernel=busy", "kernel.loops=200000", "dispatch=enqueue,recorded"
    summary = assert_verified(measure(tmp_path, *driver, *words, "queue.profiling=true"))
    launched, recorded = summary.itertuples()
    assert launched.invalid_stamps == 0
    if "backend=cuda" in driver:
        assert recorded.execution_us > launched.execution_us / 4
    else:  # these stamp only a marker
        assert recorded.invalid_stamps == recorded.profiled_commands > 0


def test_a_recording_whose_stamps_are_true_keeps_them(tmp_path, intel):
    """No CPU driver has one, so a launch stands in for it in the test of the driver."""
    fault = """
        from runner.measuring.worker import recordings
        recordings.Replay = lambda launches: launches[1]
        """
    words = "dispatch=recorded", "queue.profiling=true", patched(tmp_path, fault)
    assert assert_verified(measure(tmp_path, *intel, *words)).invalid_stamps[0] == 0
