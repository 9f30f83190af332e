"""What NVRTC makes of kernels. It needs no card."""

import re
import subprocess
from dataclasses import replace

import pytest

from runner.backends.cuda import layouts, translation
from runner.errors import KernelError, Unsupported
from runner.measuring.worker.measure import prepare_script
from runner.programs.sources import with_macros
from runner.programs.wrapping import wrapper_source
from runner.script.helpers import Role
from runner.script.steps import calls_of
from tests.cuda import random_programs
from tests.support import ROOT, assert_verified, measure, own_kernel, plan, target, write

LANGUAGE = ROOT / "tests" / "fixtures" / "language"


@pytest.fixture
def built(nvrtc):
    from runner.backends.cuda import compiler, parameters, units

    def build(*words, folder=None, architecture="compute_75"):
        """The PTX and the flags of each cell's kernel, once it is held to its description."""
        planned, found = plan(*words, folder=folder), []
        for kernel in (task.config.kernel for task in planned.tasks):
            unit = units.unit_of(kernel, with_macros(kernel, planned.inputs[kernel.source]))
            parameters.check(kernel, unit, parameters.demands_of(kernel, unit, architecture))
            image, _ = compiler.compile_unit(unit, architecture, [unit.name_of(kernel)])
            found.append((image.decode(errors="replace"), unit.flags))
        return found

    return build


@pytest.fixture
def own(built, tmp_path):
    def build(source, description="items: 1", *words):
        _, folder, choice = own_kernel(tmp_path, source, description)
        return built(choice, *words, folder=folder)[0]

    return build


def test_every_built_in_and_example_kernel(built):
    found = built("kernel=glob(*)", folder=ROOT / "examples", architecture="sm_90")
    assert len(found) == len([*ROOT.glob("conf/kernel/*"), *ROOT.glob("examples/kernel/*.yaml")])
    assert len(built("kernel=glob(ray_angles*)", "kernel.defines.REAL=double")) == 3


@pytest.mark.parametrize("role", Role)
def test_every_helper(nvrtc, role):
    from runner.backends.cuda import compiler, units
    from runner.script.helpers import helper_kernel

    kernel = helper_kernel(role)
    unit = units.unit_of(kernel, (ROOT / "kernels" / f"{role}.cl").read_bytes())
    names = [unit.name_of(replace(kernel, entry=entry)) for entry in unit.entries]
    assert compiler.compile_unit(unit, "sm_90", names).image.startswith(b"\x7fELF")


def test_the_language_samples_are_right_as_opencl(tmp_path, intel):
    assert_verified(measure(tmp_path, *intel, "--config-dir", LANGUAGE, "kernel=truths,groups"))


def test_cudas_compiler_finds_each_truth_true(built):
    words = "kernel=truths", "+kernel.defines.ONLY_CONSTANTS=1"
    ((ptx, _),) = built(*words, folder=LANGUAGE)
    assert re.findall(r"mov\.[bu]32\s+%r\d+, (\d+);", ptx) == ["0"]  # the line that failed
    assert "bra" not in ptx
    assert len(built("kernel=truths,groups", folder=LANGUAGE)) == 2


DIVISION = (
    "kernel void k(global float *x) { *x = sqrt(x[1] / x[2]) * 0.1 + x[3]; }",
    "items: 4\nargs: {x: {type: float}}",
)


@pytest.mark.parametrize(
    ("option", "present", "absent"),
    [
        ("-w", "div.full.f32", "sqrt.rn"),
        ("-cl-fp32-correctly-rounded-divide-sqrt", "div.rn.f32", "sqrt.approx"),
        ("-cl-denorms-are-zero", "div.full.ftz", "div.approx"),
        ("-cl-fast-relaxed-math", "div.approx", "div.full"),
        ("-cl-single-precision-constant", "fma.rn.f32", "f64"),
    ],
)
def test_maths_options_carry_over(own, option, present, absent):
    ptx, _ = own(*DIVISION, f"kernel.options={option}")
    assert present in ptx
    assert absent not in ptx


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("\n\nget_sub_group_id();", r'k.cl\(3\): error: identifier "get_sub_group_id"'),
        ("struct { int x; } s; int4 v = 0; (v.hi).x = 1;", "modifiable lvalue"),
        ("bool b = 1; int4 v = b;", "no suitable constructor"),
        ("local int a, *b;", "apart from pointers"),
        ("int a = (;", "expected an expression"),
    ],
)
def test_what_is_not_carried_over_is_unsupported(own, body, problem):
    with pytest.raises(Unsupported, match=problem):
        own(f"kernel void k() {{ {body} }}")


@pytest.mark.parametrize("seed", range(3))
def test_a_struct_is_laid_out_as_a_c_compiler_does_or_is_refused(own, tmp_path, seed):
    writer = random_programs.Writer(seed)
    declarations, refused = [], 0
    for _ in range(40):
        declaration, _ = writer.layout(len(declarations))
        try:
            translation.translate("".join([*declarations, declaration]))
            declarations.append(declaration)
        except Unsupported:
            refused += 1
    assert 0 < refused < 25
    sizes = [f"sizeof(S{n}) * 1000 + __alignof__(S{n})" for n in range(len(declarations))]
    prints = "".join(f'__builtin_printf("%zu ", {size});' for size in sizes)
    vectors = [
        f"typedef struct {{ _Alignas({size}) char bytes[{size}]; }} {name};"
        for name, size in layouts.ALIGNMENTS.items()
        if name[-1].isdigit()
    ]
    scalars = [f"typedef unsigned {name} u{name};" for name in ("char", "short", "int", "long")]
    program = "".join([*vectors, *scalars, *declarations, f"int main() {{ {prints} }}"])
    subprocess.run(["cc", "-xc", "-", "-o", tmp_path / "c"], input=program, text=True, check=True)
    due = subprocess.check_output(tmp_path / "c", text=True).split()
    checks = [f'_Static_assert({size} == {n}, "");' for size, n in zip(sizes, due, strict=True)]
    assert own("\n".join([*declarations, *checks, "kernel void k() {}"]))


STRUCT = "typedef struct { int a; float b, c; } P; kernel void k(P p) {}"


def fields(names, last="float"):
    pairs = zip(names, ("int", "float", last), strict=True)
    return str({"fields": {name: {"type": kind, "value": 1} for name, kind in pairs}})


@pytest.mark.parametrize(
    ("source", "argument", "problem"),
    [
        ("kernel void k(global uint *p) {}", "{type: float}", "takes a uint buffer"),
        ("kernel void k(long p) {}", "{type: int, value: 1}", "takes a long scalar"),
        ("kernel void k(local int *p) {}", "{type: int}", "takes a int local"),
        ("typedef local int *L; kernel void k(L p) {}", "{type: int}", "takes a int local"),
        ("kernel void k(float4 p) {}", "{type: float2, value: 1}", "takes a float4"),
        ("kernel void k(write_only image2d_t p) {}", "{type: float}", "an image2d_t"),
        ("kernel void k() {}", "{type: int}", "lists 1 arguments"),
        ("kernel void kk(int p) {}", "{type: int, value: 1}", "Did you mean kk"),
        ("void k(int p) {} kernel void other() {}", "{type: int}", "has no kernel k"),
        ("#error no way\n", "{type: int}", "no way"),
        (STRUCT, fields("acb"), "c has another type or place"),
        (STRUCT, fields("xyz", "int"), "z has another type or place"),
        (STRUCT, fields("abc", "long"), "12 bytes, not 16"),
        (
            "kernel __attribute__((reqd_work_group_size(2 * 4, 1, 1))) void k(int p) {}",
            "{type: int, value: 1}",
            r"demands \[8\]",
        ),
    ],
)
def test_a_description_that_does_not_fit_is_refused(own, source, argument, problem):
    with pytest.raises(KernelError, match=problem):
        own(source, f"items: 8\nargs: {{p: {argument}}}")


def test_cuda_sources(built, tmp_path, intel):
    words = "kernel=reversed", "kernel.entry=reversed<2>"
    ((ptx, flags),) = built(*words, "kernel.options=--use_fast_math", folder=LANGUAGE)
    assert ".extern .shared" in ptx
    assert flags == ["--use_fast_math"]
    with pytest.raises(KernelError, match="takes a float buffer"):
        built(*words, "kernel.args.x.type=int", folder=LANGUAGE)
    files = {
        "kernel/b.cu": "__global__ void b() { oops; }",
        "kernel/b.yaml": "file: b.cu\nitems: 1",
    }
    with pytest.raises(KernelError, match=r'b.cu\(1\): error: identifier "oops"'):
        built("kernel=b", folder=write(tmp_path, files))
    summary = measure(tmp_path, *intel, "--config-dir", LANGUAGE, "kernel=reversed,doubled")
    assert set(summary.reason.str.removeprefix("backend=opencl builds no ")) == {
        f"{ending} files: use backend=cuda" for ending in (".cu", ".ptx")
    }


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        (ROOT / "examples", ["experiment=elimination,layers"]),
        (LANGUAGE, ["protocol=pingpong", "kernel=reversed"]),
    ],
)
def test_wrappers(nvrtc, folder, words):
    from runner.backends.cuda import compiler, units

    planned = plan(*words, "dispatch=fused,resident", folder=folder)
    for task in planned.tasks:
        script, _ = prepare_script(task.config, target(planned, task))
        (wrapper,) = (call.kernel for step in script.work() for call in calls_of(step))
        unit = units.unit_of(wrapper, wrapper_source(wrapper, planned.inputs))
        ptx = compiler.compile_unit(unit, "compute_75", [unit.name_of(wrapper)]).image.decode()
        assert ptx.count(".entry") == 1
        assert "ld.global.nc" not in ptx  # that cache would miss what the wrapper writes
