"""The parts of `capture` that are pure logic."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.capture import folding, layer, repeats, trace, values
from runner.capture.operations import Operation
from runner.capture.slots import Lifespan, Slot
from runner.settings import formulas

LAYER = Path(layer.__file__).parent


def stints(text, waits=""):
    tokens = np.frombuffer(text.encode(), np.uint8)
    found = repeats.stints_by_body(tokens, np.isin(tokens, list(waits.encode())), 100)
    return {bytes(body).decode(): [s.edges.tolist() for s in its] for body, its in found.items()}


def test_an_outer_loop_shows_whatever_the_inner_counts():
    found = stints("s" + "waaar" + "war" + "waaaaar" + "e")
    assert found == {"a": [[2, 3, 4, 5], [10, 11, 12, 13, 14, 15]], "arw": [[1, 6, 9, 16]]}


def test_a_pass_begins_after_a_wait_if_it_can():
    assert stints("f" + "kf" * 3, waits="f") == {"fk": [[1, 3, 5, 7]]}


@given(st.lists(st.integers(0, 2), max_size=60), st.integers(1, 20))
def test_runs_are_all_the_stretches_that_repeat(tokens, period):
    runs = list(repeats.runs_of(np.array(tokens), period)) if len(tokens) >= 2 * period else []
    for at in range(len(tokens) - 2 * period + 1):
        does_repeat = tokens[at : at + period] == tokens[at + period : at + 2 * period]
        assert does_repeat == any(run.start <= at <= run.stop - 2 * period for run in runs)


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ([7, 7, 7], 7),
        ([9, 8, 7], "9 - t"),
        ([0, -2, -4], "-2 * t"),
        ([[1, 2], [11, 12]], "10 * t + u + 1"),
        ([[1, 2, 3], [1, 2, 3]], "u + 1"),
        ([1, 2, 4, 8], "2 ** t"),
        ([64, 32, 16], "64 // 2 ** t"),
        ([0, 1, 0, 1, 0], "(t % 2)"),
        (np.float32([0.25, 0.5, 0.75]), "0.25 * t + 0.25"),
        (np.float32([0.1, 0.7]), "(0.1, 0.7)[t]"),
        ([4, 9], "(4, 9)[t]"),
        ([8, 8, 4, 4, 4, 4], "round_up(6 - t, 4)"),
        (np.float32(0.1) * np.arange(20, dtype="f4"), "float32(0.1) * t"),
        (np.cumsum([0.01] * 50), "0.01 * t + 0.01"),
        ([3, 1, 4], "(3, 1, 4)[t]"),
    ],
)
def test_a_counter_becomes_a_formula_and_anything_else_a_list(numbers, text):
    array = np.array(numbers)
    assert values.written(array, "tu"[: array.ndim]) == (text, "[" in str(text))


@given(st.data(), st.sampled_from(["int8", "uint64", "int64", "float32", "float64"]))
def test_whatever_is_written_gives_the_same_numbers(data, dtype):
    shape = data.draw(st.tuples(st.integers(2, 3), st.integers(2, 4)))
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = data.draw(st.binary(min_size=size, max_size=size) | st.just(bytes(size)))
    numbers = np.frombuffer(raw, dtype).reshape(shape)
    text = str(values.written(numbers, "tu").value)
    again = [formulas.evaluate_numbers(text, {"t": t, "u": u}, "") for t, u in np.ndindex(shape)]
    assert np.array_equal(np.array(again, dtype), numbers.ravel(), equal_nan=True)


def operations_of(launches):
    memory = trace.Memory(1, trace.Family.BUFFER, 4, 0, (), (), 0, 0, False)
    slots, command = (
        [Slot([memory], Lifespan.LASTING) for _ in range(4)],
        trace.Command(0, 0, False),
    )
    return slots, [
        Operation(name, command, tuple(slots[n] for n in used)) for name, *used in launches
    ]


def replayed(nodes, holders, operations):
    for node in nodes:
        if isinstance(node, folding.Swap):
            holders[node.first], holders[node.second] = holders[node.second], holders[node.first]
        elif isinstance(node, folding.Repeat):
            for _ in range(node.count):
                yield from replayed(node.body, holders, operations)
        else:
            yield operations[node.position].verb, tuple(holders[name] for name in node.names)


LAUNCH = st.tuples(st.sampled_from("ab"), st.integers(0, 3), st.integers(0, 3))
LOOPS = st.recursive(
    st.lists(LAUNCH, min_size=1, max_size=3),
    lambda inner: st.builds(
        lambda first, body, order, count: (
            first
            + [
                (
                    name,
                    *(
                        np.linalg.matrix_power(np.eye(4, dtype=int)[order], n)[slot].argmax()
                        for slot in used
                    ),
                )
                for n in range(count)
                for name, *used in body
            ]
        ),
        inner,
        inner,
        st.permutations(range(4)),
        st.integers(2, 5),
    ),
    max_leaves=4,
)


@given(LOOPS)
def test_a_folded_loop_uses_the_same_buffers_and_knows_their_last_names(launches):
    slots, operations = operations_of(launches)
    folded, holders = folding.fold(operations), {slot: slot for slot in slots}
    steps = list(replayed(folded.nodes, holders, operations))
    assert steps == [(operation.verb, operation.slots) for operation in operations]
    assert all(holders[folded.last_names.get(slot, slot)] is slot for slot in slots)


def test_three_buffers_that_take_turns_make_one_pass():
    _, operations = operations_of([("a", n % 3, (n + 1) % 3) for n in range(9)])
    (loop,) = folding.fold(operations).nodes
    assert (loop.count, list(map(type, loop.body))) == (9, [folding.Leaf, *[folding.Swap] * 2])


def test_the_layer_agrees_with_opencls_headers_and_with_its_reader(intel, tmp_path):
    own = (LAYER / "opencl.h").read_text()
    checks = [
        f"offsetof(struct _cl_icd_dispatch, {name}) == {place} * sizeof(void *)"
        for place, name in re.findall(r"(?:CALL|OTHER)\((\d+), (?:[^,]+, )?(cl\w+)", own)
    ]
    checks += [f"{name} == ({value})" for name, value in re.findall(r"(CL_\w+) = ([^,]+),", own)]
    fields = [f"offsetof(struct record, {n}) == {at}" for n, (_, at) in trace.RECORD.fields.items()]
    fields.append(f"sizeof(struct record) == {trace.RECORD.itemsize}")
    fields.append(f"MOST_RECORDS == {trace.MOST_RECORDS}")
    for kind in (trace.Verb, trace.Family, trace.Form):
        fields += [f"{member.name} == {member.value}" for member in kind]
    assert len(checks) > 100
    for header, conditions in (("CL/cl_layer.h", checks), ("layer.h", fields)):
        lines = [f'#include "{header}"', *(f'_Static_assert({c}, "");' for c in conditions)]
        words = "cc", "-fsyntax-only", f"-I{sys.prefix}/include", f"-I{LAYER}", "-xc", "-"
        subprocess.run(words, input="\n".join(lines), text=True, check=True)
