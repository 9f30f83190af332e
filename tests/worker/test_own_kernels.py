import io
import os

import numpy as np
import pytest

from runner.programs import spirv
from tests.support import measure, planted, write

SOURCE = """\
    #include "common.h"
    kernel void mirror(global const int *in, global float *out, local int *row, float factor) {
        size_t x = get_global_id(0), y = get_global_id(1), width = get_global_size(0);
        row[x] = in[y * width + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[y * width + x] = SCALE(row[width - 1 - x]) + OFFSET;
    }
    """
KERNEL = """\
    file: ../src/mirror.cl
    defines: {OFFSET: 1}
    global_size: [4, 2]
    local_size: [4, 1]
    args:
      source: {type: int, access: read, init: ../src/input.npy}
      out:
        type: float
        access: write
        expect: reshape(source, (2, 4))[:, ::-1] * factor + OFFSET
      row: {kind: local, type: int, length: 4}
      factor: {type: float, value: 0.5}
    """


@pytest.fixture
def own(tmp_path):
    data = io.BytesIO()
    np.save(data, np.arange(8) ** 2)
    files = {
        "kernel/mirror.yaml": KERNEL,
        "src/mirror.cl": SOURCE,
        "src/input.npy": data.getvalue(),
    }
    files |= {
        "src/common.h": "#define SCALE(v) ((v) * factor)\n",
        "src/broken.cl": "kernel void mirror() { oops; }",
    }
    return "--config-dir", write(tmp_path / "my configs", files), "kernel=mirror"


def test_everything_can_be_swept(tmp_path, driver, own):
    summary = measure(
        tmp_path,
        *driver,
        *own,
        "kernel.defines.OFFSET=1,2",
        "kernel.args.factor.value=2,0.25",
        "engine=native,python",
    )
    assert summary.verified.tolist() == [True] * 8, summary.reason.tolist()
    assert set(summary.kernel_args_factor_value) == {2, 0.25}
    assert set(summary.kernel_defines_OFFSET) == {1, 2}


def test_mistakes_are_explained(tmp_path, driver, own):
    cases = """\
        kernel: mirror
        sweep:
          cases:
            - {label: log, kernel.file: ../src/broken.cl, kernel.entry: mirror}
            - {label: entry, kernel.entry: miror}
            - {label: type, kernel.args.factor.type: int, kernel.args.factor.value: 2}
            - {label: count, +kernel.args.more.type: int}
            - {label: result, kernel.args.out.expect: source}
            - {label: tolerated, kernel.args.out.expect: source, kernel.args.out.atol: 99}
        """
    write(own[1], {"experiment/mistakes.yaml": cases})
    summary = measure(tmp_path, *driver, *own[:2], "experiment=mistakes").set_index("label")
    unbuilt = "unsupported" if "backend=cuda" in driver else "error"
    assert summary.status.tolist() == [unbuilt, *["error"] * 3, "wrong_result", "ok"]
    assert "identifier 'oops'" in summary.reason["log"].replace('"', "'")
    assert "Did you mean mirror?" in summary.reason["entry"]
    assert "takes a float scalar" in summary.reason["type"]
    assert "lists 5 arguments" in summary.reason["count"]


def test_source_through_a_compiler_and_a_spirv_file(tmp_path, sycl, own, compiler):
    words = "backend=opencl,sycl", *sycl[1:], *own
    summary = measure(
        tmp_path,
        *words,
        "kernel.via=spirv",
        "kernel.args.factor.type=float,long",
        "kernel.args.factor.value=2",
    )
    assert summary.status.tolist() == ["ok", "error"] * 2
    module = spirv.compile_source(
        b"kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }", "", ""
    )
    files = {
        "kernel/twice.spv": module,
        "kernel/twice.yaml": "file: twice.spv\nitems: 3\n"
        "args: {x: {type: int, init: [1, 2, 3], expect: [2, 4, 6]}}",
    }
    write(own[1], files)
    assert measure(tmp_path, *words[:-1], "kernel=twice").verified.tolist() == [True, True]


def test_built_in_kernels_need_no_compiler_where_only_spirv_runs(tmp_path, sycl, own):
    as_on_level_zero = planted(
        tmp_path, "from runner.programs import spirv\nspirv.is_wanted = lambda kernel: True"
    )
    words = *sycl, as_on_level_zero, f"+env.PATH={os.devnull}"
    summaries = (
        measure(tmp_path, *words, "kernel=glob(*)", "kernel.loops=5"),
        measure(
            tmp_path,
            *words,
            "protocol=pingpong,transfer",
            "dispatch=resident",
            "transfer.direction=glob(*)",
        ),
    )
    assert [set(summary.status) for summary in summaries] == [{"ok"}] * 2
    assert "llvm-spirv" in measure(tmp_path, *words, *own).reason[0]


def test_the_host_baseline_computes_the_formula(tmp_path, worker, own):
    summary = measure(
        tmp_path, *own[:2], "backend=numpy", "kernel=mirror,ray_angles,empty,busy", "kernel.loops=2"
    )
    assert summary.status.tolist() == ["ok", "ok", "unsupported", "unsupported"]
    assert summary.verified.isna().all()


def test_spot_checks_of_a_formula_that_is_not_element_wise(tmp_path, intel, own):
    assert measure(tmp_path, *intel, *own, "kernel.args.out.spot_checks=3").verified.all()


def test_an_overrun_that_copies_one_guard_over_another(tmp_path, intel):
    source = "kernel void copy(global int *a, global int *b) { int i = get_global_id(0);"
    source += " b[i] = a[i]; }"
    kernel = (
        "file: copy.cl\nitems: 12\nargs: {a: {type: int, length: 9}, b: {type: int, length: 9}}"
    )
    write(tmp_path, {"kernel/copy.cl": source, "kernel/copy.yaml": kernel})
    summary = measure(tmp_path, *intel, "--config-dir", tmp_path, "kernel=copy")
    assert "past the 9 elements of buffer b" in summary.reason[0]
