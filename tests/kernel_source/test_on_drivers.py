"""Right kernels whose text is easy to misread. Each gets a figure, or is `unsupported`."""

import subprocess

import pytest

from tests.support import assert_verified, cli, measure, own_kernel, plan, write

ARGS = """
    args:
      x: {type: int, access: read, init: random}
      y: {type: int, access: write, expect: "%s"}
    """


def request(tmp_path, body, expect="x + 1", keys="", before=""):
    source = f"""{before}
        kernel void k(global const int *x, global int *y) {{
            size_t i = get_global_id(0); {body};
        }}"""
    lines = "".join(f"\n    {line}" for line in ("items: 64", *keys.splitlines()))
    return own_kernel(tmp_path, source, lines + ARGS % expect)


TYPED = r"""
defines: {ZERO: "'0'", SPACE: "' '", WORD: '"a \"b"', WIDE: unsigned long, HALF: 1.50, FULL: true}
options: -DONE='1' -D"SUM(a, b)=((a) + (b))"
"""


def test_a_define_reaches_the_compiler_as_it_was_typed(tmp_path, driver):
    body = "y[i] = x[i] + SUM(ZERO, ONE) + SPACE + sizeof(WORD) + sizeof(WIDE) + 2 * HALF + FULL"
    own = request(tmp_path, body, "x + 48 + 49 + 32 + 5 + 8 + 3 + 1", TYPED.strip())
    words = "protocol=pingpong", "dispatch=enqueue,fused"
    assert_verified(measure(tmp_path, *driver, *own, *words))


def test_defines_reach_spirv_and_exports_too(tmp_path, intel, compiler):
    own = request(tmp_path, "y[i] = x[i] + ZERO", "x + 48", "defines: {ZERO: \"'0'\"}")
    summary = assert_verified(measure(tmp_path, *intel, *own, "kernel.via=auto,spirv"))
    cli("export", summary.attrs["folder"], "--where", "kernel.via=auto", "-o", tmp_path / "program")
    subprocess.run(["make", "-s", "-C", tmp_path / "program", "run"], check=True)


def test_a_quoted_character_on_the_command_line_gets_a_remedy_that_works():
    (note,) = (own for own in plan("+kernel.defines.ZERO='0'").notes if "type" in own)
    word = subprocess.check_output(f"printf %s {note.partition('type ')[2]}", shell=True, text=True)
    assert plan(word).tasks[0].config.kernel.defines == {"ZERO": "'0'"}


@pytest.mark.parametrize(
    ("keys", "before"),
    [
        ("defines: {LANE: get_local_id(0)}", ""),
        ("options: -DLANE=get_local_id(0)", ""),
        ("", "#define ID(kind) get_##kind##_id(0)\n#define LANE ID(local)"),
    ],
)
def test_a_macro_does_not_hide_the_work_groups(tmp_path, intel, keys, before):
    own = request(tmp_path, "y[i] = x[i] + LANE", "x + i % 16", f"local_size: [16]\n{keys}", before)
    words = "protocol=pingpong", "dispatch=fused", "kernel.items=64,16"  # as the reason advises
    summary = measure(tmp_path, *intel, *own, *words)
    assert_verified(summary, "kernel_items == 64")
    assert "get_local_id can tell from one. A global size of [16] would fit" in summary.reason[0]


def test_work_groups_that_the_driver_chose_may_rule_out_a_wrapper(tmp_path, intel):
    own = request(tmp_path, "y[i] = get_local_size(0)")
    words = "kernel.args.y.expect=null", "kernel.items=4096", "dispatch=fused"
    summary = measure(tmp_path, *intel, *own, *words, "kernel.local_size=null,[4096]")
    assert summary.status.tolist() == ["unsupported", "ok"]
    assert "set its local_size to [4096]" in summary.reason[0]


def test_the_users_names_and_the_wrappers_stay_apart(tmp_path, driver):
    macros = "size", "start", "bytes", "slot", "data", "byte", "index", "count", "value"
    options = " ".join(f"-D{name}=1" for name in macros)
    before = "#define LL_ITEMS 0\nint ll_put(int n) { return n + size; }"
    own = request(tmp_path, "y[i] = ll_put(x[i])", keys=f"options: {options}", before=before)
    assert_verified(measure(tmp_path, *driver, *own, "protocol=pingpong", "dispatch=resident"))


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("int ctz(int n) { return n + 1; }", "int pipe = x[i]; y[i] = ctz(pipe)"),
        ("", "y[i] = x[i] + (__OPENCL_C_VERSION__ == 120)"),
    ],
)
def test_a_wrapper_keeps_the_kernels_language(tmp_path, intel, before, body):
    words = *request(tmp_path, body, before=before), "protocol=pingpong", "dispatch=resident"
    summary = assert_verified(measure(tmp_path, *intel, *words))
    cli("export", summary.attrs["folder"], "-o", tmp_path / "program")
    subprocess.run(["make", "-s", "-C", tmp_path / "program", "run"], check=True)


def test_a_wrapper_builds_as_opencl_c_1_1(tmp_path, opencl):
    own = request(tmp_path, "y[i] = x[i] + 1", keys="options: -cl-std=CL1.1")
    ways = "protocol=pingpong", "dispatch=fused,resident"
    assert_verified(measure(tmp_path, *opencl, *own, *ways))


def test_a_stand_in_for_a_built_in_macro_leaves_that_to_the_next_file(tmp_path, intel):
    stand_in = "#ifndef M_PI_F\n#define M_PI_F 3.14f\n#endif"
    first = f"{stand_in}\nkernel void k(global int *y) {{ *y = M_PI_F; }}"
    described = "items: 1\nargs: {%s: {type: int, access: write, expect: 3}}"
    own = own_kernel(tmp_path, first, described % "y", s="steps: [launch, launch: b, finish]")
    second = "kernel void b(global int *z) { *z = M_PI_F; }"
    write(own[1], {"kernel/b.cl": second, "kernel/b.yaml": "file: b.cl\n" + described % "z"})
    assert_verified(measure(tmp_path, *intel, *own, "dispatch=fused"))


def test_a_kernel_that_a_macro_makes_is_wrapped(tmp_path, intel):
    source = """
        #define MAKE(name, T) kernel void name(global const T *x, global T *y) { \\
            y[get_global_id(0)] = x[get_global_id(0)] + 1; }
        MAKE(k, int)
        kernel void tiled(local int *tile) { barrier(CLK_LOCAL_MEM_FENCE); }"""
    own = own_kernel(tmp_path, source, "\n    items: 64\n    local_size: [8]" + ARGS % "x + 1")
    assert_verified(measure(tmp_path, *intel, *own, "dispatch=fused"))


@pytest.mark.parametrize("pointer", ["char", "uchar", "void"])
def test_a_pointer_to_bytes_takes_any_buffer(tmp_path, driver, pointer):
    source = f"""
    kernel void k(global const {pointer} *x, global {pointer} *y, global {pointer} *z) {{
        size_t i = get_global_id(0);
        ((global float *)y)[i] = ((global const float4 *)x)[i].y;
        ((global int *)z)[i] = 7;
    }}"""
    described = """
        items: 8
        args:
          x: {type: float4, access: read, init: random}
          y: {type: float, access: write, expect: x.y}
          z: {fields: {n: {type: int, expect: 7}}, access: write}
        """
    assert_verified(measure(tmp_path, *driver, *own_kernel(tmp_path, source, described)))
