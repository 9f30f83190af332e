"""OpenCL C as CUDA C++, as text. test_building.py has what NVRTC makes of it."""

import pytest

from runner.backends.cuda.options import read_options
from runner.backends.cuda.translation import translate
from runner.errors import Unsupported


def assert_same(found, due):
    assert "".join(found.replace("::opencl::", "").split()) == "".join(due.split())


@pytest.mark.parametrize(
    ("source", "due"),
    [
        ("kernel void k(global int *restrict y) {}", "__global__ void k(int *__restrict__ y) {}"),
        ("__kernel void k(__constant int *x) {}", "__global__ void k(const int *x) {}"),
        ("constant int a = 1; global int b;", "__constant__ const int a = 1; __device__ int b;"),
        ("typedef enum E { A } T; enum E e;", "enum { A }; typedef int T; int e;"),
        (
            "kernel void k(local int *row) {}",
            "__global__ void k(int *row_offset_) { auto row = local_pointer(row_offset_); }",
        ),
        (
            "kernel void a() {} kernel void b() { a(); }",
            "__device__ void a() {} __global__ void b() { a(); }",
        ),
    ],
)
def test_declarations(source, due):
    assert_same(translate(source).code, due)


@pytest.mark.parametrize(
    ("statement", "due"),
    [
        ("local int a[4]; local int *p = a", "__shared__ int a[4]; int *p = a"),
        ("int class = new", "int class_ = new_"),
        ("char a = 'a'; unsigned char b", "signed char a = (+'a'); unsigned char b"),
        ("a = b << 3; a = b << n", "a = b << 3; a = b << masked() << n"),
        ("a >>= 40", "a >>= masked() = 40"),
        ("v = (int2)(1, 2)", "v = literal<int2>(1, 2)"),
        ("a = (int)(b)", "a = (int)(b)"),
        ("a = v.s2 + v.wx + v.odd", "a = v.z + v.pick<3, 0>() + v.half_from<1, 2>()"),
        ("v.zw.x = 1", "v.pick<2, 3>().lane<0>() = 1"),
        ("struct { int lo; } s; s.lo = 1", "struct { int lo; } s; s.lo = 1"),
        ("a = convert_int4_sat_rte(b)", "a = convert<int4, true, 'e'>(b)"),
        ("a = as_float(b) + vload4(0, p)", "a = as<float>(b) + vload<4>(0, p)"),
        ("vstorea_half3_rtz(v, 0, p)", "vstore_halves<3, 4, 'z'>(v, 0, p)"),
        ("a = b ? c : d", "a = b ? c : d"),
        ("g(b ? c : d)", "g(promoted(b ? c : d))"),
        (
            "int4 v; a = v ? c : d",
            "int4 v; a = choose(v, [&] { return c; }, [&] { return d; })",
        ),
    ],
)
def test_statements(statement, due):
    assert_same(translate(f"void f() {{ {statement}; }}").code, f"void f() {{ {due}; }}")


def test_a_kernels_head_is_noted_and_each_word_stays_on_its_line():
    head = "kernel\n__attribute__((reqd_work_group_size(8,\n1, 1)))\nvoid k(global int *y,\nint n)"
    found = translate(f"{head} {{\n\nlast = n; }}")
    ((name, entry),) = found.entries.items()
    assert (name, entry.parameters) == ("k", [["global", "int", "*", "y"], ["int", "n"]])
    assert_same(entry.group, "8, 1, 1")
    assert "__launch_bounds__" in found.code
    assert "reqd_work_group_size" not in found.code
    assert "last" in found.code.splitlines()[6]


@pytest.mark.parametrize(("is_asked", "due"), [(False, "0.5, 1e3"), (True, "0.5f, 1e3f")])
def test_constants_are_single_only_if_asked(is_asked, due):
    found = translate("float a[] = {0.5, 1e3, 2, 1.f, 0x1e};", is_asked)
    assert_same(found.code, f"float a[] = {{{due}, 2, 1.f, 0x1e}};")


def test_an_option_with_no_counterpart_is_named():
    assert read_options(["-w", "-cl-std=CL2.0"]).defines == {"__OPENCL_C_VERSION__": "200"}
    with pytest.raises(Unsupported, match="-cl-opt-disable has no counterpart"):
        read_options(["-cl-opt-disable"])


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("int n = sizeof((1 < 2));", r"use of \(1<2\)"),
        ("struct { int a; } __attribute__((aligned)) s;", "aligned"),
        ("struct { float8 a __attribute__((aligned(16))); } s;", "lower an alignment"),
        ("struct { double a; } __attribute__((aligned(4))) s;", "lower an alignment"),
        ("typedef double D __attribute__((aligned(4)));", "lower an alignment"),
        ("struct {} s;", "empty struct"),
        (
            "struct V { int4 v; }; struct __attribute__((packed)) { char a; struct V b; } s;",
            "packed",
        ),
        ("local int a, *b;", "apart from pointers"),
        ("int4 v; int n = sizeof(v.xy);", "use of v.xy"),
        ("typedef local int T; T t[4];", "not in its type"),
        ("typedef int T __attribute__((ext_vector_type(4)));", "ext_vector_type"),
        ("struct { char a; int4 b; } __attribute__((packed)) s;", "packed struct"),
    ],
)
def test_what_is_not_carried_over_is_unsupported(body, problem):
    with pytest.raises(Unsupported, match=problem):
        translate(f"kernel void k() {{ {body} }}")
