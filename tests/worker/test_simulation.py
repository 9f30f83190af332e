"""What NumPy says that a sample leaves in its buffers, with no driver."""

import random

import numpy as np
import pytest
import yaml

from runner.errors import WrongResult
from runner.measuring.records.gaps import Output
from runner.measuring.worker.evidence import Fault, Result
from runner.measuring.worker.measure import script_of
from runner.measuring.worker.prediction import Prediction
from tests.sequences.test_loops import ADD, ARGS, HALVING, WINDOWS, random_program
from tests.support import own_kernel, plan, target

NO_FORMULA = "kernel.args.y.expect=null"


def predictions(_, folder, *words):
    planned = plan(*words, folder=folder)
    made = (script_of(task.config, target(planned, task)) for task in planned.tasks)
    return [Prediction(script, planned.inputs) for script in made]


@pytest.fixture
def predicted(tmp_path):
    def predict(sequence, *words, args=ARGS):
        """`sequence` is a whole file, or one line that lists its steps."""
        text = sequence if "\n" in sequence else f"steps: [{sequence}]"
        (only,) = predictions(*own_kernel(tmp_path, ADD, args, s=text), *words)
        return only

    return predict


def numbers(model):
    """None stands for one that is not known."""
    values = model.data.view("i4").tolist()
    known = [-1] * len(values) if model.known is None else model.known.view("i4")
    return [value if mask == -1 else None for value, mask in zip(values, known, strict=True)]


class RightDevice:
    """As much of a workspace as a prediction reads. It holds just what was predicted."""

    def __init__(self, prediction):
        self.buffers, self.copies = (
            {name: model.data.copy() for name, model in models.items()}
            for models in (prediction.models, prediction.fetched)
        )
        self.read, self.incoming = self.buffers.__getitem__, self.copies.__getitem__


def test_random_programs_end_as_plain_python_says(tmp_path):
    generator = random.Random(2)
    programs = {f"p{number}": random_program(generator) for number in range(24)}
    found = predictions(*own_kernel(tmp_path, ADD, ARGS, **programs))
    for text, prediction in zip(programs.values(), found, strict=True):
        (ending,) = prediction.script.endings
        buffers = yaml.load(text, yaml.BaseLoader)["buffers"]
        for name, buffer in buffers.items():
            due, held_by = list(map(int, buffer["expect"])), ending.get(name, name)
            model = prediction.models.get(held_by)  # there is none unless some step uses it
            untouched = list(map(int, buffers[held_by]["init"]))
            assert (numbers(model) if model else untouched) == due, text
            assert numbers(prediction.finals[held_by]) == due, text


@pytest.mark.parametrize(("limit", "passes"), [(45, 1), (35, 2), (25, 3), (-99, 9)])
def test_a_loop_with_swaps_ends_in_the_pass_that_meets_its_test(predicted, limit, passes):
    args = ARGS.replace("init: i", "init: 50 + i") + "loops: 1"
    prediction = predicted(HALVING.replace("below: loops", f"below: {limit}"), args=args)
    left = [50 + i - 10 * passes for i in range(8)]
    source, result = ("y", "x") if passes % 2 else ("x", "y")
    assert numbers(prediction.models[source]) == left
    assert numbers(prediction.models[result]) == [number + 1000 for number in left]
    assert numbers(prediction.fetched["x"]) == [left[0], *[None] * 7]
    assert numbers(prediction.fetched["y"]) == numbers(prediction.models[result])


def test_nothing_that_is_written_is_known_once_a_loops_end_is_not(predicted):
    loop = "{repeat: 3, until: {buffer: y, equals: 0}, steps: [launch, read: y]}"
    prediction = predicted(f"{loop}, {{fill: y, value: 1}}, finish", NO_FORMULA)
    assert numbers(prediction.models["y"]) == [None] * 8
    assert numbers(prediction.models["x"]) == [*range(8)]
    assert not prediction.fetched
    assert not prediction.is_telling


@pytest.mark.parametrize(
    ("steps", "name", "due"),
    [
        ("{fill: y, offset: 6, value: 3}", "y", [*[None] * 6, 3, 3]),
        ("{copy: y, to: x, length: 2, to_offset: 1}", "x", [0, None, None, 3, 4, 5, 6, 7]),
        ("{copy: y, to: x}, {write: x, offset: 5}", "x", [*[None] * 5, 5, 6, 7]),
        ("{copy: x, to: y, length: 3}", "y", [0, 1, 2, *[None] * 5]),
    ],
)
def test_what_no_formula_gives_is_unknown_byte_by_byte(predicted, steps, name, due):
    assert numbers(predicted(f"launch, {steps}, finish", NO_FORMULA).models[name]) == due


def test_a_read_keeps_what_the_buffer_held_then(predicted):
    prediction = predicted("launch, {read: y, offset: 6}, {fill: y, value: 0}, finish")
    assert numbers(prediction.fetched["y"]) == [*[None] * 6, 7, 8]
    assert numbers(prediction.models["y"]) == [0] * 8


@pytest.mark.parametrize(
    ("steps", "outputs"),
    [
        ("write: x, launch", {"y"}),
        ("{fill: x, value: 1}, launch", {"x", "y"}),
        ("{fill: x, value: 1, length: 7}, launch", {"y"}),
        ("read: y, launch", set()),
    ],
)
def test_only_what_is_overwritten_whole_and_unread_may_be_poisoned(predicted, steps, outputs):
    assert predicted(f"{steps}, finish").outputs == outputs


def test_a_window_changes_its_own_bytes_and_any_other_change_is_named(predicted):
    prediction = predicted(WINDOWS.format(256))
    due = np.full(256, 0x01010101)
    due[32:40] = due[64:72] = 0x01010102
    assert numbers(prediction.models["arena"]) == due.tolist()
    prediction.compare(RightDevice(prediction))
    for byte, problem in ((160, "arena changed at byte 160"), (260, "arena from byte 256: 1 of 8")):
        device = RightDevice(prediction)
        device.buffers["arena"][byte] += 1
        with pytest.raises(WrongResult, match=problem):
            prediction.compare(device)


@pytest.mark.parametrize(
    ("side", "problem"), [("buffers", "^buffer y: 1 of 8"), ("copies", "^the host's copy of y: 1")]
)
def test_one_wrong_number_refutes_it(predicted, side, problem):
    prediction = predicted("launch, read: y")
    device = RightDevice(prediction)
    assert not prediction.is_refuted(device, 0)
    getattr(device, side)["y"][12] += 1
    assert prediction.is_refuted(device, 0)
    with pytest.raises(WrongResult, match=problem):
        prediction.compare(device)


def test_a_wrong_end_is_named(predicted):
    prediction = predicted("steps: [launch, finish]\nexpect: {y: x + 2}")
    with pytest.raises(WrongResult, match=r"^at the end, buffer y: 8 of 8"):
        prediction.compare(RightDevice(prediction))


@pytest.mark.parametrize(
    ("after", "is_telling", "hides_mistakes"),
    [
        ("flush", True, False),
        ("{fill: y, length: 1, value: 0}", True, False),
        ("{fill: y, offset: 2, value: 0}", True, True),
        ("{fill: y, value: 0}", False, True),
        ("{copy: x, to: y}", False, True),
    ],
)
def test_a_fill_or_a_copy_vouches_for_no_kernel(predicted, after, is_telling, hides_mistakes):
    prediction = predicted(f"launch, {after}, finish")
    assert prediction.is_telling == is_telling
    assert prediction.hides_mistakes_in(Output("k", "y")) == hides_mistakes


@pytest.mark.parametrize(
    ("kind", "formula", "fault"),
    [
        ("float", "2 * v", Fault.OVERFLOWED),
        ("float", "v / 2", Fault.VANISHED),
        ("int", "v // 2", Fault.VANISHED),
        ("float", "v / 2 + 0.5", Fault.LEVELLED),
    ],
)
def test_many_passes_spoil_the_evidence_that_a_few_give(predicted, kind, formula, fault):
    args = f"items: 8\nargs: {{v: {{type: {kind}, init: 100 + i, expect: {formula}}}}}"
    for passes, due in ((3, None), (200, fault)):
        steps = f"{{repeat: {passes}, steps: [launch]}}, read: v"
        prediction = predicted(steps, args=args)
        assert prediction.fault_of(Output("k", "v"), ["v"]) == due
        assert prediction.is_telling == (due is None)
        wrong = predicted(steps, args=args.replace(formula, f"({formula}) * 3"))
        assert prediction.is_refuted(RightDevice(wrong), 0) == (due is None)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize(("atol", "fault"), [(0, None), (7, Fault.LEVELLED)])
def test_large_integers_that_differ_have_not_levelled_out(dtype, atol, fault):
    values = 2**60 + np.arange(8, dtype=dtype)
    assert Result(values, 1e-5, atol, is_meant=False, before=values).fault(False) == fault


def test_a_formula_is_unknown_only_if_it_names_unknown_numbers(predicted):
    outputs = {"vague": "null", "from_vague": "x + 1", "from_nothing": "i"}
    args = "items: 8\nargs:\n  x: {type: int, access: read}\n"
    args += "".join(
        f"  {n}: {{type: int, access: write, expect: {e}}}\n" for n, e in outputs.items()
    )
    steps = "launch, {copy: vague, to: x, length: 1}, launch, finish"
    models = predicted(steps, args=args).models
    assert numbers(models["from_vague"]) == [None] * 8
    assert numbers(models["from_nothing"]) == [*range(8)]
