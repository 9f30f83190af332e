"""Loops in which the host works something out, for kernels of several work-groups."""

from tests.support import own_kernel

SOURCE = """
    typedef struct { int shift; float factor; } rule;
    kernel void k(float gain, rule how, global const float *x, global float *y, global int *left) {
        int i = get_global_id(0);
        y[i] = gain * x[i] * how.factor + how.shift;
        if (i == 0)
            --*left;
    }"""
DESCRIPTION = """
    items: 512
    local_size: [32]
    args:
      gain: {type: float, value: 0.5}
      how: {fields: {shift: {type: int, value: 1}, factor: {type: float, value: 1}}}
      x: {type: float, init: 1 + random, access: read}
      y: {type: float, expect: gain * x * how.factor + how.shift, access: write, rtol: 1e-4}
      left: {type: int, length: 1, init: 37, expect: left - 1}
    """
START = "write: x, write: left"
COUNTDOWN = "until: {buffer: left, equals: 0}"
# Each with the launches that it makes.
LOOPS = {
    # The kernel changes what the test reads, and the loop ends with the names swapped.
    "counting_down": (
        f"""steps: [{START}, {{repeat: 99, {COUNTDOWN},
                  steps: [launch, swap: [x, y], read: left]}}, read: x]""",
        37,
    ),
    "running_out": (
        f"steps: [{START}, {{repeat: 35, {COUNTDOWN}, steps: [launch, read: left]}}, read: y]",
        35,
    ),
    "moving": (
        f"""steps: [{START}, {{repeat: 50, index: t, {COUNTDOWN}, steps: [
                  {{fill: x, value: t, length: 8}}, launch, {{copy: y, to: x}}, read: left]}},
                  read: x]""",
        37,
    ),
    "nested": (
        f"""steps: [write: x, {{repeat: 3, steps: [write: left,
                  {{repeat: 40, {COUNTDOWN}, steps: [launch, read: left]}}]}}, read: y]""",
        111,
    ),
    # A scalar that feeds itself, in a fold that one work-item goes through.
    "feeding_back": (
        f"""steps: [{START}, compute: {{s: 1}}, {{repeat: 9, index: t, steps: [
                  {{read: x, length: 16}}, compute: {{s: "(s + sum(x[:16]) + t) % 3 / 4"}},
                  {{launch: k, args: {{gain: s, how: {{shift: 4 * s}}}}}}, swap: [x, y]]}},
                  read: x]""",
        9,
    ),
    # Folds that a work-group shares.
    "folding": (
        f"""steps: [{START}, {{repeat: 4, steps: [read: x,
                  {{launch: k, args: {{gain: min(x) / max(x),
                  how: {{shift: argmax(x) % 5 + argmin(x) // 100, factor: 1 / mean(x ** 2)}}}}}},
                  swap: [x, y]]}}, read: x]""",
        4,
    ),
    # A bound that follows the index, and a scalar that only the host would look at.
    "converging": (
        f"""steps: [{START}, {{repeat: 60, index: t, until: {{value: gap, below: 1e-4 * t}},
                  steps: [launch, swap: [x, y], read: x, compute: {{gap: 2 - min(x)}}]}},
                  compute: {{digits: log(gap)}}]""",
        11,
    ),
}


def loops(tmp_path, *names, **others):
    chosen = {name: LOOPS[name][0] for name in names} | others
    return own_kernel(tmp_path, SOURCE, DESCRIPTION, **chosen)
