"""A null pointer in the place of a buffer."""

from tests.support import assert_verified, measure, own_kernel, refusal

SOURCE = """kernel void k(global const float *bias, global float *y, int n) {
    y[get_global_id(0)] = bias ? bias[0] : BASE + get_global_id(0) * n;
}"""
DESCRIPTION = """
    header: base.h
    items: 8
    args:
      bias: {kind: null_buffer}
      y: {type: float, access: write, expect: "arange(5, 5 + 2 * items, 2)", spot_checks: 4}
      n: {type: int, value: 2}
"""


def words_for(tmp_path, description=DESCRIPTION):
    words = own_kernel(tmp_path, SOURCE, description, loop="steps: [launch, launch, read: y]")
    (tmp_path / "conf" / "kernel" / "base.h").write_text("#define BASE 5")
    return words


def test_the_kernel_sees_null(tmp_path, driver):
    ways = "sweep.cases=[{engine:python},{dispatch:enqueue},{dispatch:fused}]"
    assert len(assert_verified(measure(tmp_path, *driver, *words_for(tmp_path), ways))) == 3


def test_it_fits_only_a_pointer(tmp_path, intel):
    words = words_for(tmp_path, DESCRIPTION.replace("type: int, value: 2", "kind: null_buffer"))
    (reason,) = measure(tmp_path, *intel, *words).reason
    assert "kernel.args.n: is a null buffer, but k in k.cl takes a int scalar" in reason


def test_yamls_own_null_gets_the_spelling(tmp_path):
    words = words_for(tmp_path, DESCRIPTION.replace("null_buffer", "null"))
    assert "write {kind: null_buffer}" in refusal(*words)
