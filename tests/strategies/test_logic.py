"""The parts of requests and wrappers that need no driver."""

import ctypes
import subprocess

import numpy as np
import pytest

from runner.measuring.engines.structures import CComparison
from runner.programs import c_text
from runner.script.requests import Comparison, versions_of
from tests.strategies.test_rewrites import ADD, ADD_ARGS
from tests.support import ROOT, own_kernel, script


@pytest.fixture(scope="module")
def compared_in_c(tmp_path_factory):
    library = tmp_path_factory.mktemp("c") / "comparison.so"
    source = '#include "comparison.h"\nvoid *function = first_difference;'
    command = (
        "cc",
        "-shared",
        "-fPIC",
        f"-I{ROOT}/runner/measuring/engines",
        "-xc",
        "-",
        "-o",
        library,
    )
    subprocess.run(command, input=source, text=True, check=True)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3)
    return prototype(ctypes.c_void_p.in_dll(ctypes.CDLL(library), "function").value)


@pytest.mark.parametrize("name", ["i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
def test_c_and_numpy_compare_alike(compared_in_c, name):
    dtype, generator, verdicts = np.dtype(name), np.random.default_rng(0), set()
    special = [0, 1, 3, 4, -1, 100] + [np.inf, -np.inf, np.nan, 1.001, 1e-6] * (dtype.kind == "f")
    pool = np.append(
        np.array(special).astype(dtype), np.full(dtype.itemsize, 255, "u1").view(dtype)
    )
    for _ in range(400):
        found, due = (generator.choice(pool, 3).view(np.uint8) for _ in "ab")
        limits = [float(generator.choice(own)) for own in ([0, 0.01], [0, 1.5], [0, 3])]
        how = Comparison(dtype, dtype.itemsize, generator.random(2) < 0.7, *limits)
        fields = how.mask.ctypes.data, how.start, 2, dtype.itemsize, ord(dtype.kind), *limits
        in_c = compared_in_c(ctypes.byref(CComparison(*fields)), found.ctypes.data, due.ctypes.data)
        assert how.first_difference(found, due) == (None if in_c < 0 else in_c)
        verdicts.add(in_c < 0)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("init", "versions"),
    [("i", [[0, 1, 2], [2, 0, 1], [1, 2, 0]]), ("null", [[0] * 3, [1] * 3, [2] * 3]), ("5", None)],
)
def test_inputs_that_are_not_random_differ_too(tmp_path, init, versions):
    own = own_kernel(tmp_path, ADD, ADD_ARGS.replace("random", init))
    buffer = script(*own, "protocol=pingpong", "kernel.items=3").buffers["x"]
    assert (buffer.variation and versions_of(buffer, {}).view("i4").tolist()) == versions


def test_any_text_stays_text_in_c(tmp_path):
    texts = ['"); system("x', "*/ int x; /*", "a\\", "??/\n#error", "%s µs 7", "/*/"]
    lines = [
        f"/* {c_text.comment(text)} */ fputs({c_text.string(text)}, stdout);" for text in texts
    ]
    source = "#include <stdio.h>\nint main(void) {\n" + "\n".join(lines) + "\n}"
    command = "cc", "-trigraphs", "-Wall", "-Werror", "-xc", "-", "-o", tmp_path / "program"
    subprocess.run(command, input=source, text=True, check=True)
    assert subprocess.check_output(tmp_path / "program", text=True) == "".join(texts)
