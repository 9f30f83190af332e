from setuptools import Extension, setup

# A plain shared library for ctypes: it includes no Python, OpenCL or SYCL header.
loop = Extension(
    "runner.engines._loop",
    sources=["runner/engines/loop.c"],
    depends=[f"runner/engines/{name}.h" for name in ("loop", "opencl_calls", "sycl_calls")],
    extra_compile_args=["-O2", "-std=gnu11", "-Wall", "-Wextra"],
    libraries=["pthread"],
)

setup(ext_modules=[loop])
