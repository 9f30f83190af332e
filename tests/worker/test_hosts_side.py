"""Threads, loads, and the host's side of a copy."""

import pytest

from runner.backends.objects import PAGE, page_aligned
from runner.script.steps import Launch
from tests.protocols.test_scripts import script_of
from tests.support import assert_verified, measure, plan, planted

BOTH = "engine=native,python"


def test_threads_with_every_way_to_wait(tmp_path, driver):
    words = "threads=2", "queue.count=1,2", "sync=glob(*)", "sync.window=2", "batch=3"
    summary = measure(tmp_path, *driver, *words, BOTH)
    ok = assert_verified(summary, "backend == 'sycl' and sync == 'callback' and engine == 'python'")
    assert (ok.launches_per_wait == (ok.sync == "flush").map({True: 12, False: 6})).all()


def test_threads_with_the_other_keys(tmp_path, intel):
    words = "threads=3", "dispatch=enqueue,gated,recorded", "reset=true", "idle_us=100"
    summary = measure(tmp_path, *intel, *words, "queue.profiling=false,true", "kernel=increment")
    assert assert_verified(summary).profiled_commands.dropna().tolist() == [15] * 3
    assert_verified(measure(tmp_path, *intel, *words, "queue.count=2", "batch=2"))


@pytest.mark.parametrize(
    ("threads", "queues", "expected"),
    [(2, 1, [[0], [0]]), (2, 2, [[0], [1]]), (3, 2, [[0], [1], [0]]), (2, 4, [[0, 2], [1, 3]])],
)
def test_threads_take_the_queues_in_turn(threads, queues, expected):
    lanes = script_of(f"threads={threads}", f"queue.count={queues}", "batch=4").lanes
    used = ({step.queue for step in lane.timed if isinstance(step, Launch)} for lane in lanes)
    assert list(map(sorted, used)) == expected


def test_the_new_keys_stay_out_of_ids_where_they_change_nothing():
    defaults = "threads=1", "load=none", "host_memory=pageable", "host_offset=0", "access_flags=no"
    assert plan(*defaults).tasks[0].cell_id == plan().tasks[0].cell_id
    assert len(plan("host_memory=pageable,pinned").tasks) == 1
    assert plan("protocol=graph", "threads=2").notes == ["threads applies to none of these cells"]


def test_the_hosts_side_of_a_copy(tmp_path, driver):
    words = "protocol=transfer,pingpong,sequence", "transfer.direction=glob(*)"
    summary = measure(
        tmp_path, *driver, *words, BOTH, "host_memory=glob(*)", "host_offset=0,1,4095"
    )
    assert len(assert_verified(summary)) == 48


@pytest.mark.parametrize("offset", [0, 1, 4095])
def test_host_memory_starts_where_it_is_asked_to(offset):
    array = page_aligned(10, offset)
    assert (array.ctypes.data % PAGE, array.tolist()) == (offset, [0] * 10)


def test_each_load(tmp_path, driver):
    assert_verified(measure(tmp_path, *driver, "load=cpu,memory,device"))


@pytest.mark.parametrize("moment", ["start", "middle"])
def test_a_load_that_dies_fails_its_cell_and_no_other(tmp_path, intel, moment):
    fault = f"""
        import os, sys, time
        if "runner.measuring.worker.load" in sys.orig_argv:
            if "{moment}" == "start":
                os._exit(5)
            open("{tmp_path}/load", "w").write(str(os.getpid()))
        elif "runner.measuring.worker" in sys.orig_argv:
            from runner.measuring.worker import sampling
            def sample(engine, task, *rest, honest=sampling.sample):
                if "load" in task.settings:
                    os.kill(int(open("{tmp_path}/load").read()), 9)
                    time.sleep(0.5)
                return honest(engine, task, *rest)
            sampling.sample = sample
        """
    summary = measure(tmp_path, *intel, "load=none,cpu", planted(tmp_path, fault))
    assert summary.status.tolist() == ["ok", "error"]
    assert summary.reason[1].startswith("load=cpu ended early")
