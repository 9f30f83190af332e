"""From a sequence's instructions to a script's steps, with no driver."""

import pytest

from runner.script.steps import Copy, Fill, Launch, Loop, Read, SetArgument
from tests.sequences.test_loops import ADD, ARGS, WINDOWS
from tests.support import own_kernel, refusal, script


@pytest.fixture
def translated(tmp_path):
    return lambda steps: script(*own_kernel(tmp_path, ADD, ARGS, s=f"steps: [{steps}]"))


def only(kind, made):
    return [step for step in made.work() if isinstance(step, kind)]


def outline(made):
    """Each step's verb, its queue unless that is the first, and the steps that it waits for."""
    positions, lines = {}, []
    for step in made.work():
        words = [type(step).__name__.lower()]
        words += [f"on {step.queue}"] if getattr(step, "queue", 0) else []
        words += [f"after {positions[name]}" for name in getattr(step, "after", ())]
        words += ["blocking"] * getattr(step, "blocking", False)
        positions[getattr(step, "event", None)] = step.position
        lines.append(" ".join(words))
    return ", ".join(lines)


@pytest.mark.parametrize(
    ("steps", "due"),
    [
        ("write: x, launch, read: y", "write, launch, read blocking"),
        (
            "{write: x, blocking: on}, {read: x, blocking: no}, finish",
            "write blocking, read, finish",
        ),
        (
            "map: x, unmap: x, barrier, idle: 1, finish",
            "map blocking, unmap, barrier, sleep, finish",
        ),
        ("launch, launch, wait", "launch, launch, wait after 2"),
        ("{launch: k, event: e}, launch, wait: e, finish", "launch, launch, wait after 1, finish"),
        ("launch, poll", "launch, flush, poll after 1"),
        (
            "{write: x, event: e}, {launch: k, after: e}, wait",
            "write, launch after 1, wait after 2",
        ),
        (
            "{write: x, queue: up, event: e}, {launch: k, after: e}, finish",
            "write, flush, launch on 1 after 1, finish, finish on 1",
        ),
        (
            "{write: x, queue: up}, finish: up, launch, flush: main, finish: main",
            "write, finish, launch on 1, flush on 1, finish on 1",
        ),
        (
            "{write: x, event: e}, {repeat: 2, steps: [{launch: k, after: e, event: e}]}, wait: e",
            "write, launch after 1, launch after 2.1, wait after 2.1",
        ),
    ],
)
def test_steps_queues_and_events(translated, steps, due):
    assert outline(translated(steps)) == due


def test_only_an_awaited_command_keeps_its_event(translated):
    made = translated("{launch: k, event: a}, {launch: k, event: b}, wait: b")
    assert [step.event is not None for step in only(Launch, made)] == [False, True]


def test_elements_become_bytes(translated):
    made = translated(
        "{fill: x, value: 258, offset: 2}, {copy: x, to: y, offset: 1, length: 3}, "
        "{copy: x, to: y, length: 2, to_offset: 5}, {read: y, offset: 7}"
    )
    (fill,), (read,) = only(Fill, made), only(Read, made)
    assert (fill.offset, fill.nbytes, fill.pattern) == (8, 24, b"\2\1\0\0")
    copies = [(step.offset, step.nbytes, step.target_offset) for step in only(Copy, made)]
    assert copies == [(4, 12, 4), (0, 8, 20)]
    assert (read.offset, read.nbytes) == (28, 4)
    assert [name for name, buffer in made.buffers.items() if buffer.has_host_copies] == ["y"]


def test_each_pass_sets_its_own_arguments(translated):
    inner = "{repeat: t, index: u, steps: [{launch: k, args: {n: 10 * t + u}}]}"
    made = translated(f"{{repeat: 4, index: t, steps: [{inner}]}}, finish")
    assert isinstance(made.lanes[0].timed[0], Loop)
    values = [step.call.kernel.scalars[0].value for step in only(Launch, made)]
    assert values == [10, 20, 21, 30, 31, 32]
    assert [step.index for step in only(SetArgument, made)] == [2] * 6


@pytest.mark.parametrize("passes", [1, 2, 5, 6])
def test_a_swap_renames_the_buffers_for_all_that_follows(translated, passes):
    made = translated(f"{{repeat: {passes}, steps: [launch, swap: [x, y]]}}, read: x")
    bound = ["".join(step.call.buffers.values()) for step in only(Launch, made)]
    assert bound == (["xy", "yx"] * 3)[:passes]
    last = "y" if passes % 2 else "x"
    ((read,), (ending,)) = only(Read, made), made.endings
    assert (read.buffer, read.host or read.buffer, ending.get("x", "x")) == (last, "x", last)


def test_a_loop_that_until_ends_has_an_ending_for_each_order_of_its_buffers(translated):
    body = "[launch, swap: [x, y], read: x]"
    made = translated(f"{{repeat: 5, until: {{buffer: x, equals: 0}}, steps: {body}}}")
    assert {ending.get("x", "x") for ending in made.endings} == {"x", "y"}
    assert (made.has_jumps, made.launches) == (True, 5)


def test_windows_race_only_where_they_overlap(tmp_path):
    assert "races with step 1" in refusal(*own_kernel(tmp_path, ADD, ARGS, s=WINDOWS.format(156)))
    made = script(*own_kernel(tmp_path, ADD, ARGS, s=WINDOWS.format(160)))
    assert [step.call.windows["y"] for step in only(Launch, made)] == [128, 160]


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ("wait", "step 1: there is nothing to wait for"),
        ("launch, wait: e", "step 2: no earlier step has `event: e`"),
        ("launch", "step 1: nothing waits for it"),
        ("{write: x, blocking: on}", "step 1: nothing waits for it"),
        ("write: x, {launch: k, queue: b}, finish", "step 2: races with step 1 on buffer x"),
        ("map: x, launch, finish", "step 2: x is mapped"),
        ("map: x", "step 1: x stays mapped"),
        ("unmap: x, finish", "step 1: x is not mapped"),
        ("launch, finish: mian", "step 2: no command uses queue 'mian'. Did you mean main?"),
        ("mark: a, mark: a", "step 2: give each mark its own"),
        ("{repeat: 2, steps: [mark: a]}", "step 1.1: give each mark its own"),
    ],
)
def test_what_would_be_left_to_chance_is_refused(tmp_path, steps, problem):
    assert problem in refusal(*own_kernel(tmp_path, ADD, ARGS, s=f"steps: [{steps}]"))


LOOP = "{{repeat: 3, index: t, {}steps: [{}]}}"
UNTIL = "until: {buffer: y, equals: 0}, "


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ("{launch: k, args: {m: 1}}", "step 1: args.m: k has no m"),
        ("{launch: k, args: {x: 1}}", "Use `bind` for a buffer"),
        ("{launch: k, args: {n: 0.5}}", "0.5 is no int"),
        ("{launch: k, args: {n: t}}", "step 1: args.n: t in 't' is unknown"),
        (LOOP.format("", "{launch: k, global_size: [2 - t]}"), "step 1.1, with t=2: global_size"),
        ("{launch: k, local_size: [3]}", "does not divide"),
        (LOOP.format("", LOOP.format("", "launch")), "step 1.1, with t=0: index: t is taken"),
        ("{fill: x}", "value: has no value"),
        ("{fill: x, value: 1, offset: 6, length: 3}", "reaches element 8 of x, which has 8"),
        ("{read: x, offset: -1}", "offset: is -1"),
        ("{copy: x}", "to: is missing"),
        ("{copy: x, to: x, length: 4, to_offset: 2}", "overlaps"),
        ("{copy: x, to: other}", "does not convert"),
        ("{swap: [x, other]}", "Only like buffers"),
        ("{swap: x}", "Write `swap: [a, b]`"),
        ("{swap: [x, z]}", "unknown buffer 'z'"),
        ("{launch: k, bind: {x: {buffer: other, offset: 99}}}", "ends at byte 230 of other"),
        ("{launch: k, bind: {x: {buffer: other, offset: 1}}}", "aligned to 4"),
        ("{launch: k, bind: {x: {buffer: nothing}}}", "Declare it under `buffers`"),
        ("{launch: k, bind: {x: {offset: 1}}}", "is no window"),
        (LOOP.format(UNTIL, "launch"), "does not read the first element of y"),
        ("{read: y}, " + LOOP.format(UNTIL, "launch"), "does not read the first element of y"),
        (LOOP.format(UNTIL, "{read: y, blocking: no}"), "nothing waits for the read"),
        (LOOP.format(UNTIL, "{read: y, event: e}") + ", {wait: e}", "may end at any pass"),
        (LOOP.format("until: {buffer: y}, ", "{read: y}"), "either `equals` or `below`"),
        (LOOP.format("until: {buffer: y, equal: 0}, ", "{read: y}"), "step 1: until.equal"),
        ("{repeat: 2**20, steps: [launch]}", "limit of 65,536 steps"),
        ("{repeat: 300, steps: [{repeat: 300 + 0, steps: [flush]}]}", "limit of 65,536 steps"),
    ],
)
def test_a_step_that_does_not_fit_is_refused_with_its_position(tmp_path, steps, problem):
    text = f"buffers: {{other: {{type: short, length: 100}}}}\nsteps: [{steps}, finish]"
    found = refusal(*own_kernel(tmp_path, ADD, ARGS, s=text))
    assert problem in found
    assert "sequence/s.yaml" in found


def test_the_size_of_a_kernel_that_no_step_launches_is_not_taken(tmp_path):
    words = own_kernel(
        tmp_path, ADD, ARGS, s="steps: [{repeat: items, steps: [launch: k]}, finish]"
    )
    found = refusal(*(word for word in words if word != "kernel=k"))
    assert "which no step launches, but k has 8. Set kernel=k" in found
