"""How each language that a wrapper can be written in says the few things that one needs."""

import re
from dataclasses import dataclass

from runner.inputs.files import SYCLS_SUFFIX


@dataclass(frozen=True)
class Dialect:
    """The texts have `{}` fields, which wrapping.py fills."""

    is_cpp: bool
    head: str  # of the wrapper, up to its name
    local_id: str
    barrier: str
    fence: str  # orders a work-item's own accesses to the box
    space: str  # of a pointer to a buffer
    shared: str  # declares a word that the work-group shares
    prelude: tuple[str, ...]  # lines before the user's source
    # Code that can tell one work-group from several, or how many work-items there are.
    sees_groups: re.Pattern[str]
    sees_size: re.Pattern[str]
    # Lines around the user's source that make its kernels callable.
    callable: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    global_id: re.Pattern[str] | None = None  # which uses such words, and yet tells neither


# A pointer that is declared restrict may be read through a cache that misses the wrapper's writes.
_UNRESTRICTED = tuple(f"#define {word}" for word in ("__restrict", "__restrict__"))
_CUDAS_GLOBAL_IDS = [
    re.escape(form.replace("#", axis)).replace(r"\ ", r"\s*")
    for axis in "xyz"
    for block in ("blockIdx.# * blockDim.#", "blockDim.# * blockIdx.#")
    for form in (f"{block} + threadIdx.#", f"threadIdx.# + {block}")
]

DIALECTS = {
    ".cl": Dialect(
        is_cpp=False,
        head="kernel __attribute__((reqd_work_group_size({sizes}))) void",
        local_id="get_local_id({axis})",
        barrier="barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)",
        fence="mem_fence(CLK_GLOBAL_MEM_FENCE)",
        space="global ",
        shared="local volatile unsigned {name}",
        prelude=("#define restrict", *_UNRESTRICTED),
        sees_groups=re.compile(
            r"\b(get_\w*(local|group)\w*|(__)?local|barrier|\w*(work|sub)_group_(?!size)\w+)\b"
        ),
        sees_size=re.compile(r"\bget_(global_size|global_linear_id|work_dim)\b"),
    ),
    ".cu": Dialect(
        is_cpp=True,
        head='extern "C" __global__ __launch_bounds__({items}) void',
        local_id="threadIdx.{letter}",
        barrier="__syncthreads()",
        fence="__threadfence_system()",
        space="",
        shared="__shared__ volatile unsigned {name}",
        prelude=_UNRESTRICTED,
        sees_groups=re.compile(
            r"\b(threadIdx|blockIdx|blockDim|gridDim|__shared__|cooperative_groups|__sync\w+|__\w+_sync)\b"
        ),
        sees_size=re.compile(r"\bgridDim\b"),
        callable=(
            (
                "#undef __global__",
                "#undef __launch_bounds__",
                "#define __global__ __device__",
                "#define __launch_bounds__(...)",
            ),
            (
                "#undef __global__",
                "#undef __launch_bounds__",
                "#define __global__ __attribute__((global))",
                "#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))",
            ),
        ),
        global_id=re.compile("|".join(_CUDAS_GLOBAL_IDS)),
    ),
    SYCLS_SUFFIX: Dialect(
        is_cpp=True,
        head=(
            "SYCL_EXT_ONEAPI_FUNCTION_PROPERTY("
            "(sycl::ext::oneapi::experimental::nd_range_kernel<{dimensions}>))\nvoid"
        ),
        local_id="sycl::ext::oneapi::this_work_item::get_nd_item<{dimensions}>().get_local_id({axis})",
        barrier="sycl::group_barrier(sycl::ext::oneapi::this_work_item::get_work_group<{dimensions}>())",
        fence="sycl::atomic_fence(sycl::memory_order::seq_cst, sycl::memory_scope::device)",
        space="",
        shared=(
            "static sycl::ext::oneapi::experimental::work_group_static<unsigned> {name}_word; "
            "volatile unsigned &{name} = {name}_word"
        ),
        prelude=_UNRESTRICTED,
        sees_groups=re.compile(r"\b(\w*(local|group)\w*|barrier)\b"),
        sees_size=re.compile(r"\bget_(global_range|nd_range|global_linear_id)\b"),
    ),
}
