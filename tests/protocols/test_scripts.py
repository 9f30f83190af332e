"""The protocols' scripts, with no driver. test_pins.py has some of them in full."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import Unsupported
from runner.script.layout import lay_out
from runner.script.round_trips import Receive, Send
from runner.script.steps import (
    Callback,
    Command,
    Finish,
    Flush,
    Gate,
    Launch,
    Map,
    Open,
    Poll,
    Read,
    Wait,
    calls_of,
)
from tests.support import plan, scripts, target, write


def script_of(*words, folder=None):
    planned = plan(*words, folder=folder)
    task = planned.tasks[0]
    return task.protocol.script(task.config, target(planned, task))


def unawaited(steps, in_order):
    """The commands that the host cannot know to have ended, by OpenCL's rules."""
    pending, earlier, by_event = {}, {}, {}

    def complete(numbers):
        for number in numbers:
            if pending.pop(number, None):
                complete(earlier[number])

    for number, step in enumerate(steps):
        if isinstance(step, Command):
            earlier[number] = [by_event[name] for name in step.after if name in by_event]
            earlier[number] += [n for n, s in pending.items() if in_order and s.queue == step.queue]
            pending[number], by_event[step.event] = step, number
            if isinstance(step, Read | Map) and step.blocking:
                complete([number])
        elif isinstance(step, Finish):
            complete([n for n, s in pending.items() if s.queue == step.queue])
        elif isinstance(step, Wait | Poll | Callback):
            complete([by_event[name] for name in step.after])
    return list(pending.values())


@given(
    sync=st.sampled_from(["finish", "flush", "event", "poll", "callback"]),
    dispatch=st.sampled_from(["enqueue", "gated"]),
    queue=st.sampled_from(["in_order", "out_of_order"]),
    queues=st.integers(1, 3),
    batch=st.integers(1, 5),
)
def test_a_sample_holds_its_launches_and_waits_for_all(sync, dispatch, queue, queues, batch):
    words = f"sync={sync}", f"dispatch={dispatch}", f"queue={queue}", f"queue.count={queues}"
    script = script_of(*words, f"batch={batch}", "sync.window=2")
    assert script.launches == batch * (2 if sync == "flush" else 1)
    assert not unawaited(script.work(), queue == "in_order")
    assert len(lay_out(script, profiling=True).profiled) == script.launches


def test_a_gate_holds_every_queue_and_only_its_opening_is_timed():
    (lane,) = script_of("dispatch=gated", "queue.count=2", "batch=4").lanes
    launches = [step for step in lane.before if isinstance(step, Launch)]
    assert [step.after for step in launches] == [("gate",), ("gate",), (), ()]
    assert (type(lane.before[0]), type(lane.timed[0])) == (Gate, Open)
    assert not any(map(calls_of, lane.timed))


def test_launches_that_may_overlap_share_only_their_inputs():
    script = script_of("queue=out_of_order", "batch=2")
    assert list(script.buffers) == ["a", "b", "out #0", "out #1"]


@pytest.mark.parametrize("access", ["copy", "map", "direct"])
def test_a_round_trip_runs_from_the_request_to_the_reply(access):
    (lane,) = script_of("protocol=pingpong", f"access={access}").lanes
    assert (type(lane.timed[0]), type(lane.timed[-1])) == (Send, Receive)


@pytest.mark.parametrize("queue", ["in_order", "out_of_order"])
def test_a_round_trip_waits_for_every_command_before_it_takes_the_reply(queue):
    ways = "access=glob(*)", "sync=finish,event,poll,callback", "memory=host,shared"
    for script in scripts("protocol=pingpong", f"queue={queue}", *ways):
        *steps, reply = script.lanes[0].timed
        assert isinstance(reply, Receive)
        assert not unawaited(steps, queue == "in_order")


def test_a_graph_orders_a_write_after_the_reads_before_it(tmp_path):
    nodes = "nodes: [{name: reader}, {name: writer, bind: {a: b, out: a}}]"
    write(tmp_path, {"graph/g.yaml": nodes})
    words = "protocol=graph", "graph=g", "kernel=vector_add", "queue.count=2"
    script = script_of(*words, folder=tmp_path)
    first, flush, second = script.lanes[0].timed[:3]
    assert (flush, second.after, script.dependencies) == (Flush(), (first.event,), [(0, 1)])


def test_a_sequence_flushes_a_queue_before_it_polls(tmp_path):
    write(tmp_path, {"sequence/s.yaml": "steps: [{launch: null, queue: side}, poll]"})
    launch, *rest = script_of("protocol=sequence", "sequence=s", folder=tmp_path).lanes[0].timed
    assert rest == [Flush(), Poll(after=(launch.event,), position="2")]


def test_settings_that_make_no_sense_together():
    with pytest.raises(Unsupported, match="single in-order queue"):
        script_of("dispatch=recorded", "queue.count=2")
