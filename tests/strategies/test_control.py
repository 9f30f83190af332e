"""The device works out a loop's arithmetic and its end, and the host waits only where it must."""

import itertools

import pytest

from runner.errors import Unsupported
from runner.script import loops as script_loops
from runner.script.steps import Compute, Fill, Finish, HostTransfer, Launch, Read, Renewal, Replay
from runner.script.thin import REPORT, ThinWrapper, Voting
from tests.sequences import hosts_steps, random_loops
from tests.strategies.controlled_loops import COUNTDOWN, LOOPS, START, loops
from tests.support import assert_verified, measure, own_kernel, patched, plan, script

DEVICE = "control=device"


def timed(tmp_path, text, *words, **facts):
    text = LOOPS[text][0] if text in LOOPS else f"steps: [{text}]"
    return script(*loops(tmp_path, own=text), *words, **facts).lanes[0]


def of_kind(lane, kind):
    return [step for step in lane.flat.timed if isinstance(step, kind)]


def assert_as_written(summary, unsupported=None):
    right = assert_verified(summary, unsupported)
    assert right.launches_per_wait.tolist() == [LOOPS[name][1] for name in right.sequence]


def test_the_results_and_the_passes_are_those_of_the_loop_as_written(tmp_path, driver):
    assert_as_written(measure(tmp_path, *driver, *loops(tmp_path, *LOOPS), DEVICE))


@pytest.mark.parametrize(
    "ways",
    [
        "dispatch=recorded look_every=1,5",
        "engine=python",
        pytest.param("access=direct sync=spin", marks=pytest.mark.slow),
        pytest.param("access=map reset=true queue.profiling=true", marks=pytest.mark.slow),
    ],
)
def test_with_the_other_settings(tmp_path, intel, ways):
    words = loops(tmp_path, "counting_down", "moving", "feeding_back")
    assert_as_written(measure(tmp_path, *intel, *words, DEVICE, *ways.split()))


@pytest.mark.gpu
def test_on_a_card(tmp_path, cuda):
    words = *loops(tmp_path, *LOOPS), "device.match=NVIDIA", "kernel.items=65536"
    cases = "{backend:opencl},{backend:cuda,early_launch:'false,true',dispatch:'enqueue,recorded'}"
    assert_as_written(measure(tmp_path, *words, DEVICE, f"sweep.cases=[{cases}]", "samples=100"))


def test_with_a_kernel_in_opencl_c_1_1(tmp_path, opencl):
    words = *loops(tmp_path, "feeding_back", "folding"), "kernel.options='-cl-std=CL1.1'"
    assert_as_written(measure(tmp_path, *opencl, *words, DEVICE))


def test_random_loops(tmp_path, intel):
    texts = {f"s{n}": random_loops.random_loop(n, random_loops.CONTROLLED) for n in range(6)}
    words = own_kernel(tmp_path, random_loops.SOURCE, random_loops.DESCRIPTION, **texts)
    summary = measure(tmp_path, *intel, *words, DEVICE, "look_every=3", "reset=true")
    assert set(summary.status) <= {"ok", "unsupported"}, set(summary.reason.dropna())
    assert (summary.status == "ok").sum() >= 4


def test_a_loop_that_ends_a_pass_late_is_caught(tmp_path, intel):
    """Each pass leaves the same results, so only their number can tell."""
    text = "steps: [{repeat: 9, index: t, until: {value: t, equals: 4}, steps: [launch, finish]}]"
    source = "kernel void k(global int *y) { y[0] = 1; }"
    words = own_kernel(tmp_path, source, "items: 1\nargs: {y: {type: int}}", own=text)
    fault = """
        from runner.programs import wrapping
        honest = wrapping.thin_source
        wrapping.thin_source = lambda *given: honest(*given).replace("== 4.0", "== 5.0")
        """
    summary = measure(tmp_path, *intel, *words, DEVICE, patched(tmp_path, fault))
    assert summary.reason.item() == "the loop ended after 6 launches, and as it is written after 5"


def test_pocl_would_mix_up_a_wrapped_kernels_local_variables(tmp_path, pocl):
    words = "--config-dir", "examples", "experiment=poisson", "sequence.items=4096"
    summary = measure(tmp_path, *pocl, *words, DEVICE)
    assert set(summary.status) == {"unsupported"}
    assert summary.reason.str.contains("would share its `local` variables").all()


@pytest.mark.parametrize(("look_every", "looks"), [(1, 35), (16, 3), (35, 1), (4096, 1)])
def test_the_host_looks_once_for_a_batch(tmp_path, look_every, looks):
    lane = timed(tmp_path, "running_out", DEVICE, f"look_every={look_every}")
    assert [read.buffer for read in of_kind(lane, Read)] == [*[REPORT] * looks, "y"]
    assert sum(not launch.call.helper for launch in of_kind(lane, Launch)) == 35
    assert len(of_kind(lane, Launch)) == 35 + looks
    assert not of_kind(lane, Finish | Compute)


def test_a_long_loop_stays_a_loop_with_few_builds(tmp_path):
    text = LOOPS["moving"][0].replace("repeat: 50", "repeat: 2000")
    lane = script(*loops(tmp_path, own=text), DEVICE).lanes[0]
    assert len(list(script_loops.leaves(lane.timed))) < 40
    assert len({launch.call.kernel.source for launch in of_kind(lane, Launch)}) <= 6
    assert not of_kind(lane, Fill)


@pytest.mark.parametrize(
    ("name", "voting"), [("counting_down", Voting.VERDICTS), ("feeding_back", Voting.ARRIVALS)]
)
def test_work_groups_vote_where_they_could_disagree(tmp_path, name, voting):
    launches = of_kind(timed(tmp_path, name, DEVICE), Launch)
    assert [step for step in launches if not step.call.helper][
        -2
    ].call.kernel.control.voting == voting


@pytest.mark.parametrize(
    ("words", "facts"),
    [
        (["kernel.items=1048576"], {}),
        (["kernel.items=65536", "kernel.local_size=null"], {}),  # it may have too many to count
        (["kernel.items=8192"], {"device_type": "cpu"}),
        (["kernel.options=-cl-fast-relaxed-math"], {}),
    ],
)
def test_where_statements_get_a_launch_of_their_own(tmp_path, words, facts):
    launches = of_kind(timed(tmp_path, "running_out", DEVICE, *words, **facts), Launch)
    assert [launch.call.helper for launch in launches] == [False, True] * 35


def test_arithmetic_that_steers_nothing_stays_with_the_host(tmp_path):
    steps = "read: x, {launch: k, args: {gain: 'x[0]'}}, read: y, compute: {total: sum(y)}"
    lane = timed(tmp_path, steps, DEVICE)
    assert [step.name for step in of_kind(lane, Compute)] == ["total"]
    assert [step.buffer for step in of_kind(lane, Read)] == ["y"]


def test_batches_that_are_alike_become_one_replay(tmp_path):
    lane = timed(tmp_path, "running_out", DEVICE, "dispatch=recorded")
    assert [(step.until, step.rounds) for step in of_kind(lane, Replay)] == [(REPORT, 2), (None, 1)]
    assert not any(
        s.until for s in of_kind(timed(tmp_path, "moving", DEVICE, "dispatch=recorded"), Replay)
    )


def test_an_early_launch_leaves_the_host_its_part(tmp_path):
    written, early = (timed(tmp_path, "feeding_back", *w) for w in ([], ["early_launch=true"]))
    assert list(map(type, early.flat.timed)) == list(map(type, written.flat.timed))
    kernels = [launch.call.kernel for launch in of_kind(early, Launch)]
    assert all(isinstance(k, ThinWrapper) and k.starts_early and not k.control for k in kernels)


def test_a_wrapper_has_its_launchs_sizes_in_each_pass(tmp_path):
    steps = "{repeat: 2, index: t, steps: [{launch: k, global_size: [32 + 32 * t]}]}, finish"
    launches = of_kind(timed(tmp_path, steps, "early_launch=true"), Launch)
    assert [launch.call.kernel.global_size for launch in launches] == [(32,), (64,)]


USE = "{launch: k, args: {gain: 'x[0]'}}, finish"
REFUSED = {
    ("launch, finish", DEVICE): "this one has neither",
    (f"read: x, {{fill: x, value: 2}}, {USE}", DEVICE): r"step 2 \(fill x\) has changed it",
    (
        f"{{repeat: 9, {COUNTDOWN}, steps: [write: x, launch, read: left]}}",
        DEVICE,
    ): r"step 1.1 \(write x\) gives it one",
    (
        f"{{repeat: 9, {COUNTDOWN}, steps: [launch, read: y, read: left]}}",
        DEVICE,
    ): r"step 1.2 \(read y\) gives it one",
    (f"read: x, {USE}", f"{DEVICE} dispatch=fused"): "makes one of many",
    (f"read: x, {USE}", f"{DEVICE} queue=out_of_order"): "needs an in-order queue",
    (f"alloc: y, read: x, {USE}, free: y", DEVICE): "may need one of them",
    ("alloc: y, alloc: left, launch, finish, free: y, free: left", "early_launch=true"): "unread",
    ("launch, read: y", "allocate=once"): "has no `alloc`",
    ("alloc: y, launch, free: y, finish", "allocate=once queue=out_of_order"): "could race",
    ("launch, read: y", "waits=needed"): "finds no wait",
    ("launch, read: y", "dispatch=recorded recording=again"): "this loop has none",
    (f"read: x, {USE}", "dispatch=recorded"): "use recording=again",
}


@pytest.mark.parametrize(("steps", "words"), REFUSED)
def test_what_stands_in_the_way_is_named(tmp_path, steps, words):
    with pytest.raises(Unsupported, match=REFUSED[steps, words]):
        timed(tmp_path, steps, *words.split())


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (DEVICE, "no double precision"),
        ("early_launch=true", "no early launches"),
        ("dispatch=recorded recording=update", "use recording=again"),
    ],
)
def test_what_the_device_lacks_is_named(tmp_path, words, reason):
    with pytest.raises(Unsupported, match=reason):
        timed(tmp_path, "feeding_back", *words.split(), features=["recorded"])


def test_a_test_of_a_buffer_needs_no_doubles(tmp_path):
    assert of_kind(timed(tmp_path, "counting_down", DEVICE, features=[]), Launch)


def test_a_scalar_from_before_is_refused(tmp_path):
    text = "before: [read: x, compute: {s: 'x[0]'}]\nsteps: [{launch: k, args: {gain: s}}, finish]"
    with pytest.raises(Unsupported, match="uses s from `before`"):
        script(*loops(tmp_path, own=text), DEVICE)


def test_the_keys_count_only_where_they_apply(tmp_path):
    sweep = "control=host,device", "look_every=8,16", "waits=all,needed", "recording=ahead,again"
    assert len(plan(*sweep).tasks) == 1
    _, folder, *words = loops(tmp_path, "nested")
    assert len(plan(*words, *sweep, folder=folder).tasks) == 4


WAITS = {
    "launch, finish, read: y, {read: x, blocking: false}, compute: {s: sum(y)}, finish": (
        "launch read! read compute finish"
    ),
    "launch, finish, launch, finish": "launch launch finish",
    "{repeat: 3, steps: [launch, finish]}, read: y": "launch launch launch read!",
    "{write: x, blocking: true}, launch, read: y, read: left": "write launch read read!",
    "launch, finish, idle: 5, launch, finish, read: y": "launch finish sleep launch read!",
    "launch, finish, {read: y, blocking: false}, finish, launch, finish": (
        "launch read finish launch finish"
    ),
    f"{START}, launch, finish, read: y, launch, finish, mark: m": (
        "write write launch read! launch finish mark"
    ),
}


@pytest.mark.parametrize("steps", WAITS)
def test_only_the_waits_that_the_host_needs_stay(tmp_path, steps):
    names = (
        type(step).__name__.lower()
        + ("!" if isinstance(step, HostTransfer) and step.blocking else "")
        for step in timed(tmp_path, steps, "waits=needed").flat.timed
    )
    assert " ".join(names) == WAITS[steps]


def test_fewer_waits_give_the_same_results(tmp_path, intel):
    texts = {f"s{seed}": random_loops.random_loop(seed) for seed in range(8)}
    words = own_kernel(tmp_path, random_loops.SOURCE, random_loops.DESCRIPTION, **texts)
    summary = measure(tmp_path, *intel, *words, "waits=needed", "reset=true")
    assert set(summary.status) <= {"ok", "unsupported"}, set(summary.reason.dropna())
    assert (summary.status == "ok").sum() >= 3


MOVES = f"""steps: [{START}, {{repeat: 6, index: t, steps: [{{fill: x, value: t, length: 8}},
            {{launch: k, args: {{gain: t / 8}}}}, {{copy: y, to: x}}]}}, read: x]"""


def test_a_recording_holds_fills_and_copies(tmp_path):
    lane = script(*loops(tmp_path, own=MOVES), "dispatch=recorded").lanes[0]
    (replay,) = of_kind(lane, Replay)
    assert len(replay.body) == 18


def test_only_what_changes_is_recorded_inside_the_sample(tmp_path):
    steps = "launch, {repeat: 3, steps: [read: x, {launch: k, args: {gain: 'x[0]'}}]}, finish"
    replays = of_kind(timed(tmp_path, steps, "dispatch=recorded", "recording=update"), Replay)
    assert [step.renewal for step in replays] == [Renewal.AHEAD, *[Renewal.UPDATE] * 3]
    assert all(a.renews == b.renews for a, b in itertools.pairwise(replays[1:]))


def test_recordings_that_are_made_inside_the_sample(tmp_path, driver):
    words = loops(tmp_path, "feeding_back", own=MOVES)
    summary = measure(tmp_path, *driver, *words, "dispatch=recorded", "recording=ahead,again")
    right = assert_verified(summary, "sequence == 'feeding_back' and recording == 'ahead'")
    assert right.foreknowledge.notna().tolist() == (right.recording == "ahead").tolist()


@pytest.mark.gpu
def test_recordings_on_a_card(tmp_path, cuda):
    words = *loops(tmp_path, "feeding_back", own=MOVES), *cuda, "dispatch=recorded"
    ways = "recording=again,update", "engine=native,python", "early_launch=false,true"
    assert_verified(measure(tmp_path, *words, *ways))
    words = hosts_steps.loops(tmp_path / "more", "allocating")
    assert_verified(measure(tmp_path, *words, *cuda, "dispatch=recorded", "recording=update"))
