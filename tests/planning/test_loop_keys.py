"""What a sequence or a graph says about its kernels, and a kernel's header."""

import pytest

from tests.support import plan, refusal, write

KERNEL = "file: all.cl\nentry: {}\nitems: 64\ndefines: {{GAIN: 2}}\nargs: {}"
FILES = {
    "kernel/all.cl": "kernel void one(global int *x) { *x = GAIN; } kernel void two() {}",
    "kernel/one.yaml": KERNEL.format("one", "{x: {type: int, length: '${kernel.items}'}}"),
    "kernel/two.yaml": KERNEL.format("two", "{x: {type: int, length: '${kernel.items}'}}"),
    "sequence/both.yaml": "steps: [launch: one, launch: two, finish]",
    "graph/both.yaml": "nodes: [{name: a, kernel: one}, {name: b, kernel: two}]",
    "sequence/shapes.yaml": """
        items: 128
        defines: {PART: 4}
        kernels:
          small: {like: one, items: items / PART, defines: {GAIN: 3}}
          filed: {like: ../kernel/two.yaml}
        steps: [launch: one, {launch: small, bind: {x: y}}, launch: filed, finish]
    """,
    "graph/shapes.yaml": """
        items: 128
        kernels: {small: {like: one, items: 32, defines: {GAIN: 3}}, filed: {like: two}}
        nodes: [{name: a}, {name: b, kernel: small, bind: {x: y}}, {name: c, kernel: filed}]
    """,
}
LOOPS = pytest.mark.parametrize("loop", ["sequence", "graph"])


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path, FILES)


def choice(loop, name):
    return f"protocol={loop}", f"{loop}={name}", "kernel=one"


def shapes(folder, *words):
    (task,) = plan(*words, folder=folder).tasks
    kernels = task.config.kernel, *task.config.kernels
    assert all(kernel.global_size == (kernel.args[0].length,) for kernel in kernels)
    return {kernel.name: (kernel.items, int(kernel.defines["GAIN"])) for kernel in kernels}


@LOOPS
def test_one_override_reaches_every_kernel(folder, loop):
    words = choice(loop, "both")
    shared = f"{loop}.items=256", f"{loop}.defines.GAIN=5"
    assert shapes(folder, *words, *shared) == {"one": (256, 5), "two": (256, 5)}
    singly = "kernel.defines.GAIN=6", "kernels.two.defines.GAIN=7"
    assert shapes(folder, *words, *shared, *singly) == {"one": (256, 6), "two": (256, 7)}
    assert f"write {loop}.items=8," in refusal("--config-dir", folder, *words, "kernel.items=8")


@LOOPS
def test_one_file_at_two_shapes(folder, loop):
    words = choice(loop, "shapes")
    assert shapes(folder, *words) == {"one": (128, 2), "small": (32, 3), "filed": (128, 2)}
    assert shapes(folder, *words, "kernels.small.items=5")["small"] == (5, 3)
    assert shapes(folder, f"{loop}=shapes", "kernel=one") == {"one": (64, 2)}  # a plain launch


def test_a_second_shape_follows_the_first(folder):
    words = *choice("sequence", "shapes"), "sequence.items=1024"
    assert shapes(folder, *words)["small"] == (256, 3)
    assert not plan(*words, folder=folder).notes


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("items: 0", "sequence.items (in {}): 0 is too small"),
        ("defines: [A]", "sequence.defines (in {}): ['A'] stands where"),
        ("kernels: [two]", "sequence.kernels (in {}): takes a kernel's keys by name"),
        ("kernels: {tow: {items: 1}}", "(in {}): no step or node uses it. Did you mean two?"),
        ("kernels: {two: {like: on}}", "sequence.kernels.two.like (in {}): launches a kernel"),
        ("kernels: {two: {items: items / 5}}", "sequence.kernels.two.items (in {}): 12.8 is not"),
        ("kernels: {two: {itmes: 1}}", "sequence.kernels.two.itmes (in {}): unknown key"),
        ("kernels: {one: {like: two}}", "(in {}): has the name of the cell's own kernel"),
        ("kernels: {one: {items: 8}}", "(in {}): comes too late for ${{kernel.items}}"),
    ],
)
def test_mistakes_name_the_loops_file(folder, keys, problem):
    write(folder, {"sequence/bad.yaml": f"{keys}\n{FILES['sequence/both.yaml']}"})
    refused = refusal("--config-dir", folder, *choice("sequence", "bad"))
    assert problem.format(folder / "sequence" / "bad.yaml") in refused


def test_only_a_define_that_nothing_uses_gets_a_note(folder):
    write(folder, {"sequence/own.yaml": "steps: [{repeat: PASSES, steps: [launch]}, finish]"})
    defines = "+kernel.defines.PASSES=2", "+kernel.defines.IDLE=1", "sequence.defines.SPARE=1"
    assert plan(*choice("sequence", "own"), *defines, folder=folder).notes == [
        "kernel.defines.IDLE does not occur in all.cl",
        "sequence.defines.SPARE occurs in none of its kernels",
    ]


def test_a_header_is_read_first_and_only_once(tmp_path):
    files = {"kernel/k.yaml": "file: k.cl\nheader: ../first.h\nitems: 1"}
    files |= {"first.h": '#include "once.h"\nint first;', "once.h": "#pragma once\nint once;"}
    write(tmp_path, files | {"kernel/k.cl": '#include "../once.h"\nkernel void k() {}'})
    planned = plan("kernel=k", folder=tmp_path)
    text = planned.inputs[planned.tasks[0].config.kernel.source].decode()
    assert text.count("int once;") == 1
    assert text.index("int first;") < text.index('#line 1 "k.cl"') < text.index("kernel void")
    repeated = {file.written: file.text for file in planned.originals}
    assert "int first;" in repeated["../first.h"]
    assert "int first;" not in repeated["k.cl"]
    write(tmp_path, {"first.h": "int edited;"})
    assert plan("kernel=k", folder=tmp_path).tasks[0].cell_id != planned.tasks[0].cell_id
    missing = refusal("--config-dir", tmp_path, "kernel=k", "kernel.header=none.h")
    assert missing.startswith("kernel.header (on the command line): there is no file")
