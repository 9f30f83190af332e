"""Usage: arrays.py [ITEMS] [PASSES]. A scan and a dot product, with new buffers in each pass."""

import statistics
import sys
import time

import numpy as np
import pyopencl as cl
import pyopencl.array as arrays

items, passes = map(int, [*sys.argv[1:], *["65536", "12"][len(sys.argv) - 1 :]])
queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
x = arrays.to_device(queue, np.random.default_rng(0).random(items, np.float32))
times_us = []
for _ in range(passes):
    began = time.perf_counter()
    sums = arrays.cumsum(x)
    length = np.sqrt(arrays.dot(sums, sums).get())
    x = x + sums * np.float32(1 / length)
    times_us.append(1e6 * (time.perf_counter() - began))
print(x.get().sum())
print(statistics.median(times_us), file=sys.stderr)
