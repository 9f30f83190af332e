"""What each strategy makes of a loop or a request, and what it refuses, with no driver."""

import pytest

from runner import strategies
from runner.errors import Unsupported
from runner.script.round_trips import Await, CheckReply, Produce, Send
from runner.script.steps import CopyFromView, CopyToView, Launch, Poll, Read, Replay
from tests.protocols.test_scripts import unawaited
from tests.strategies.test_rewrites import ADD, ADD_ARGS, STAGES
from tests.support import own_kernel, plan, script, scripts

REQUEST = "write: x, launch, launch, read: y"
SEES_GROUPS = ADD.replace("+ 1", "+ 1 + 0 * get_group_id(0)")


def loop(tmp_path, steps, source=ADD):
    return own_kernel(tmp_path, source, ADD_ARGS, loop=f"steps: [{steps}]")


def reason_for(*words, **facts):
    with pytest.raises(Unsupported) as raised:
        script(*words, **facts)
    return str(raised.value)


def kinds(steps):
    names = (type(step).__name__ for step in steps)
    return " ".join(name for name in names if name not in ("Mark", "Flush"))


@pytest.mark.parametrize(
    ("setting", "timed"),
    [
        ("sync=event", "Write Launch Launch Read Wait"),
        ("sync=callback", "Write Launch Launch Read Callback"),
        ("sync.sleep_us=5", "Write Launch Launch Read Sleep Finish"),
        ("sync=spin", "CopyToView Launch Launch Launch Await CopyFromView"),
        ("access=direct", "CopyToView Launch Launch Finish CopyFromView"),
        ("access=map", "Map CopyToView Unmap Launch Launch Map CopyFromView"),
        ("dispatch=gated", "CopyToView Open Finish CopyFromView"),
        ("dispatch=recorded", "Write Replay Read"),
        ("dispatch=fused", "Write Launch Read"),
        ("dispatch=fused sync=spin", "Post Launch Gather"),
        ("dispatch=resident", "Post Gather"),
    ],
)
def test_what_is_timed_between_a_fresh_request_and_the_check_of_its_reply(tmp_path, setting, timed):
    made = script(*loop(tmp_path, REQUEST), *setting.split())
    (lane,) = made.lanes
    assert kinds(lane.timed) == timed
    assert Produce("x") in lane.before
    assert lane.after[0] == CheckReply("y")
    assert kinds(made.as_written.work()) == "Write Launch Launch Read"


@pytest.mark.parametrize("ending", ["read: y, finish", "read: y, finish, finish", "read: y"])
@pytest.mark.parametrize("dispatch", ["enqueue", "recorded", "fused"])
def test_a_poll_waits_for_a_blocking_read_that_a_finish_follows(tmp_path, ending, dispatch):
    words = *loop(tmp_path, f"write: x, launch, {ending}"), "sync=poll", f"dispatch={dispatch}"
    steps = list(script(*words).work())
    (read,) = (step for step in steps if isinstance(step, Read))
    (poll,) = (step for step in steps if isinstance(step, Poll))
    assert not read.blocking
    assert poll.after == (read.event,) != (None,)
    assert not unawaited(steps, in_order=True)


# Each is named in place of all that follow it. What a user can do least about comes first.
OBSTACLES = {
    "recorded": [
        ("device", "this device has no"),
        ("second queue", "needs a single queue"),
        ("queue", "use queue=in_order"),
    ],
    "gated": [("host's part", "leaves the host no part"), ("access", "use access=direct")],
    "fused": [
        ("device", "at most 4 would fit"),
        ("kernel", "get_group_id can tell"),
        ("second queue", "needs a single queue"),
        ("queue", "use queue=in_order"),
    ],
    "resident": [
        ("device", "at most 4 would fit"),
        ("kernel", "get_group_id can tell"),
        ("host's part", "leaves the host no part"),
        ("second queue", "needs a single queue"),
        ("queue", "use queue=in_order"),
        ("access", "use access=direct"),
        ("profiling", "set queue.profiling=false"),
    ],
}
SETTINGS = {
    "kernel": "kernel.local_size=[4]",
    "queue": "queue=out_of_order",
    "access": "access=copy",
    "profiling": "queue.profiling=true",
}


@pytest.mark.parametrize("dispatch", OBSTACLES)
def test_of_several_obstacles_the_one_that_is_hardest_to_remove_is_named(tmp_path, dispatch):
    def words_with(left):
        queue = "side" if "second queue" in left else "main"
        steps = [
            "{write: x, event: a}",
            "{launch: k, after: a, event: b}",
            *["idle: 5"] * ("host's part" in left),
            f"{{launch: k, after: b, event: c, queue: {queue}}}",
            "{read: y, after: c}",
        ]
        settings = (SETTINGS[name] for name in left if name in SETTINGS)
        return *loop(tmp_path, ", ".join(steps), SEES_GROUPS), f"dispatch={dispatch}", *settings

    left = dict(OBSTACLES[dispatch])
    for name, problem in OBSTACLES[dispatch]:
        facts = {"max_work_group_size": 4, "features": []} if "device" in left else {}
        assert problem in reason_for(*words_with(left), **facts), name
        del left[name]
    assert script(*words_with(left)).as_written


def test_a_backend_with_no_gates_is_named_before_the_loop_and_the_keys(tmp_path):
    words = "dispatch=gated", "backend=sycl"
    plain = reason_for(*loop(tmp_path, REQUEST), *words)
    assert reason_for(*loop(tmp_path, f"{REQUEST}, {REQUEST}"), *words, "access=copy") == plain


@pytest.mark.parametrize("dispatch", ["fused", "resident"])
def test_work_that_does_not_fit_says_what_would(tmp_path, dispatch):
    own = *own_kernel(tmp_path, SEES_GROUPS, ADD_ARGS), "protocol=pingpong", f"dispatch={dispatch}"
    assert "at most 8,192 would" in reason_for(
        *own, "kernel.items=100000", max_work_group_size=8192
    )
    reason = reason_for(*own, "kernel.local_size=4")
    assert "get_group_id can tell" in reason
    assert "size of [4] would fit" in reason


COUNTER = "kernel void k(global int *n, int one) { *n += ONE * one; }"
COUNTER_ARGS = """
    items: 1
    defines: {ONE: 1}
    args:
      n: {type: int}
      one: {type: int, value: 1}
    """
ONE_MORE = ["n + 1", "1+n", "(n + 1)", "n - -1", "uint32(n + 1)"]
OTHERS = ["n + one", "n + ONE", "n + items", "n + 2", "n", "n | 1", "1", "min(n + 1, 1000)"]


@pytest.mark.parametrize(
    ("kind", "formula"), [*(("int", own) for own in ONE_MORE + OTHERS), ("uint", "1+n")]
)
def test_a_request_is_one_word_if_its_formula_adds_one_by_itself(tmp_path, kind, formula):
    args = COUNTER_ARGS.replace("{type: int}", f"{{type: {kind}, expect: '{formula}'}}")
    made = script(*own_kernel(tmp_path, COUNTER, args), "protocol=pingpong")
    (lane,), is_one_word = made.lanes, formula in ONE_MORE
    assert made.buffers["n"].carries_token == is_one_word
    assert isinstance(lane.timed[0], Send) == is_one_word
    assert (CheckReply("n") in lane.after) != is_one_word


def test_a_counter_among_other_buffers_is_one_kind_of_request(tmp_path):
    source = ADD.replace("k(", "k(global int *n, ").replace(
        "y[get", "if (!get_global_id(0)) ++*n; y[get"
    )
    args = ADD_ARGS.replace("      x:", "      n: {type: int, length: 1, expect: n + 1}\n      x:")
    words = *own_kernel(tmp_path, source, args), "protocol=pingpong"
    assert script(*words).buffers["n"].carries_token
    assert "request.inputs" in reason_for(*words, "dispatch=fused")
    for made in scripts(*words, "dispatch=enqueue,fused", "request.inputs=[n,x]"):
        assert not made.buffers["n"].carries_token
        assert CheckReply("y") in made.lanes[0].after


def test_a_request_past_the_limit_has_inputs_that_do_not_vary(tmp_path, monkeypatch):
    for limit, varies in ((64, True), (63, False)):
        monkeypatch.setattr(strategies, "MOST_REQUEST_BYTES", limit)
        for made in scripts(*loop(tmp_path, REQUEST), "dispatch=recorded,fused"):
            (lane,) = made.lanes
            assert (Produce("x") in lane.before, CheckReply("y") in lane.after) == (varies, varies)


@pytest.mark.parametrize(
    ("steps", "setting", "problem"),
    [
        ("launch, {read: y}, launch, finish", "dispatch=resident", r"step 2 \(read y\)"),
        ("launch, {idle: 5}, launch, finish", "dispatch=gated", r"step 2 \(idle\)"),
        ("launch, {write: x}, finish", "dispatch=gated", r"step 2 \(write x\)"),
        ("launch, {write: x}, finish", "access=direct", r"step 1 \(launch k\) and step 2"),
        ("{read: y, blocking: false}, launch, finish", "access=map", "between step 1"),
        ("launch, {map: y}, {unmap: y}, finish", "access=direct", r"step 2 \(map y\)"),
        ("launch, {launch: null, queue: b, bind: {y: z}}, finish", "dispatch=fused", "step 2"),
        ("launch, wait", "sync=poll", r"step 2 \(wait\) waits in its own way"),
        ("launch, {read: y}", "sync=spin access=copy", "step 2 .* use access=direct"),
        ("{write: x}, finish", "dispatch=recorded", "has none"),
    ],
)
def test_a_rewrite_names_the_step_in_its_way(tmp_path, steps, setting, problem):
    own = own_kernel(tmp_path, ADD, ADD_ARGS, loop=f"steps: [{steps}]")
    with pytest.raises(Unsupported, match=problem):
        script(*own, *setting.split())


def test_what_the_host_does_stays_in_the_sample():
    recorded = script(*STAGES, "dispatch=recorded", "sync=spin")
    (lane,) = recorded.lanes
    kinds = [type(step) for step in lane.timed if type(step).__name__ not in ("Mark", "Flush")]
    assert kinds == [CopyToView, Replay, Await, CopyFromView]
    memories = {name: recorded.buffers[name].memory for name in ("x", "even", "y")}
    assert memories == {"x": "coherent", "even": "device", "y": "coherent"}
    (gated,) = script(*STAGES, "dispatch=gated").lanes
    assert sum(isinstance(step, Launch) for step in gated.flat.before) == 10
    assert isinstance(gated.timed[0], CopyToView)


@pytest.mark.parametrize("protocol", ["graph", "sequence"])
def test_strategies_at_their_defaults_stay_out_of_ids(protocol):
    (plain,) = plan(f"protocol={protocol}").tasks
    assert not plain.settings.keys() & {"access", "dispatch", "sync", "resident"}
    ids = [task.cell_id for task in plan(f"protocol={protocol}", "sync=finish,poll").tasks]
    assert ids[0] == plain.cell_id != ids[1]


def test_offsets_keep_their_places(tmp_path):
    source = """
        kernel void k(global const uint *starts, global const uint *v, global uint *y) {
            size_t row = get_global_id(0);
            y[row] = v[starts[row + 1] - starts[row] - 1];
        }"""
    args = """
        items: 8
        args:
          starts: {type: uint, length: items + 1, access: read, init: 4 * i}
          v: {type: uint, length: 4, access: read, init: 1}
          y: {type: uint, access: write, expect: 1}
        """
    own = own_kernel(tmp_path, source, args)
    buffers = script(*own, "protocol=pingpong").buffers
    assert not any(buffer.variation for buffer in buffers.values())
