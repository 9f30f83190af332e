"""Formulas, numbers, data files and headers mean what their author meant."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import runner
from runner.backends.numpy.driver import _quickest
from runner.errors import UsageError
from runner.settings import formulas
from runner.settings.arguments.data_types import Part
from runner.settings.keys import trees
from tests.planning.caching import with_folders_read_once
from tests.support import assert_verified, measure, plan, write
from tests.synthetic import made_up_run


def values(found, key):
    return [trees.get(task.settings, key) for task in found.tasks]


def test_max_tells_a_right_kernel_from_a_wrong_one(tmp_path, intel):
    source = """
        kernel void relu(global const float *x, global float *out) {
            out[get_global_id(0)] = max(x[get_global_id(0)], 0.0f);
        }
        kernel void peak(global const float *x, global float *out) { out[get_global_id(0)] = 31; }
        """
    kernel = """
        file: relu.cl
        items: 64
        args:
          x: {type: float, access: read, init: i - 32}
          out: {type: float, access: write, expect: "max(x, 0)"}
        """
    write(tmp_path, {"kernel/relu.cl": source, "kernel/relu.yaml": kernel})
    words = "--config-dir", tmp_path, "kernel=relu", "kernel.entry=relu,peak"
    assert measure(tmp_path, *intel, *words).status.tolist() == ["ok", "wrong_result"]


CALLS = [
    *("max(x, 0.5f)", "min(x, y)", "round(x)", "rint(x)", "trunc(x)", "ceil(x)", "floor(x)"),
    *("sign(x)", "fabs(x)", "fmod(x, y)", "fmax(x, y)", "clamp(x, -1.0f, 1.0f)", "step(x, y)"),
    *("mix(x, y, 0.25f)", "smoothstep(0.0f, 2.0f, x)", "mad(x, y, x)", "pow(y, x)", "rsqrt(y)"),
    *("exp10(x)", "erf(x)", "atan2(x, y)", "copysign(y, x)", "hypot(x, y)", "cbrt(x)"),
    "select(x, y, x > 0)",
]


def test_the_same_text_is_right_as_a_formula_and_in_opencl_c(tmp_path, intel):
    outputs = "".join(f", global float *o{n}" for n in range(len(CALLS)))
    body = "".join(f"o{n}[i] = {call};" for n, call in enumerate(CALLS))
    source = f"""kernel void all_of(global const float *xs, global const float *ys{outputs}) {{
        size_t i = get_global_id(0); float x = xs[i], y = ys[i]; {body} }}"""
    kernel = "file: all_of.cl\nitems: 16\nargs:\n"
    kernel += "  x: {type: float, access: read, init: i / 2 - 4}\n"
    kernel += "  y: {type: float, access: read, init: 1.25 + i % 3}\n"
    kernel += "".join(
        f"  o{n}: {{type: float, access: write, expect: '{call}'}}\n"
        for n, call in enumerate(CALLS)
    )
    write(tmp_path, {"kernel/all_of.cl": source, "kernel/all_of.yaml": kernel})
    assert_verified(measure(tmp_path, *intel, "--config-dir", tmp_path, "kernel=all_of"))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("max(x)", 200),
        ("max(x, 100, 150)", [200, 150, 150, 150]),
        ("min(reshape(x, (2, 2)), axis=1)", [100, 3]),
        ("argmin(reshape(x, (2, 2)), axis=0)", [1, 1]),
        ("sum(reshape(x, (2, 2)), 1)", [300, 7]),
        ("(x + x) // 2", [200, 100, 4, 3]),
        ("mad(x, x, x)", [40200, 10100, 20, 12]),
        ("(x > 3) + (x > 150)", [2, 1, 1, 0]),
        ("-(x > 3) - ~((x > 3) & (x < 150))", [-2, -1, -1, -1]),
        ("sum(x[~(x > 4)])", 7),
        ("(uint32(1 << 31) ^ x) * 2 >> 1", [200, 100, 4, 3]),
        ("((uint32(2**31) ^ (x & 15)) * 2) >> 1", [8, 4, 4, 3]),
        ("(x + 1) * uint32(2**31) >> 31", [1, 1, 1, 0]),
        ("sum(x[(x > 3) * (x < 150)])", 104),
        ("(x + 1) * 0.1 * float32(1)", [201 * 0.1, 101 * 0.1, 5 * 0.1, 4 * 0.1]),
        ("round_up(x, 64)", [256, 128, 64, 64]),
        ("(uint64(2**63) ^ x) + int8(-3) - 2**63", [197, 97, 1, 0]),
        ("x * float32(0.1) == float32(x) * float32(0.1)", [True] * 4),
    ],
)
def test_reductions_and_narrow_integers(formula, expected):
    formulas.check_formula(formula, {}, "expect", ["x"])
    assert formulas.bind(formula, {"x": np.uint8([200, 100, 4, 3])})().tolist() == expected


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("ceil(items / 48) * 48", 96),
        ("max(items >> 1, N)", 32),
        ("N + 1", 9),  # 010 is octal to the compiler
        ("2**63 - 1", 2**63 - 1),
        ("round(2.5) + log2(items)", 9),
    ],
)
def test_sizes_and_scalars_have_the_same_functions(formula, expected):
    found = plan("+kernel.defines.N=010", f"+kernel.args.n={{type:long,value:'{formula}'}}")
    assert values(found, "kernel.args.3.value") == [expected]


@with_folders_read_once
@given(st.integers(1, 40), st.integers(1, 40), st.integers(-7, 7).filter(bool), st.booleans())
def test_sorting_a_range_keeps_its_values(start, stop, step, reverse):
    if expected := sorted(range(start, stop, step), reverse=reverse):
        word = f"batch=sort(range({start},{stop},{step}),reverse={reverse})"
        assert values(plan(word), "batch") == expected


@pytest.mark.parametrize(
    ("word", "key", "expected"),
    [
        ("batch=sort(range(7,0,-3))", "batch", [1, 4, 7]),
        ("batch=int(range(1.5,5,1.5))", "batch", [1, 3, 4]),
        ("batch=range(1,3),8", "batch", [1, 2, 8]),
        ("batch=pow2(300,1e3)", "batch", [512]),
        ("idle_us=range(0.3,0.9,0.3)", "idle_us", [0.3, 0.6]),
        ("kernel.args.a.init=sort(random)", "kernel.args.0.init", ["sort(random)"]),
        ("kernel.args.a.init=sort(2,1e0,reverse=false)", "kernel.args.0.init", ["1.0", "2"]),
        ("kernel.global_size=[min(items,8)]", "kernel.global_size", [[8]]),
    ],
)
def test_sweep_functions(word, key, expected):
    assert values(plan(word), key) == expected


def test_a_number_with_a_leading_zero_is_spelt_out(tmp_path):
    assert "096 is read as 96" in plan("protocol=transfer", "transfer.bytes=4,096").notes[0]
    assert "024 is read as 20, as in C" in plan("+kernel.defines.b=1,024").notes[0]
    write(tmp_path, {"experiment/e.yaml": "kernel.global_size: [1,024]\nlabel: 007"})
    (note,) = plan("experiment=e", folder=tmp_path).notes
    assert note.startswith("kernel.global_size: 024 is read as 24")


def test_defines_in_any_spelling_become_columns(tmp_path):
    words = "+kernel.defines.MASK=0xFF,020", "+kernel.defines.ONE=1u,1.0f"
    summary = runner.load(made_up_run(tmp_path / "run", [*words, "rounds=1"], lambda _: 10))
    assert set(summary.kernel_defines_MASK) == {255, 16}
    assert set(summary.kernel_defines_ONE) == {"1u", "1.0f"}


def test_an_empty_section_undoes_no_key(tmp_path):
    write(tmp_path, {"experiment/e.yaml": "queue.count: 2\nqueue:\n  # profiling: true"})
    assert values(plan("experiment=e", folder=tmp_path), "queue.count") == [2]


def data_of(tmp_path, name, content, c_type="int", items=4):
    write(tmp_path, {name: content})
    words = f"kernel.args.a.init={tmp_path / name}", f"kernel.args.a.type={c_type}"
    found = plan(*words, f"kernel.items={items}")
    return np.load(io.BytesIO(found.inputs[values(found, "kernel.args.0.init")[0]])).tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.csv", "1.0,2.0,3.0,4.0"),
        ("DATA.CSV", b'\xef\xbb\xbf"1",2\r\n3, 4e0\r\n'),
        ("d.tsv", "1\t2\n3\t4\n"),
        ("d.Txt", "1 2  3\t4\n\n"),
        ("d.BIN", np.int32([1, 2, 3, 4]).tobytes()),
    ],
)
def test_data_files(tmp_path, name, content):
    assert data_of(tmp_path, name, content) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("c_type", "text", "expected"),
    [("ulong", f"{2**64 - 1}, 0x1", [2**64 - 1, 1]), ("float", "inf, -.inf", [np.inf, -np.inf])],
)
def test_lists(c_type, text, expected):
    found = plan(f"kernel.args.a.init=[{text}]", f"kernel.args.a.type={c_type}", "kernel.items=2")
    stored = found.inputs[values(found, "kernel.args.0.init")[0]]
    assert np.load(io.BytesIO(stored)).tolist() == expected


def npy_with_header(old, new):
    stream = io.BytesIO()
    np.save(stream, np.int32([1, 2, 3, 4]))
    return stream.getvalue().replace(old, new)


def test_large_integers_stay_exact(tmp_path):
    assert data_of(tmp_path, "d.csv", f"{2**64 - 1},1.0", "ulong", 2) == [2**64 - 1, 1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("d.csv", "value\n1\n2\n3\n4", "header row"),
        ("d.csv", "0\n1\n2\n3\n4", "header row"),
        ("d.csv", "1;2;3;4", "semicolon"),
        ("d.csv", "1,5;2,5\n3,5;4,5", "semicolon"),
        ("d.csv", "1,5\n2,5\n3,5\n4,5", "decimal comma"),
        ("d.csv", '"1,5","2,5","3,5","4,5"', "decimal comma"),
        ("d.csv", "1,5\n2\n3,5\n4", "decimal point"),
        ("d.tsv", "1,5\t2,5\t3\t4", "decimal comma"),
        ("d.csv", "1,2,\n3,4,", "empty cell"),
        ("d.csv", "1\t2\t3\t4", "not split at spaces or tabs"),
        ("d.csv", "1\n2\nn/a\n4", "row 3, column 1 is 'n/a'"),
        ("d.csv", "1,2,3,4".encode("utf-16"), "UTF-8"),
        ("d.csv", "1,2,3.5,4", "holds 3.5, which is no int32"),
        ("d.csv", "", "does not hold int32 numbers"),
        ("d.bin", np.int64([1, 2, 3, 4]).tobytes(), "another size"),
        ("d.npy", b"1,2,3,4", "numpy.save"),
        ("d.npy", npy_with_header(b"(4,)", b"(4, "), "numpy.save"),
        ("d.npy", npy_with_header(b"(4,), }" + b" " * 14, b"(999999999999999,), }"), "numpy.save"),
        ("d.xlsx", b"PK", "no known format"),
    ],
)
def test_data_that_cannot_be_read_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(UsageError) as refusal:
        data_of(tmp_path, name, content)
    assert cause in str(refusal.value)
    assert name in str(refusal.value)


GAIN = {
    "kernel/gain.yaml": """
        file: gain.cl
        items: 4
        options: -I "../my headers" -cl-mad-enable
        args: {out: {type: int, access: write, expect: 3}}
        """,
    "kernel/gain.cl": """
        /*
        #include "absent.h"
        */
        #include <gain.h>
        kernel void gain(global int *out) { out[get_global_id(0)] = GAIN; }
        """,
    "my headers/gain.h": '#include "base.h"\n#define GAIN (BASE + 1)',
    "my headers/base.h": "#define BASE 2 /* the first */",
}


def test_headers_of_an_include_folder_are_stored_and_count_in_the_id(tmp_path, driver):
    folder = write(tmp_path / "conf", GAIN)
    before = plan("kernel=gain", folder=folder)
    assert b"#define BASE 2" in before.inputs[before.tasks[0].config.kernel.source]
    assert not before.notes
    assert_verified(measure(tmp_path, *driver, "--config-dir", folder, "kernel=gain"))
    write(folder, {"my headers/base.h": "#define BASE 5"})
    assert plan("kernel=gain", folder=folder).tasks[0].cell_id != before.tasks[0].cell_id
    (folder / "my headers/base.h").unlink()
    assert '"base.h", which was not found' in plan("kernel=gain", folder=folder).notes[0]


CHAIN = {
    f"h{n}.h": f"#ifndef H{n}\n#define H{n}\n"
    + "".join(f'#include "h{other}.h"\n' for other in range(n))
    + "#define GAIN 3\n#endif"
    for n in range(14)
}
HEADERS = {
    "branches": (
        '#if 0\n#include "a.h"\n#else\n#include "a.h"\n#endif\n#include "a.h"',
        {"a.h": "#pragma once\nenum { GAIN = 3 };"},
    ),
    "comments": ('/* a\n b */ #include "a.h" /* c\n d */', {"a.h": "#define GAIN 3"}),
    "guards": ('#include "h13.h"', CHAIN),
    "quote": (
        """constant char q = '"', s[] = "/*";\n#include "a.h" """,
        {"a.h": "#define GAIN 3"},
    ),
    "latin": ('#include "a.h"', {"a.h": "// Caf\xe9\n#define GAIN 3".encode("latin-1")}),
    "macro": ('#define WHICH "a.h"\n#include WHICH', {"a.h": "#define GAIN 3"}),
}


@pytest.mark.parametrize(("start", "headers"), HEADERS.values(), ids=HEADERS)
def test_headers_are_stored_as_the_compiler_would_read_them(tmp_path, intel, start, headers):
    source = start + "\nkernel void gain(global int *out) { out[get_global_id(0)] = GAIN; }"
    files = {f"kernel/{name}": text for name, text in (headers | {"gain.cl": source}).items()}
    write(tmp_path, files | {"kernel/gain.yaml": GAIN["kernel/gain.yaml"]})
    assert not plan("kernel=gain", folder=tmp_path).notes
    assert_verified(measure(tmp_path, *intel, "--config-dir", tmp_path, "kernel=gain"))


@pytest.mark.parametrize(
    "text",
    [
        "batch: 4\nhydra: {sweeper: {params: {batch: '1,2'}}}",
        "sync: poll\nhydra: {sweeper: {params: {sync: 'finish,flush'}}}",
        "hydra: {sweeper: {params: {batch: '1,2'}}}\nsweep: {cases: [{batch: 8}]}",
        "kernel: ray_angles\nkernel.options: -DREAL=double",
    ],
)
def test_a_value_that_another_in_its_file_overrides_is_noted(tmp_path, text):
    (note,) = plan("experiment=e", folder=write(tmp_path, {"experiment/e.yaml": text})).notes
    assert "gives way" in note


def test_options_that_a_driver_refuses_are_named(tmp_path, intel):
    assert "-O3" in measure(tmp_path, *intel, "kernel.options=-O3").reason[0]


def test_another_file_keeps_the_kernels_entry_unless_it_has_one_of_its_own_name(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"a.cl": "kernel void vector_add() {} // kernel void a()"})
    write(tmp_path, {"b.cl": "__kernel void b () {}"})
    assert values(plan("kernel.file=a.cl,b.cl"), "kernel.entry") == ["vector_add", "b"]


def test_a_graphs_kernel_is_interpolated_and_blamed_as_it_is_alone(tmp_path):
    files = {
        "graph/g.yaml": "nodes: [{name: only, kernel: own}]",
        "kernel/own.yaml": "defaults: [busy, _self_]\nitems: ${batch}\nloops: ${n}",
    }
    words = "protocol=graph", "graph=g", "batch=3"
    found = plan(*words, "+n=5,6", folder=write(tmp_path, files))
    assert values(found, "kernels.0.global_size") == [[3], [3]]
    assert [task.variables["n"] for task in found.tasks] == values(found, "kernels.0.loops")
    with pytest.raises(UsageError, match=r"kernels\.own\.loops \(in .*own\.yaml\)"):
        plan(*words, folder=tmp_path)
    assert "kernel has no effect" in plan(*words, "+n=1", "kernel=busy", folder=tmp_path).notes[0]


def test_interpolations_in_any_order_and_escaped(tmp_path):
    text = r"env: {A: '${env.B}-${oc.select:env.C,no}', B: '${.C}', C: '\${x}${batch}'}"
    found = plan("experiment=e", folder=write(tmp_path, {"experiment/e.yaml": text}))
    assert values(found, "env.A") == ["${x}1-${x}1"]


def test_a_sequence_has_the_limit_on_profiled_commands(tmp_path):
    write(tmp_path, {"sequence/s.yaml": "steps: [{repeat: 1000, steps: [launch]}, finish]"})
    words = "protocol=sequence", "sequence=s", "queue.profiling=true"
    assert plan(*words, "samples=2000", folder=tmp_path).tasks
    with pytest.raises(UsageError, match="Use 2000 or less"):
        plan(*words, "samples=600000", folder=tmp_path)


def test_a_swept_buffer_of_a_sequence_has_its_column(tmp_path):
    write(tmp_path, {"sequence/s.yaml": "steps: [finish]\nbuffers: {b: {type: int}}"})
    words = ["protocol=sequence", "sequence=s", "sequence.buffers.b.length=4,8", "dry_run=true"]
    assert runner.run(words, tmp_path).sequence_buffers_b_length.tolist() == [4, 8]


def test_the_baseline_pays_for_cs_conversions_only_where_they_matter():
    names, part = {"x": np.uint8([200, 100])}, Part("uchar")
    assert _quickest("x + x", names, part)().dtype == np.uint8
    assert _quickest("(x + x) // 2", names, part)().tolist() == [200, 100]
