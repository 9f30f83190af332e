"""Usage: arrays.py [ITEMS] [PASSES]. A scan and a dot product, with new buffers in each pass."""

import statistics
import sys
import time

import numpy as np
import pyopencl as cl
import pyopencl.array as arrays

items = int(sys.argv[1]) if sys.argv[1:] else 2**20
passes = int(sys.argv[2]) if sys.argv[2:] else 1000
devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
gpus = [device for device in devices if device.type & cl.device_type.GPU]
context = cl.Context((gpus or devices)[:1])
queue = cl.CommandQueue(context)
x = arrays.to_device(queue, np.random.default_rng(0).random(items, np.float32))
times_us = []
for _ in range(passes):
    began = time.perf_counter()
    sums = arrays.cumsum(x)
    length = np.sqrt(arrays.dot(sums, sums).get())
    x = x + sums * np.float32(1 / length)
    times_us.append(1e6 * (time.perf_counter() - began))
print(f"sum {x.get().sum()}")
print(f"{statistics.median(times_us):.1f} us a pass")
