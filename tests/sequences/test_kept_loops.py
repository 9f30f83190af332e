"""Loops stay loops through the strategies, and mean what their passes would, one after another."""

import functools
import itertools
import subprocess
from dataclasses import replace

import pytest

from runner import strategies
from runner.errors import Unsupported
from runner.export.program import Origin, write_program
from runner.measuring.worker.measure import script_of
from runner.programs import c_text
from runner.programs.wrapping import wrapper_source
from runner.script import loops
from runner.script.expressions import Expressions
from runner.script.indexed import formula_of
from runner.script.layout import lay_out
from runner.script.loops import Nest
from runner.script.paths import follow
from runner.script.script import Lane
from runner.script.steps import DriverStep, Flush, Launch, Loop, calls_of
from runner.settings.schema import Sync
from tests.rendering import render_step
from tests.sequences.random_loops import DESCRIPTION, EVERYTHING, SOURCE, WORK, random_loop
from tests.support import assert_verified, measure, own_kernel, plan, script, target

WAYS = {
    "direct": {"access": "direct", "memory": "coherent"},
    "map": {"access": "map"},
    "poll": {"sync": Sync("poll")},
    "flush": {"sync": Sync("flush")},
    "spin": {"access": "direct", "sync": Sync("spin")},
    "gated": {"access": "direct", "dispatch": "gated"},
}
COUNTER = "kernel void k(global int *x, int t) { x[get_global_id(0)] += t; }"
COUNTER_ARGS = (
    "items: 64\nargs: {x: {type: int, init: random, expect: x + t}, t: {type: int, value: 1}}"
)
COUNTED = "steps: [write: x, {repeat: 1000, index: t, steps: [{launch: k, args: {t: t}}]}, read: x]"
NESTED = """
    steps:
      - write: x
      - {repeat: 20, steps: [{repeat: 32, steps: [launch]}, {fill: x, value: 1, length: 1}]}
      - read: x
    """


def random_sweep(folder, seeds, verbs):
    return own_kernel(
        folder, SOURCE, DESCRIPTION, **{f"s{n}": random_loop(n, verbs) for n in seeds}
    )


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Random loops as they are written, each with its config and target."""
    cells = []
    for verbs, seeds in ((EVERYTHING, range(14)), (WORK, range(4))):
        _, folder, *words = random_sweep(tmp_path_factory.mktemp("loops"), seeds, verbs)
        planned = plan(*words, folder=folder)
        targets = ((task.config, target(planned, task)) for task in planned.tasks)
        cells += [(script_of(config, made_for), config, made_for) for config, made_for in targets]
    return cells


def on_the_longest_way(rewritten):
    """With events numbered in order of their use, and no flush straight after another."""
    placed, numbers = lay_out(rewritten).lanes[0], {}
    place, lines = 0, []
    while place < len(placed):
        one = placed[place]
        place += 1 + one.skip * (type(one.step).__name__ == "Jump")
        if one.event is not None:
            assert one.event not in numbers  # or the earlier one would never be released
            numbers[one.event] = len(numbers)
        one = replace(one, event=numbers.get(one.event), after=tuple(map(numbers.get, one.after)))
        fields = {
            n: v
            for n, v in vars(one.step).items()
            if n not in ("call", "body", "event", "after", "position")
        }
        line = render_step(one), fields, [call.windows for call in calls_of(one.step)]
        if not (isinstance(one.step, Flush) and line in lines[-1:]):
            lines.append(line)
    return lines


@pytest.mark.parametrize("way", WAYS)
def test_a_loop_is_rewritten_as_its_passes_would_be(written, way):
    kept = 0
    for loop, config, made_for in written:
        rewrite = functools.partial(
            strategies.rewrite, config=replace(config, **WAYS[way]), target=made_for
        )
        flat = replace(loop, lanes=[Lane(loop.lanes[0].flat.timed)])
        try:
            expected = on_the_longest_way(rewrite(flat))
        except Unsupported as reason:
            with pytest.raises(Unsupported) as refusal:
                rewrite(loop)
            assert str(refusal.value) == str(reason)
            continue
        (lane,) = (rewritten := rewrite(loop)).lanes
        assert on_the_longest_way(rewritten) == expected
        kept += any(isinstance(step, Loop) for step in (*lane.before, *lane.timed))
    assert kept >= 3


def test_a_recording_has_each_launch_in_its_turn(written):
    def launches(loop):
        calls = (call for _, step in follow(loop.work()) for call in calls_of(step))
        return [(call.kernel, call.buffers, call.windows) for call in calls]

    for loop, config, made_for in written:
        recorded = strategies.rewrite(loop, replace(config, dispatch="recorded"), made_for)
        assert launches(recorded) == launches(loop)
        assert not any(isinstance(step, Launch) for step in recorded.work())


def test_only_the_pass_that_is_waited_for_keeps_its_event(tmp_path):
    steps = "steps: [{repeat: 9, steps: [{launch: k, event: done}]}, wait: done]"
    loop = script(*own_kernel(tmp_path, COUNTER, COUNTER_ARGS, s=steps))
    assert [type(step).__name__ for step in loop.lanes[0].timed] == ["Loop", "Launch", "Wait"]
    events = [step.event for step in loop.work() if isinstance(step, DriverStep)]
    assert [event is not None for event in events] == [False] * 8 + [True, False]


class InC(Expressions):
    """Counts the values that needed a table."""

    has_doubles, tables = True, 0

    def index_name(self, index):
        return index

    def address_in(self, table, hint):
        self.tables += 1
        return f"{c_text.string(table.values.tobytes())} + {table.place}"

    def load(self, kind, address):
        return f"*({kind} *)({address})"


PLAIN = [
    *("t - (u - 1)", "-(t + u) * -2", "t * 10**3 * 10**3 * 10**4", "2 ** (t + 30)", "(t + u) ** 2"),
    *("(t + u) // 2 % 3", "t << u | 1", "t & u ^ 5", "(t > u) * 2", "where(t * u, t, n)"),
    *("min(t, n) - max(u, 2)", "abs(t - u)", "round_up(t + u, n)", "ceil(t / n)", "6 * t / 3"),
]
OTHERS = ["(t - 3) // 2", "(u - t) % n", "argmax((t, u, n))", "3 ** 39 // (t + 1)", "rint(t / 2)"]


def test_formulas_give_the_same_in_c(tmp_path):
    outer = Loop("t", 7, ())
    nest = Nest((outer, Loop("u", 0, (), formulas=formula_of("stop", "t", {}, "t"))))
    values, formulas = InC(nest), [formula_of("x", f, {"n": 3}, "tu") for f in PLAIN + OTHERS]
    texts = [values.whole(formula, "x", 0) for formula in formulas]
    assert values.tables == len(OTHERS)
    prints = "".join(f'printf("%ld ", (long)({text}));' for text in texts)
    source = "#include <math.h>\n#include <stdio.h>\nint main(void) {"
    source += f"for (int t = 0; t < 7; t++) for (int u = 0; u < t; u++) {{{prints}}}}}"
    command = "cc", "-Wall", "-Werror", "-ftrapv", "-xc", "-", "-lm", "-o", tmp_path / "program"
    subprocess.run(command, input=source, text=True, check=True)
    expected = (str(f.at(one)) for one, (f,) in itertools.product(nest.passes(), formulas))
    assert subprocess.check_output(tmp_path / "program", text=True).split() == list(expected)


def test_a_wrapper_and_a_program_have_the_loop(tmp_path):
    _, folder, *words = own_kernel(tmp_path, COUNTER, COUNTER_ARGS, counted=COUNTED, nested=NESTED)
    planned = plan(*words, "dispatch=enqueue,recorded,fused,resident", folder=folder)
    for task in planned.tasks:
        made_for = target(planned, task)
        origin = Origin(task, planned.inputs, made_for.device, "", True, 1, {}, [])
        files = write_program(origin).files
        code = b"".join(text for name, text in files.items() if name.endswith(("main.c", ".cl")))
        assert files["main.c"].count(b"\n") < 200
        assert b"for (int t = " in code or b"for (int ll_" in code or b"for (int pass" in code


def test_a_wrapper_takes_the_index_of_a_loop_around_it(tmp_path):
    steps = """
        steps:
          - repeat: 50
            index: t
            steps: [{repeat: 9, index: u, steps: [{launch: k, args: {t: 9 * t + u}}]}, read: x]
        """
    fused = script(*own_kernel(tmp_path, COUNTER, COUNTER_ARGS, s=steps), "dispatch=fused")
    (launch,) = (step for step in loops.leaves(fused.lanes[0].timed) if isinstance(step, Launch))
    assert [call.kernel.args[-1].value for call in fused.calls()] == list(range(50))
    inputs = {launch.call.kernel.calls[0].kernel.source: COUNTER.encode()}
    assert b"(int)(9 * ll_arg_t_2 + ll_at_u)" in wrapper_source(launch.call.kernel, inputs)


def test_counted_and_nested_loops_run_fused(tmp_path, driver):
    words = own_kernel(tmp_path, COUNTER, COUNTER_ARGS, counted=COUNTED, nested=NESTED)
    summary = measure(tmp_path, *driver, *words, "dispatch=fused,resident")
    assert summary.status.tolist() == ["ok"] * 4
    assert summary.verified[summary.sequence == "counted"].all()
    assert sorted(summary.launches_per_wait) == [640, 640, 1000, 1000]


def test_wrappers_give_what_the_loops_do(tmp_path, driver):
    """Each cell is held to its loop as it is written, and so needs no `expect`."""
    for verbs, seeds, way in ((EVERYTHING, range(6), "fused"), (WORK, range(4), "resident")):
        summary = measure(
            tmp_path, *driver, *random_sweep(tmp_path / way, seeds, verbs), f"dispatch={way}"
        )
        assert set(summary.status) == {"ok"}, summary.reason.dropna().tolist()


def test_a_wrapper_has_a_table_for_what_it_cannot_work_out(tmp_path, driver):
    source = """
        typedef struct { char a; float b; } P;
        kernel void k(P p, int2 v, local int *row, constant int *c, global float *sum) {
            row[0] = v.x * v.y + *c;
            *sum += p.a * p.b + row[0];
        }"""
    described = """
        items: 1
        local_size: [1]
        args:
          p: {fields: {a: {type: char, value: 2}, b: {type: float, value: 0}}}
          v: {type: int2, value: 0}
          row: {kind: local, type: int}
          c: {type: int, access: read}
          sum: {type: float, expect: sum + p.a * p.b + v.x * v.y + c}
        """
    steps = """
        buffers: {wide: {type: int, length: 1024, init: i}, bytes: {type: uchar2, length: 300}}
        steps:
          - repeat: 300
            index: t
            steps:
              - launch: k
                args: {p: {b: t / 8}, v: [t % 7, 10], row: 1 + t}
                bind: {c: {buffer: wide, offset: t % 8 * 128}}
              - {fill: bytes, offset: t, length: 1, value: [t % 9, t // 2]}
          - read: sum
        """
    words = own_kernel(tmp_path, source, described, s=steps)
    assert_verified(measure(tmp_path, *driver, *words, "dispatch=fused,resident"))
