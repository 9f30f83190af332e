"""The host's arithmetic gives the same in C, in NumPy and in an exported program."""

import ctypes
import random
import subprocess

import numpy as np
import pytest

from runner import backends
from runner.backends.spec import DeviceInfo
from runner.backends.writing import MeasuredCell
from runner.export.computing import Arithmetic
from runner.measuring.engines.computing import Statements
from runner.measuring.engines.structures import CLane, CStep, load_loop
from runner.protocols.sequence_language.terms import Names, read_term
from runner.script.arithmetic import OPERATIONS, Applied, in_numpy, terms_in
from runner.script.buffers import Buffer
from runner.script.script import Script
from runner.script.steps import Compute
from runner.settings.arguments.buffer import BufferArgument
from tests.support import ROOT, plan

LENGTH = 150  # more than two chunks
DRAWS = np.random.default_rng(0)
READ = {
    "f": DRAWS.normal(size=LENGTH).astype(np.float32),
    "d": DRAWS.normal(size=LENGTH),
    "n": DRAWS.integers(-99, 99, LENGTH).astype(np.int16),
    "u": DRAWS.integers(0, 2**32, LENGTH).astype(np.uint32),
}
TYPES = {"f": "float", "d": "double", "n": "short", "u": "uint"}
BUFFERS = {n: Buffer(BufferArgument(n, type=t, length=LENGTH), "device") for n, t in TYPES.items()}
NAMES = Names((), {"items": 7}, {"a"}, BUFFERS)
A = 2.75
FORMS = (
    *("({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "({} // 0.3)", "({} % 3.3)"),
    *("(-{})", "({} ** 2)", "pow(abs({}), 0.3)", "min({}, {})", "max({}, {})", "({} < {})"),
    *("({} >= {})", "({} == {})", "({} != {})", "where(({} > 0) | ({} < -1), {}, 2)"),
    *("float32({})", "sqrt(abs({}))", "exp(sin({}))", "log(2 + cos({}))", "log2(1 + abs({}))"),
    *("floor({})", "ceil({})", "trunc({})"),
)
FOLDS = "sum", "max", "min", "argmax", "argmin", "mean", "any", "all"


def formula(dice, depth, is_inside=False):
    if not depth:
        single = "a", "items", "0.5", "f[3]", "n[-1]", "d[argmax(f)]"
        return dice.choice(tuple(READ) if is_inside else single)
    if not is_inside and dice.random() < 0.4:
        return f"{dice.choice(FOLDS)}({formula(dice, depth - 1, True)})"
    form = dice.choice(FORMS)
    return form.format(*(formula(dice, depth - 1, is_inside) for _ in range(form.count("{}"))))


FORMULAS = [formula(random.Random(seed), 1 + seed % 3) for seed in range(150)]
FORMULAS += ["dot(f[:64], d[86:])", "sum(f[2:3])", "max(1, a, 2)", "sum(a * n[10:-10] - items)"]
TERMS = [read_term(text, NAMES, "x") for text in FORMULAS]


def by_numpy_itself(text):
    """With none of the product's code."""
    names = vars(np) | {name: numbers.astype(float) for name, numbers in READ.items()}
    names |= {"a": A, "items": 7, "float32": lambda x: np.float64(np.float32(x))}
    names["max"] = lambda *x: np.max(x[0]) if len(x) == 1 else np.max(np.broadcast_arrays(*x), 0)
    names["min"] = lambda *x: np.min(x[0]) if len(x) == 1 else np.min(np.broadcast_arrays(*x), 0)
    names |= {"any": lambda x: float(np.any(x)), "all": lambda x: float(np.all(x))}
    return float(eval(text, names))


def by_the_loop(term):
    scalars, loop = {"a": np.array([A]), "x": np.zeros(1)}, load_loop()
    statements = Statements(Compute("x", term), scalars.get, READ.get)
    listed = statements.array
    step = CStep(op=loop.ops["Compute"], arithmetic=ctypes.addressof(listed), count=len(listed))
    assert loop.replay(ctypes.byref(CLane()), ctypes.byref(step), 1, 0, None, 0, 1) == 0
    return scalars["x"][0]


def by_the_engine_in_python(term):
    return float(in_numpy(term, lambda _: np.array([A]), READ.get)())


def test_the_formulas_use_every_operation():
    used = {inner.operation for t in TERMS for inner in terms_in(t) if isinstance(inner, Applied)}
    assert used == OPERATIONS.keys()


def test_both_engines_agree():
    ours = list(map(by_the_loop, TERMS))
    assert ours == pytest.approx(list(map(by_the_engine_in_python, TERMS)), 1e-9, 1e-9)


def test_formulas_mean_what_they_do_in_numpy():
    # NumPy does no arithmetic on truths.
    plain = [pair for pair in zip(FORMULAS, TERMS, strict=True) if not set(pair[0]) & set("<>=")]
    assert len(plain) > 60
    for text, term in plain:
        assert by_the_loop(term) == pytest.approx(by_numpy_itself(text), 1e-9, 1e-9), text


@pytest.mark.parametrize("work_out", [by_the_loop, by_the_engine_in_python])
@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("sum(n > 0)", (READ["n"] > 0).sum()),
        ("(a > 2) & (a <= 2.75)", 1),
        ("(a < 2) | (a != 2.75)", 0),
        ("f[a * 1000]", READ["f"][-1]),
        ("f[-a]", READ["f"][0]),
        ("max(where(n > 0, 0 * inf, d))", READ["d"][READ["n"] <= 0].max()),
        ("1 / (a - a)", np.inf),
    ],
)
def test_truths_edges_and_numbers_that_are_none(work_out, text, due):
    with np.errstate(all="ignore"):
        assert work_out(read_term(text, NAMES, "x")) == due


def test_an_exported_program_agrees(tmp_path):
    planned, device = plan(), DeviceInfo("made up", "card", "1", "gpu", ":0", "0")
    cell = MeasuredCell(planned.tasks[0].config, Script(BUFFERS, []), planned.inputs, device, "")
    writer = backends.writer("opencl")(cell)
    lines = [
        f'{Arithmetic(writer).statement(Compute("x", t))} printf("%.17g\\n", x_value);'
        for t in TERMS
    ]
    for name, numbers in READ.items():
        numbers.tofile(tmp_path / name)
    (tmp_path / "main.c").write_text(
        "\n".join(
            [
                '#include "support.h"',
                *writer.declarations,
                "int main(void) {",
                *(
                    f'struct {{ char *incoming; }} {n}_buffer = {{read_file("{n}", 0)}};'
                    for n in READ
                ),
                f"a_value = {A};",
                *lines,
                "}",
            ]
        )
    )
    headers = f"-I{ROOT}/runner/export/files", f"-I{ROOT}/runner/measuring/engines"
    build = "cc", "-Wall", "-Werror", *headers, "main.c", "-lm"
    subprocess.run(build, cwd=tmp_path, check=True)
    printed = subprocess.check_output("./a.out", cwd=tmp_path).split()
    assert list(map(float, printed)) == pytest.approx(list(map(by_the_loop, TERMS)), 1e-12)
