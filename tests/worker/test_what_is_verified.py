"""`verified: yes` must mean that a mistake in any one kernel would have shown."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.measuring.records.fingerprints import Fingerprint
from tests.support import (
    assert_verified,
    measure,
    own_kernel,
    patched,
    planted,
    warnings_about,
    write,
)

ARRAY = "type: float, init: i + 1"
# Each kernel's parameters, its statement, and its description.
KERNELS = {
    "grow": ("v", "v[i] *= 3", f"v: {{{ARRAY}, expect: 2 * v}}"),  # wrong, as are the next five
    "fade": ("v", "v[i] *= 0.25f", f"v: {{{ARRAY}, expect: v / 2}}"),
    "halve": ("n", "n[i] /= 3", "n: {type: int, init: 100 + i, expect: n // 2}"),
    "settle": ("v", "v[i] = v[i] / 4 + 0.75f", f"v: {{{ARRAY}, expect: v / 2 + 0.5}}"),
    "stray": ("x y", "y[i] = x[i] + (i != 7)", "x: IN, y: {OUT, expect: x + 1}"),
    "relax": ("x y", "y[i] = x[i] / 4 + 0.75f", "x: IN, y: {OUT, expect: x / 2 + 0.5}"),
    "add": ("x y", "y[i] = x[i] + 1", "x: IN, y: {OUT, expect: x + 1}"),
    "drop": ("x y", "y[i] = 0 * x[i] + i", "x: IN, y: {OUT, expect: 0 * x + i}"),
    "both": ("x y z", "y[i] = z[i] = x[i] + 1", "x: IN, y: {OUT, expect: x + 1}, z: {OUT}"),
    "clear": ("y", "y[i] = 0", "y: {OUT, expect: 0}"),
    "cap": ("y", "y[i] = min(y[i], 9.0f)", "y: {type: float, expect: 'min(y, 9)'}"),
    "squash": ("y", "y[i] = min(y[i], 0.1f)", "y: {type: float, expect: 'min(y, 0.1)'}"),
    "trim": ("y", "y[i] = min(y[i], 1.5f)", "y: {type: float, expect: 'min(y, 1.5)'}"),
    "make": ("x t", "t[i] = 2 * x[i]", "x: IN, t: {type: float}"),  # these have no formula
    "use": ("t y", "y[i] = t[i] + 1", "t: {type: float}, y: {type: float}"),
    "own": (
        "x t y",
        "t[i] = x[i]; y[i] = t[i] + 1",
        "x: IN, t: {type: float}, y: {OUT, expect: x + 1}",
    ),
    "nothing": ("x", "", "x: IN"),
    "mark": ("t", "t[i] = -1", "t: {OUT}"),
    "probe": (
        "t y",
        "while (((volatile global float *)t)[i] >= 0) {} y[i] = 5",
        "t: {type: float, access: read}, y: {OUT, expect: 5}",
    ),
}


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    files = {}
    for name, (parameters, statement, args) in KERNELS.items():
        listed = ", ".join(
            f"global {'int' if p == 'n' else 'float'} *{p}" for p in parameters.split()
        )
        body = f"size_t i = get_global_id(0); {statement};"
        files[f"kernel/{name}.cl"] = f"kernel void {name}({listed}) {{ {body} }}"
        args = args.replace("IN", "{type: float, access: read, init: random}")
        args = args.replace("OUT", "type: float, access: write")
        files[f"kernel/{name}.yaml"] = f"file: {name}.cl\nitems: 8\nargs: {{{args}}}"
    return write(tmp_path_factory.mktemp("configs"), files)


def loops(tmp_path, configs, device, steps, *words):
    """By its name, each loop's row. Its text is its steps, and then what it expects at the end."""
    for name, text in steps.items():
        listed, _, expect = text.partition(" -> ")
        write(configs, {f"sequence/{name}.yaml": f"steps: [{listed}]\nexpect: {{{expect}}}"})
    chosen = "protocol=sequence", f"sequence={','.join(steps)}", "kernel=add"
    summary = measure(tmp_path, *device, "--config-dir", configs, *chosen, *words)
    assert set(summary.status) == {"ok"}, summary.reason.dropna().tolist()
    return summary.set_index("sequence")


def repeated(kernel, buffer):
    return (
        f"{{write: {buffer}}}, {{repeat: 200, steps: [{{launch: {kernel}}}]}}, {{read: {buffer}}}"
    )


UNCHECKED = {
    "overflow": (repeated("grow", "v"), "grow writes to v has overflowed"),
    "underflow": (repeated("fade", "v"), "fade writes to v has vanished"),
    "integers": (repeated("halve", "n"), "halve writes to n has vanished"),
    "levelled": (repeated("settle", "v"), "settle writes to v has levelled out"),
    "copied_back": (
        "{write: x}, {repeat: 200, steps: [{launch: relax}, {copy: y, to: x}]}, {read: y}",
        "relax writes to y has levelled out",
    ),
    "clamped": ("{launch: stray}, {launch: squash}, {read: y}", "mistake in what stray writes"),
    "mostly_filled": ("{launch: stray}, {fill: y, offset: 2, value: 3}, {read: y}", "half of it"),
    "half_used": (
        "{launch: stray, bind: {y: t}}, {copy: t, to: y, length: 4}, {fill: t, value: 1}, finish",
        "what stray writes to t, or in half of it",
    ),
    "stated": (repeated("fade", "v") + " -> v: 0", "fade writes to v has vanished"),
    "revived": (repeated("fade", "v") + ", {launch: add, bind: {x: v}}, finish", "fade writes"),
    "overwritten": ("{launch: stray}, launch, {read: y}", "without what stray writes to y"),
    "filled": ("{launch: stray}, {fill: y, value: 3}, {read: y}", "stray writes to y"),
    "ignored": (
        "{launch: stray, bind: {y: t}}, {launch: drop, bind: {x: t}}, {fill: t, value: 1}, finish",
        "stray writes to t",
    ),
    "no_effect": ("launch, {launch: cap}, {read: y}", "cap writes to y"),
    "no_output": ("launch, {launch: nothing}, {read: y}", "nothing changes no buffer"),
    "second_output": ("{launch: both}, {read: y}", "No `expect` gives what both leaves in z"),
    "undeclared": (
        "{launch: use}, {launch: make, bind: {t: y}}, {read: y} -> y: 2 * x",
        "without what use writes to y",
    ),
    "dead_end": ("{launch: make}, launch, {read: y}", "what make leaves in t"),
}
CHECKED = {
    "scratch": "{write: x}, {launch: make}, {launch: use}, {read: y} -> y: 2 * x + 1",
    "reused": "{launch: add, bind: {y: t}}, {launch: use}, {launch: clear, bind: {y: t}}, finish"
    " -> y: x + 2",
    "in_place": "{launch: make, bind: {t: y}}, {launch: use, bind: {t: y}}, finish -> y: 2 * x + 1",
    "own_room": "{write: x}, {launch: own}, {read: y}",
    "partly_clamped": "launch, {launch: trim}, {read: y}",
    "cleared": "{launch: clear}, finish",
    "border": "launch, {fill: y, length: 1, value: 3}, {read: y}",
    "always_level": "{repeat: 3, steps: [{fill: x, value: 2}, launch]}, {read: y}",
    "copied": "{launch: make}, {copy: t, to: y}, {read: y} -> y: 2 * x",
}


def test_a_check_that_proves_nothing_names_its_kernel(tmp_path, configs, device):
    rows = loops(tmp_path, configs, device, {name: own[0] for name, own in UNCHECKED.items()})
    for name, (_, reason) in UNCHECKED.items():
        assert reason in rows.why_unchecked.fillna("")[name], name
    assert rows.unchecked.notna().all()
    assert rows.verified[["overflow", "underflow", "integers", "stated"]].isna().all()


def test_what_reaches_a_checked_output_needs_no_expect(tmp_path, configs, driver):
    rows = assert_verified(loops(tmp_path, configs, driver, CHECKED))
    assert rows.why_unchecked.dropna().to_dict() == {}


def test_a_kernel_that_hangs_in_a_trial_costs_no_cell(tmp_path, configs, intel):
    steps = {"hangs": "{launch: mark}, {launch: probe}, {read: y}"}
    assert assert_verified(loops(tmp_path, configs, intel, steps)).unchecked.isna().all()


@pytest.mark.slow
def test_a_slow_simulation_is_not_taken_for_a_kernel_that_hangs(tmp_path, configs, intel):
    fault = """
        import time
        from runner.measuring.worker.prediction import Prediction
        def slowly(*given, honest=Prediction.hides_mistakes_in):
            time.sleep(10)
            return honest(*given)
        Prediction.hides_mistakes_in = slowly
        """
    steps, reason = UNCHECKED["mostly_filled"]
    rows = loops(tmp_path, configs, intel, {"slow": steps}, patched(tmp_path, fault))
    assert reason in rows.why_unchecked.fillna("")["slow"]


def test_a_stale_reply_warning_names_the_buffer_and_its_remedies_work(tmp_path, configs, intel):
    steps, recorded = {"scratch": CHECKED["scratch"]}, "dispatch=recorded"
    rows = loops(tmp_path, configs, intel, steps, recorded, "reset=false,true")
    assert rows.replies_differ.tolist() == [False, True]
    (warning,) = warnings_about(rows, "stale reply")
    assert "t and y may keep data" in warning
    accesses = "kernels.make.args.t.access=write", "kernels.use.args.y.access=write"
    assert loops(tmp_path, configs, intel, steps, recorded, *accesses).replies_differ.all()


def test_a_name_like_an_atomics_does_not_stop_the_comparison(tmp_path, intel):
    source = """kernel void count(global int *n) { atomic_inc(n); }
        kernel void k(global const int *atoms, global int *y) { *y = *atoms + 1; }"""
    args = "atoms: {type: int, access: read, init: random}, y: {type: int, access: write}"
    own = own_kernel(tmp_path, source, f"items: 1\nargs: {{{args}}}")
    words = *intel, *own, "protocol=pingpong", "dispatch=fused"
    assert measure(tmp_path, *words).replies_differ[0]
    fault = """
        from runner.programs import wrapping
        honest = wrapping.wrapper_source
        wrapping.wrapper_source = lambda *given: honest(*given).replace(b"+ 1", b"+ 2")
        """
    assert measure(tmp_path, *words, planted(tmp_path, fault)).status[0] == "wrong_result"


def test_backends_are_held_to_each_other_with_no_expect(tmp_path, intel, sycl):
    source = "kernel void k(global float *y) { size_t i = get_global_id(0); y[i] = sin(i * 1.f); }"
    own = own_kernel(tmp_path, source, "items: 5000\nargs: {y: {type: float, access: write}}")
    fault = """
        from runner.backends.base import Backend
        def source_of(self, kernel, honest=Backend.source_of):
            text = honest(self, kernel)
            is_spoilt = self.spec.name == "sycl" and "SPOILT" in kernel.defines
            return text.replace(b"1.f)", b"1.f) + (i == 4000) * .1f") if is_spoilt else text
        Backend.source_of = source_of
        """
    words = "backend=opencl,sycl", *intel[1:], "+kernel.defines.SPOILT=null,1"
    summary = measure(tmp_path, *own, *words, patched(tmp_path, fault))
    (warning,) = warnings_about(summary, "different results")
    assert "SPOILT=1" in warning
    assert "y differs beyond rounding, first at element 3,925 to 4,081" in warning


@given(st.integers(1, 100_000), st.sampled_from(["f4", "f8", "i8", "u1"]), st.integers(0, 2**32))
def test_a_fingerprint_allows_rounding_and_no_wrong_element(length, dtype, seed):
    generator = np.random.default_rng(seed)
    values = (generator.uniform(1, 100, length)).astype(dtype)
    rounded, wrong, place = values.copy(), values.copy(), generator.integers(length)
    if values.dtype.kind == "f":
        rounded *= 1 + generator.uniform(0, 1e-5, length)
        wrong[place] = generator.choice([np.nan, np.inf, wrong[place] + 5])
    else:
        wrong[place] += 1
    due, close, off = (Fingerprint.of("y", own, 1e-5, 0, None) for own in (values, rounded, wrong))
    assert due.first_difference(close) is None
    assert place in due.first_difference(off)
