"""Usage: through_sycl.py MODULE.spv. Runs `stage` from SPIR-V on USM, through dpctl."""

import ctypes
import sys
from pathlib import Path

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

ITEMS = 1024
queue = dpctl.SyclQueue("opencl:cpu")
bundle = dpctl.program.create_program_from_spirv(queue, Path(sys.argv[1]).read_bytes())
kernel = bundle.get_sycl_kernel("stage")
x, y = (dpctl.memory.MemoryUSMDevice(4 * ITEMS, queue=queue) for _ in range(2))
values = np.arange(ITEMS, dtype=np.int32)
x.copy_from_host(values.view(np.uint8))
for step in range(10):
    queue.submit(kernel, [x, y, ctypes.c_int(step)], [ITEMS])
    x, y = y, x
x.copy_to_host(values.view(np.uint8))
print(values.sum())
