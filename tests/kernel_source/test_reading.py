"""What the reader makes of a source, and what wrappers conclude from that. It needs no driver."""

import re
import shutil

import pytest

from runner.errors import Unsupported
from runner.kernel_source.options import read_build
from runner.kernel_source.source import Source
from runner.programs.dialects import DIALECTS
from runner.programs.geometry import telling_word
from runner.programs.inclusion import _as_typedef
from runner.programs.sources import may_vary
from runner.programs.structs import as_tree, members_in_source
from tests.support import own_kernel, plan, refusal, script


def kernel_with(body, before=""):
    return f"{before}\nkernel void k(global int *y) {{ {body}; }}"


def sees_groups(text, language=".cl"):
    return telling_word(Source(text, language), "k", DIALECTS[language].sees_groups)


def test_names_kernels_and_parameters():
    source = Source(
        """
        #define MAKE(name, T) kernel void name##_##T(global T *p) {}
        typedef struct tag { int member; } __attribute__((packed)) Name; /* comment(); */
        enum { FIRST, SECOND = 2 };
        constant float4 table[2] = {(float4)(0), (float4)(1)}, other = (float4)(2);
        kernel void k(global float rows[][4], Name n);
        kernel void k(global float rows[][4], Name n) { int inner; }
        MAKE(made, int)
        #if 0
        kernel void gone() {}
        #endif
        """,
        ".cl",
    )
    assert source.names() == {"tag", "Name", "FIRST", "SECOND", "table", "other", "k", "made_int"}
    assert source.kernels == ["k", "made_int"]
    assert source.parameters("made_int") == [["global", "int", "*", "p"]]
    assert [len(words) for words in source.parameters("k")] == [8, 2]


def test_a_parameters_type_gets_a_name():
    text = "kernel void k(global float rows[][4], Name n __attribute__((aligned(8)))) {}"
    assert [_as_typedef(words, "T") for words in Source(text, ".cl").parameters("k")] == [
        "typedef global float (*T ) [ 4 ];",
        "typedef Name T;",
    ]


def test_constant_is_seen_through_macros_and_typedefs():
    text = "#define RO __constant\ntypedef RO float *table;\ntypedef global float *data;"
    assert [Source(text, ".cl").is_constant([n, "x"]) for n in ("table", "data")] == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        kernel_with("*y = LANE", "#define LANE get_local_id(0)"),
        kernel_with("*y = ID(local)", "#define ID(kind) get_##kind##_id(0)"),
        kernel_with("*y = get_lo\\\ncal_id(0)"),
        kernel_with("*y = a()", "int b() { return get_local_id(0); } int a() { return b(); }"),
        kernel_with("\n#ifdef cl_intel_subgroups\n*y = get_local_id(0);\n#endif\n"),
        kernel_with(
            "\n#if __OPENCL_VERSION__ >= 200\n*y = L;\n#endif\n", "#define L get_local_id(0)"
        ),
        kernel_with(
            "\n#if FAST\n*y = get_local_id(0);\n#endif\n",
            "#ifdef __NV_CL_C_VERSION\n#define FAST 1\n#endif",
        ),
        kernel_with(
            "*y = OR_0(get_local_id(0))",
            "#ifdef cl_khr_fp16\n#define OR_0(x) x\n#else\n#define OR_0(x) 0\n#endif",
        ),
        kernel_with("*y = L", "#ifndef cl_khr_fp16\n#error\n#endif\n#define L get_local_id(0)"),
    ],
)
def test_a_hidden_use_is_seen(text):
    assert sees_groups(text) == "get_local_id"


@pytest.mark.parametrize(
    "text",
    [
        kernel_with('/* barrier(0) */ printf("local")'),
        kernel_with("\n#ifdef TILED\nbarrier(0);\n#endif\n"),
        kernel_with("", "#define UNUSED get_local_id(0)"),
        kernel_with("", "void tile(); void tile() { barrier(0); } kernel void other() { tile(); }"),
        kernel_with("*y = get_group_of(1)", "int get_group_of(int n) { return n / 4; }"),
        kernel_with("", "#ifndef __OPENCL_VERSION__\n#define get_local_id(n) 0\n#endif"),
        kernel_with("", "#ifndef _TILES_H_\n#define _TILES_H_\nvoid f() { barrier(0); }\n#endif"),
    ],
)
def test_what_the_kernel_cannot_run_does_not_count(text):
    assert sees_groups(text) is None


def test_without_a_preprocessor_every_macro_counts(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    assert sees_groups(kernel_with("*y = L", "#define L get_local_id(0)")) == "get_local_id"
    assert Source(kernel_with("", "#define N 1"), ".cl").parameters("k") is not None
    assert Source(kernel_with("", "#define N a##b"), ".cl").doubts.has_unknown_words


GLOBAL_ID = "blockIdx.x * blockDim.x + threadIdx.x"


@pytest.mark.parametrize(
    ("index", "is_safe"),
    [
        (GLOBAL_ID, True),
        (f"2 * ({GLOBAL_ID}) - 1", True),
        (f"8 + {GLOBAL_ID} - 1", True),
        ("(size_t)blockIdx.x * blockDim.x + threadIdx.x", True),
        ("threadIdx.y + (blockDim.y * blockIdx.y)", True),
        (f"2 * {GLOBAL_ID}", False),
        (f"{GLOBAL_ID} / 2", False),
        (f"64 - {GLOBAL_ID}", False),
        (f"(char){GLOBAL_ID}", False),
        ("2 * ID", False),
        ("threadIdx.x + blockIdx.x * blockDim.x * 2", False),
        ("blockIdx.y * blockDim.x + threadIdx.x", False),
        ("Lane{} + 1", False),
    ],
)
def test_only_a_whole_sum_is_cudas_global_id(index, is_safe):
    lane = "struct Lane {}; int operator+(Lane, int) { return threadIdx.x; }" * ("Lane" in index)
    text = f"""#define ID {GLOBAL_ID}
        #include <cuda_fp16.h>
        {lane} void unused() {{}}
        namespace lib {{ template <int N = 1> __global__ void k(int *y) {{ y[{index}] = N; }} }}"""
    assert (sees_groups(text, ".cu") is None) == is_safe


@pytest.mark.parametrize(
    ("text", "keeps_state"),
    [
        ("global int known[64];", True),
        ("struct { int n; } counter = {0};", True),
        ("#define CACHE(name) int name;\nCACHE(seen)", True),
        ("void f() { static global int calls; }", True),
        ("constant int *global cursor;", True),
        ("__device__ float sums[4];", True),
        ("constant int table[2] = {1, 2}; const sampler_t how = 0;", False),
        ("struct P { int a; }; struct Q; typedef struct { int b; } R; enum { A, B };", False),
        ("static int f(int); static int f(int n) { static constant int one = 1; }", False),
    ],
)
def test_variables_that_outlive_a_launch(text, keeps_state):
    assert Source(text, ".cl").keeps_state == keeps_state


@pytest.mark.parametrize(
    ("body", "more", "varies"),
    [
        ("int atoms = 1, atomic_max = 2; *y = atoms + atomic_max", "", False),
        ("*y = 1", "kernel void other(global int *y) { atomic_inc(y); }", False),
        ("COUNT(y)", "", True),
        ("atom_add(y, 1)", "", True),
    ],
)
def test_only_real_atomics_may_vary(tmp_path, body, more, varies):
    described = "items: 1\noptions: -DCOUNT=atomic_inc\nargs: {y: {type: int}}"
    _, folder, choice = own_kernel(tmp_path, kernel_with(body, more), described)
    planned = plan(choice, folder=folder)
    assert may_vary(planned.tasks[0].config.kernel, planned.inputs) == varies


def test_a_struct_is_read_after_its_macros():
    text = """
        #define FIELDS(T) T low, high[N * 2];
        typedef unsigned short small;
        struct Inner { const small count; };
        #if N == 1
        typedef struct { double wrong; } Outer;
        #else
        typedef struct { FIELDS(float) struct Inner inner; } Outer;
        #endif
        """
    source = Source(read_build("-D N=2", {}).applied_to(text), ".cl")
    assert as_tree(members_in_source(source, "Outer", 24)) == {
        "low": {"type": "float"},
        "high": {"type": "float", "length": 4},
        "inner": {"fields": {"count": {"type": "ushort"}}},
    }
    assert members_in_source(source, "Outer", 32) == ()


def test_options_are_split_into_macros_and_flags():
    options = r"""-w -DA -D B=2 -UC -I 'a b' -D'F(x)=x + 1' -DZERO='0' -DS=\"s\" -DT="long int" """
    build = read_build(options, {"B": "3"})
    assert build.flags == ("-w",)
    assert build.macros == {
        **{"A": "1", "B": "3", "C": None, "F(x)": "x + 1"},
        **{"ZERO": "'0'", "S": '"s"', "T": "long int"},
    }


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('defines: {N: "1\\n2"}', "defines.N .* one line"),
        ("defines: {N: 1 /* one}", "defines.N .* close its comments"),
        ("defines: {N: 1\\}", "defines.N"),
        ("defines: {'F(a)': (a + 1)}", r"options, as -D'F\(a\)=\(a \+ 1\)'"),
        ('options: -DN="1', "options .* quotes"),
    ],
)
def test_a_define_that_would_leak_is_refused(tmp_path, line, problem):
    words = own_kernel(tmp_path, kernel_with(""), f"items: 1\n{line}")
    assert re.search(problem, refusal(*words))


def test_macros_that_only_the_device_can_expand_are_not_wrapped(tmp_path):
    macro = "#ifdef cl_khr_fp16\n#define ID get_##local##_id(0)\n#else\n#define ID 0\n#endif"
    described = "items: 8\nlocal_size: [4]\nargs: {y: {type: int}}"
    words = own_kernel(tmp_path, kernel_with("*y = ID", macro), described)
    with pytest.raises(Unsupported, match="only the device's compiler can tell"):
        script(*words, "dispatch=fused")


def test_two_builds_do_not_share_a_counter(tmp_path):
    described = "items: 8\nargs: {y: {type: int}}"
    steps = "steps: [launch, {launch: other}, finish]"
    _, folder, *words = own_kernel(tmp_path, kernel_with("*y = __COUNTER__"), described, s=steps)
    other = (folder / "kernel/k.yaml").read_text() + "\ndefines: {N: 1}"
    (folder / "kernel/other.yaml").write_text(other)
    with pytest.raises(Unsupported, match="__COUNTER__ would go on"):
        script("--config-dir", folder, *words, "dispatch=fused")
