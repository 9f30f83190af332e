"""Loops with each step in which the host has more to do than to enqueue and to wait."""

import numpy as np

from tests.support import own_kernel

FRAMES = np.arange(6 * 64).reshape(6, 64) % 97
SOURCE = """
    typedef struct { int shift; float factor; } rule;
    kernel void k(float gain, rule how, global const float *x, global float *y) {
        int i = get_global_id(0);
        y[i] = gain * x[i] * how.factor + how.shift;
    }"""
DESCRIPTION = """
    items: 64
    args:
      gain: {type: float, value: 2}
      how: {fields: {shift: {type: int, value: 1}, factor: {type: float, value: 1}}}
      x: {type: float, init: 1 + random, access: read}
      y: {type: float, expect: gain * x * how.factor + how.shift, access: write, rtol: 1e-4}
    """
LOOPS = {
    "computing": """
        steps:
          - write: x
          - repeat: 3
            index: t
            steps:
              - read: x
              - compute: {most: max(x), share: "x[t] / most"}
              - {launch: k, args: {gain: share + t}}
              - swap: [x, y]
          - read: x
        """,
    "fields": """
        steps:
          - read: x
          - repeat: 2
            index: t
            steps: [{launch: k, args: {how: {shift: argmax(x) + t, factor: t + 2}}}]
          - read: y
        """,
    "settling": """
        steps:
          - write: x
          - compute: {passes: 0}
          - repeat: 20
            until: {value: 2 - mean(x), below: 0.015 * passes}
            steps:
              - {launch: k, args: {gain: 0.5}}
              - swap: [x, y]
              - read: x
              - compute: {passes: passes + 1}
        """,
    "allocating": """
        steps:
          - alloc: x
          - write: x
          - repeat: 3
            steps: [alloc: y, launch, finish, free: x, swap: [x, y]]
          - read: x
          - free: x
        expect: {x: 8 * x + 7}
        """,
    "handing_on": """
        before: [alloc: x, write: x]
        steps:
          - repeat: 3
            steps: [alloc: y, launch, finish, free: x, swap: [x, y]]
          - read: x
          - free: x
        expect: {x: 8 * x + 7}
        """,
    "rectangles": """
        buffers: {wide: {type: float, length: 256, init: i}}
        steps:
          - {fill: x, value: 3}
          - {write: x, offset: 2, length: 4, rows: 3, pitch: 4, to_pitch: 8}
          - launch
          - {read: y, offset: 1, length: 5, rows: 6, pitch: 8}
        """,
    "tiles": """
        buffers: {wide: {type: float, length: 512, init: i}}
        steps:
          - repeat: 2
            index: t
            steps:
              - {copy: wide, offset: 3 + t, length: 8, rows: 7 + t, pitch: 32,
                 to: x, to_offset: 0, to_pitch: 8}
              - launch
          - {read: y, length: 3, rows: 4, pitch: 16, to_pitch: 3}
        """,
    "feeding": """
        buffers: {log: {type: float, length: 384}}
        steps:
          - repeat: 2
            index: t
            steps:
              - repeat: 3
                index: u
                steps:
                  - {write: x, data: frames.npy}
                  - {write: x, offset: 8 * u, length: 4, data: i + 10 * t + random}
                  - launch
                  - {copy: y, to: log, to_offset: 64 * (3 * t + u)}
                  - finish
          - read: log
        """,
    "prefetching": "steps: [write: x, prefetch: x, launch, read: y]",
    "tasks": """
        steps:
          - repeat: 3
            index: t
            steps: [launch, host_task: 400 * t]
          - read: y
        """,
    "prepared": """
        before: [write: x, launch, read: y, compute: {first: "y[0]"}, {copy: y, to: x}]
        steps: [{launch: k, args: {gain: first}}, read: y]
        """,
}


def loops(tmp_path, *names, **others):
    chosen = {name: LOOPS[name] for name in names} | others
    words = own_kernel(tmp_path, SOURCE, DESCRIPTION, **chosen)
    np.save(words[1] / "sequence" / "frames.npy", FRAMES)
    return words
