"""How each language that a wrapper can be written in says the few things that one needs."""

import re
from dataclasses import dataclass

from runner.settings.inputs.files import SYCLS_SUFFIX


@dataclass(frozen=True)
class Grid:
    """What a thin wrapper says, which has many work-groups."""

    head: str  # for work-groups of any size
    is_leader: str  # whether the work-item is the first of its group
    is_first_group: str
    groups: str
    atomic_add: str  # gives what the word held before
    # Without these two, a kernel's wrapper works out no statements.
    local: str | None = None  # declares an array that the group shares
    fence: str | None = None  # has a work-item's loads end before it goes on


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
    grid: Grid
    prelude: tuple[str, ...]  # lines before the user's source, where its buffers may change
    # The words that can tell one work-group from several, or how many work-items there are.
    sees_groups: re.Pattern[str]
    sees_size: re.Pattern[str]
    # Lines around the user's source that make its kernels callable.
    callable: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    restores_macros: bool = True  # whether its compiler has #pragma push_macro
    mixes_dimensions: bool = True  # whether a kernel may run in a launch that has more of them


# A pointer that is declared restrict may be read through a cache that misses the wrapper's writes.
_UNRESTRICTED = tuple(f"#define {word}" for word in ("__restrict", "__restrict__"))
CACHED_READ = re.compile(r'__ldg|".*\.nc\b.*"')  # asks for that cache outright
# Those of the C library's macros that a source may define in case they are missing.
LIBRARYS_MACRO = re.compile(r"M_PI|U?INT_M(AX|IN)|(FLT|DBL)_(MAX|MIN|EPSILON)|INFINITY")
# A string of PTX, with a register or an instruction that knows of blocks or warps.
_PTX = r'".*(%(n?tid|n?ctaid|laneid|warpid)|\b(bar|barrier|shfl|vote|match|redux)\.|\.shared).*"'
_SYCLS_HEAD = (
    "SYCL_EXT_ONEAPI_FUNCTION_PROPERTY("
    "(sycl::ext::oneapi::experimental::nd_range_kernel<{dimensions}>))\nvoid"
)
_SYCLS_ITEM = "sycl::ext::oneapi::this_work_item::get_nd_item<{dimensions}>()"

DIALECTS = {
    ".cl": Dialect(
        is_cpp=False,
        head="kernel __attribute__((reqd_work_group_size({sizes}))) void",
        local_id="get_local_id({axis})",
        barrier="barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)",
        fence="mem_fence(CLK_GLOBAL_MEM_FENCE)",
        space="global ",
        shared="local volatile unsigned {name}",
        grid=Grid(
            head="kernel void",
            is_leader="!(get_local_id(0) | get_local_id(1) | get_local_id(2))",
            is_first_group="!(get_group_id(0) | get_group_id(1) | get_group_id(2))",
            groups="(get_num_groups(0) * get_num_groups(1) * get_num_groups(2))",
            atomic_add="atomic_add(&{word}, {number})",
            local="local",
            fence="mem_fence(CLK_GLOBAL_MEM_FENCE)",
        ),
        prelude=("#define restrict", *_UNRESTRICTED),
        sees_groups=re.compile(
            r"get_\w*(local|group)\w*|(__)?local|barrier|\w*(work|sub)_group_(?!size)\w+"
            rf"|__(nvvm|spirv|builtin_(amdgcn|IB))_\w+|{_PTX}"
        ),
        sees_size=re.compile(r"get_(global_size|global_linear_id|work_dim)"),
    ),
    ".cu": Dialect(
        is_cpp=True,
        head='extern "C" __global__ __launch_bounds__({items}) void',
        local_id="threadIdx.{letter}",
        barrier="__syncthreads()",
        fence="__threadfence_system()",
        space="",
        shared="__shared__ volatile unsigned {name}",
        grid=Grid(
            head='extern "C" __global__ void',
            is_leader="!(threadIdx.x | threadIdx.y | threadIdx.z)",
            is_first_group="!(blockIdx.x | blockIdx.y | blockIdx.z)",
            groups="(gridDim.x * gridDim.y * gridDim.z)",
            atomic_add="atomicAdd(&{word}, {number})",
            local="__shared__",
            fence="__threadfence_block()",
        ),
        prelude=_UNRESTRICTED,
        restores_macros=False,
        sees_groups=re.compile(
            r"threadIdx|blockIdx|blockDim|gridDim|__shared__|cooperative_groups|__sync\w+|__\w+_sync"
            rf"|__(activemask|barrier\w*|cluster\w+|nvvm_\w+)|{_PTX}"
        ),
        sees_size=re.compile("gridDim"),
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
    ),
    SYCLS_SUFFIX: Dialect(
        is_cpp=True,
        head=_SYCLS_HEAD,
        local_id=f"{_SYCLS_ITEM}.get_local_id({{axis}})",
        barrier="sycl::group_barrier(sycl::ext::oneapi::this_work_item::get_work_group<{dimensions}>())",
        fence="sycl::atomic_fence(sycl::memory_order::seq_cst, sycl::memory_scope::device)",
        space="",
        shared=(
            "static sycl::ext::oneapi::experimental::work_group_static<unsigned> {name}_word; "
            "volatile unsigned &{name} = {name}_word"
        ),
        grid=Grid(
            head=_SYCLS_HEAD,
            is_leader=f"!{_SYCLS_ITEM}.get_local_linear_id()",
            is_first_group=f"!{_SYCLS_ITEM}.get_group_linear_id()",
            groups=f"{_SYCLS_ITEM}.get_group_range().size()",
            atomic_add=(
                "sycl::atomic_ref<unsigned, sycl::memory_order::relaxed, "
                "sycl::memory_scope::device>({word}).fetch_add({number})"
            ),
        ),
        prelude=_UNRESTRICTED,
        sees_groups=re.compile(r"\w*(local|group)\w*|barrier|__spirv_\w+"),
        sees_size=re.compile(r"get_(global_range|nd_range|global_linear_id)"),
        mixes_dimensions=False,  # its ids count from the other end
    ),
}
