"""The checks must notice when a script does less than it claims."""

import os

import pytest

from tests.support import assert_verified, measure, patched

SPOIL = """
from dataclasses import replace
from runner.protocols import PROTOCOLS
from runner.script.round_trips import *
from runner.script.steps import *
def spoilt(config, target, honest=PROTOCOLS[{protocol!r}].script):
    script = honest(config, target)
    (lane,) = script.lanes
    return replace(script, lanes=[replace(lane, timed=[{change} for s in lane.timed if {keep}])])
PROTOCOLS[{protocol!r}].script = spoilt
"""


def spoilt(tmp_path, protocol, change="s", keep="True"):
    return f"protocol={protocol}", patched(
        tmp_path, SPOIL.format(protocol=protocol, change=change, keep=keep)
    )


def assert_caught(summary, reason):
    assert set(summary.status) == {"wrong_result"}
    assert summary.reason.str.contains(reason).all(), summary.reason.tolist()
    assert summary.median_us.isna().all()
    assert not summary.verified.any()


def test_a_dropped_launch(tmp_path, driver):
    fault = spoilt(tmp_path, "launch", "replace(s, count=s.count - 1) if calls_of(s) else s")
    assert_caught(
        measure(tmp_path, *driver, *fault, "batch=8", "engine=native,python"),
        "7 launches ran in a sample of 8",
    )


def test_a_missing_wait(tmp_path, driver):
    fault = spoilt(tmp_path, "launch", "Flush() if s == Finish() else s")
    summary = measure(tmp_path, *driver, *fault, "kernel=empty", "sync=finish,flush", "rounds=5")
    assert_caught(summary, "still running")


def test_a_missing_wait_where_the_kernel_takes_the_hosts_core(tmp_path, pocl):
    fault = spoilt(tmp_path, "launch", "Flush() if s == Finish() else s")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        summary = measure(tmp_path, *pocl, *fault, "kernel=empty", "rounds=5")
    finally:
        os.sched_setaffinity(0, cores)
    assert_caught(summary, "still running")


@pytest.mark.parametrize("skipped", ["Launch,", "Send,", "Send, Launch", "Send, Launch, Receive"])
def test_a_skipped_request_or_reply(tmp_path, intel, skipped):
    fault = spoilt(tmp_path, "pingpong", keep=f"type(s) not in ({skipped})")
    assert_caught(measure(tmp_path, *intel, *fault, "access=copy,map"), "a reply was skipped")


def test_a_transfer_that_moves_nothing(tmp_path, intel):
    fault = spoilt(tmp_path, "transfer", keep="type(s) not in (CopyToView, CopyFromView)")
    summary = measure(
        tmp_path, *intel, *fault, "access=map", "transfer.direction=to_device,to_host"
    )
    assert_caught(summary, "damaged|skipped")


def test_output_that_only_warm_up_wrote(tmp_path, intel):
    fault = """
        from runner.measuring.worker import sampling
        rows = lambda engine: engine.layout.blank_rows(5) + 1
        spent = sampling.Spent(1, 1, 1)
        sampling.sample = lambda engine, *_: sampling.Block(rows(engine), 0, spent)
        """
    assert_caught(measure(tmp_path, *intel, patched(tmp_path, fault)), "is nan")


def test_memory_that_is_not_coherent(tmp_path, intel):
    fault = """
        from runner.backends.opencl.driver import OpenCL
        from runner.script import mailbox
        mailbox.SPIN_LIMIT_NS //= 10
        def private_copy(self, buffer, size, honest=OpenCL.allocate):
            memory = honest(self, buffer, size)
            memory.view = memory.view.copy() if buffer.direct else None
            return memory
        OpenCL.allocate = private_copy
        """
    words = "protocol=pingpong", "access=direct", "sync=finish,spin", "dispatch=enqueue,resident"
    summary = measure(tmp_path, *intel, *words, "memory=host", patched(tmp_path, fault))
    assert summary.status.tolist() == ["unsupported"] * 3
    reasons = "even after a wait", "do not see each other's writes", "without a wait"
    assert all(map(str.__contains__, summary.reason, reasons))


def test_each_handshake_is_made_once_and_only_where_it_is_needed(tmp_path, intel):
    log = tmp_path / "made"
    fault = f"""
        from runner.measuring.worker.handshakes import Handshakes
        def _passes(self, like, honest=Handshakes._passes):
            with open("{log}", "a") as log:
                print(like.memory, like.polling.name, file=log)
            return honest(self, like)
        Handshakes._passes = _passes
        """
    words = "protocol=pingpong", "access=direct", "sync=finish,spin", "memory=host,usm_host"
    assert_verified(measure(tmp_path, *intel, *words, "rounds=2", patched(tmp_path, fault)))
    assert sorted(log.read_text().splitlines()) == ["host BY_HOST", "host NONE", "usm_host BY_HOST"]


def test_a_thread_that_an_earlier_cell_left_spinning_is_waited_for(tmp_path, intel):
    fault = """
        import hashlib, threading, time
        from runner.measuring.worker import measure, sampling
        sampling.IDLE_LIMIT_S = 30
        spinner = threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha1", b"", b"", 500_000))
        def lay_out(*arguments, honest=measure.lay_out):
            spinner.ident or (spinner.start(), time.sleep(0.01))
            return honest(*arguments)
        def warm_up(*arguments, honest=sampling.warm_up):
            spinner.join(0.05)
            assert not spinner.is_alive()
            return honest(*arguments)
        measure.lay_out, sampling.warm_up = lay_out, warm_up
        """
    assert measure(tmp_path, *intel, patched(tmp_path, fault)).status.tolist() == ["ok"]
