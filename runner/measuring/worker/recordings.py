"""Tests whether a recording's event spans its kernels. Some drivers stamp only a marker."""

from runner.backends.base import Backend
from runner.backends.workspace import Workspace
from runner.measuring.engines import engine_for
from runner.measuring.worker.counting import (
    COUNTER,
    COUNTER_WORDS,
    CPU_DELAY,
    GPU_DELAY,
    counting_call,
)
from runner.measuring.worker.timeline import read_timeline
from runner.script.buffers import Buffer
from runner.script.layout import lay_out
from runner.script.script import Lane, Script
from runner.script.steps import Finish, Launch, Replay
from runner.settings.schema import Queue

TIMINGS = 5
LEAST_SHARE = 0.25  # far above a marker's, and far below what noise leaves of a true span


def stamps_span_recordings(backend: Backend) -> bool:
    """Sets a slow launch beside a recording that has one in its middle."""
    quick, slow = counting_call(0), counting_call(GPU_DELAY if backend.info.is_gpu else CPU_DELAY)
    steps = [Launch(slow), Finish(), Replay(tuple(map(Launch, (quick, slow, quick)))), Finish()]
    script = Script({COUNTER: Buffer(COUNTER_WORDS, "device")}, [Lane(steps)])
    layout = lay_out(script, profiling=True)
    workspace = Workspace(backend, script, Queue(profiling=True), check_signatures=False)
    rows = engine_for(backend.spec, "native")(workspace, layout).run(TIMINGS)
    stamps = read_timeline(rows, layout, backend.spec.stamps, resolution_ns=1).stamps
    launched, recorded = (stamps[..., -1] - stamps[..., -2]).min(axis=0)
    return bool(recorded >= LEAST_SHARE * launched)
