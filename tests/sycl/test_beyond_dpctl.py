"""Accessors, graphs, host tasks and commands without events, and what reaches the driver."""

import os
import random
import re

import pytest

from tests.sequences.test_loops import ADD, ARGS, random_program
from tests.support import (
    ROOT,
    assert_verified,
    cli,
    measure,
    own_kernel,
    planted,
    scripts,
    table_of,
    write,
)

WAYS = "memory=device,accessor", "queue.events=true,false"


def calls_to_the_driver(tmp_path, *words):
    """Each call that the runtime made for one cell, as its own tracing layer writes it."""
    log = tmp_path / f"trace{len(list(tmp_path.glob('trace*')))}"
    tracing = f"'level:info;output:file,{log}'"
    switches = "+env.UR_ENABLE_LAYERS=UR_LAYER_TRACING", f"+env.UR_LOG_TRACING={tracing}"
    assert_verified(measure(tmp_path, *words, *switches))
    return re.findall(r"<--- (ur\w+)\((.*)", log.read_text())


def test_launches(tmp_path, sycl):
    words = "sync=glob(*)", "sync.window=2", "batch=3", "dispatch=enqueue,recorded", "threads=1,2"
    ok = assert_verified(measure(tmp_path, *sycl, *WAYS, *words))
    assert len(ok) == 96
    assert set(ok[ok.sync != "spin"].allocation) == {"device USM", "SYCL buffer"}


def test_round_trips_and_transfers(tmp_path, sycl):
    words = "protocol=pingpong,transfer", "transfer.direction=glob(*)", "access=glob(*)"
    summary = measure(tmp_path, *sycl, *WAYS, *words, "queue=glob(*)", "sync=finish,event")
    cannot_map = "access == 'map' and (memory == 'device' or sync == 'event')"
    assert_verified(summary, f"access == 'direct' or ({cannot_map})")


def test_a_host_accessor_is_no_command_and_no_part_of_a_graph(tmp_path, sycl):
    words = "protocol=pingpong", "memory=accessor", "access=map", "queue.profiling=true"
    summary = measure(tmp_path, *sycl, *words, "dispatch=enqueue,recorded")
    events = table_of(assert_verified(summary, "dispatch == 'recorded'"), "events")
    assert set(events.kind) == {"launch"}
    assert events.valid.all()


def test_random_programs(tmp_path, sycl):
    generator = random.Random(3)
    programs = {f"p{number}": random_program(generator) for number in range(8)}
    words = *sycl, *own_kernel(tmp_path, ADD, ARGS, **programs)
    assert len(assert_verified(measure(tmp_path, *words, *WAYS))) == 32
    # No step of these names another, so here the accessors alone order them.
    assert_verified(measure(tmp_path, *words, "memory=accessor", "queue=out_of_order"))


def test_windows_and_a_wide_fill(tmp_path, sycl):
    words = "--config-dir", ROOT / "examples", "experiment=layers", "memory=accessor"
    assert_verified(measure(tmp_path, *sycl, *words))
    steps = """
        buffers: {wide: {type: long16, length: 3, expect: "where(i == 0, 0, 5)"}}
        steps: [{fill: wide, value: 5, offset: 1}, launch, finish]
        """
    assert_verified(measure(tmp_path, *sycl, *own_kernel(tmp_path, ADD, ARGS, s=steps), *WAYS))


def test_the_runtime_finds_a_graphs_dependencies(tmp_path, sycl):
    nodes = """\
        iterations: 3
        nodes:
          - {name: first, kernel: vector_add, bind: {out: sum}}
          - {name: second, kernel: vector_add, bind: {a: sum, out: more}}
        """
    folder = write(tmp_path, {"graph/chain.yaml": nodes})
    words = "protocol=graph", "graph=chain", "memory=accessor", "queue=glob(*)", "queue.count=1,2"
    for script in scripts("--config-dir", folder, "backend=sycl", *words):
        assert not any(getattr(step, "after", ()) for step in script.work())
    summary = assert_verified(measure(tmp_path, *sycl, *words, "--config-dir", folder))
    assert (summary.compile_us > 0).all()
    for _, sample in table_of(summary, "events").query("valid").groupby(["cell_id", "sample"]):
        ordered = sample.sort_values("command")
        assert (ordered.ended_ns[:-1].to_numpy() <= ordered.started_ns[1:].to_numpy()).all()


@pytest.mark.parametrize(
    "words", [["engine=native"], ["engine=python"], ["queue.events=false"]], ids=" ".join
)
def test_a_launch_is_flushed_before_the_host_spins(tmp_path, sycl, words):
    """Level Zero would hold it back in a batch."""
    calls = calls_to_the_driver(tmp_path, *sycl, "protocol=pingpong", "sync=spin", *words)
    names = " ".join(name for name, _ in calls if re.match("urQueueF|urEnqueueKernel", name))
    assert len(re.findall(r"urEnqueueKernel\w+ urQueueFlush", names)) > 5
    launches = [rest for name, rest in calls if name.startswith("urEnqueueKernel")]
    assert (".phEvent = nullptr" in launches[-1]) == (words == ["queue.events=false"])


def test_buffers_graphs_and_priorities_reach_the_driver(tmp_path, sycl):
    words = "memory=accessor", "dispatch=recorded", "queue.priority=high"
    calls = calls_to_the_driver(tmp_path, *sycl, *words)
    assert {"urMemBufferCreate", "urEnqueueCommandBufferExp"} <= {name for name, _ in calls}
    assert any(name == "urQueueCreate" and "PRIORITY_HIGH" in rest for name, rest in calls)


def test_without_a_compiler_dpctl_still_serves(tmp_path, monkeypatch, sycl):
    monkeypatch.setenv("LAUNCHLAB_CACHE", str(tmp_path / "empty"))
    words = *WAYS, "sync=flush,spin", f"+env.PATH={os.devnull}", "+env.CXX=g++"
    summary = measure(tmp_path, *sycl, *words)
    assert_verified(summary, "memory == 'accessor' or queue_events == False")
    assert summary.reason.dropna().str.contains("needs g++ once", regex=False).all()


def test_one_gpu_through_opencl_and_level_zero(tmp_path, sycl):
    """We have no Level Zero driver, so the CPU device is listed once more as if it were one."""
    fault = """
        import sys, types
        if "runner.measuring.worker" in sys.orig_argv:
            from runner import backends
            backends.load("sycl")
            from runner.backends.sycl import devices
            class Twin:
                backend = devices.dpctl.backend_type.level_zero
                sycl_platform = types.SimpleNamespace(name="oneAPI over Level-Zero", vendor="Intel")
                def __init__(self, device): self.device = device
                def __getattr__(self, name): return getattr(self.device, name)
            def find_devices(honest=devices.find_devices):
                found = [pair for pair in honest().usable if "Intel" in pair[0].platform_name]
                device = found[0][1]
                twin = devices._describe(Twin(device), "oneAPI over Level-Zero:0")
                return devices.Listing([*found, (twin, device)])
            devices.find_devices = find_devices
        """
    word = planted(tmp_path, fault)
    summary = measure(tmp_path, "backend=sycl", "device.match=opencl,level_zero", word)
    assert ["Level" in name for name in assert_verified(summary).platform_name] == [False, True]
    assert summary.device_id.is_unique
    printed = cli("devices", env={"PYTHONPATH": word.partition("=")[2]}).stdout
    assert re.findall(r"through (\w+)", printed) == ["opencl", "level_zero"]
