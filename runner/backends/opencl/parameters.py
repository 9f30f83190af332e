"""Asks an OpenCL driver for a kernel's parameters, and its compiler for what their types are."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from runner.arguments.base import Parameter
from runner.formulas.c_types import DTYPES

KINDS = {cl.kernel_arg_address_qualifier.LOCAL: "local"}
KINDS |= {cl.kernel_arg_address_qualifier.PRIVATE: "scalar"}
# What a typedef may stand for. Argument information gives only the typedef's own name.
KNOWN_TYPES = (*DTYPES, "sampler_t")
PROBE = """
#ifdef __clang__
#define LAUNCHLAB_IS(a, b) __builtin_types_compatible_p(a, b)
#else
#define LAUNCHLAB_IS(a, b) 0
#endif
kernel void launchlab_probe(global long *launchlab_out) {{ {} }}
"""


def parameters_of(entry: Any, source: str, options: str) -> list[Parameter]:
    """`entry` is a kernel of `source`, built with argument information."""
    listed = [_listed(entry, index) for index in range(entry.num_args)]
    unknown = sorted({parameter.type for parameter in listed if _is_unknown(parameter)})
    found = _probe(entry.context, source, options, unknown) if unknown else {}
    return [_completed(p, *found[p.type]) if p.type in found else p for p in listed]


def _listed(entry: Any, index: int) -> Parameter:
    def about(name: str) -> Any:
        return entry.get_arg_info(index, getattr(cl.kernel_arg_info, name))

    name = about("TYPE_NAME").replace("unsigned ", "u").strip("* \0")
    if name == "sampler_t":
        return Parameter("sampler", name)
    is_pointer = about("TYPE_NAME").strip("\0").endswith("*")
    if not is_pointer and about("ACCESS_QUALIFIER") != cl.kernel_arg_access_qualifier.NONE:
        return Parameter("image", name)
    return Parameter(KINDS.get(about("ADDRESS_QUALIFIER"), "buffer"), name)


def _is_unknown(parameter: Parameter) -> bool:
    if parameter.kind == "scalar":
        return parameter.type not in DTYPES
    # A pointer may be to a struct that is declared and never defined, which has no size.
    is_named = parameter.element not in (*DTYPES, "void", "half") and " " not in parameter.type
    return parameter.kind in ("buffer", "local") and is_named


def _completed(parameter: Parameter, size: int, name: str | None) -> Parameter:
    kind = "sampler" if name == "sampler_t" else parameter.kind
    return replace(parameter, kind=kind, type=name or parameter.type, size=size)


def _probe(
    context: Any, source: str, options: str, types: list[str]
) -> dict[str, tuple[int, str | None]]:
    """For each type its size, and the built-in type that it is, if any."""
    has_double = "cl_khr_fp64" in context.devices[0].extensions
    known = [name for name in KNOWN_TYPES if has_double or name != "double"]
    answers = []
    for name in types:
        which = (f"LAUNCHLAB_IS({name}, {other}) * {n}" for n, other in enumerate(known, 1))
        answers += [f"sizeof({name})", " + ".join(which)]
    body = " ".join(f"launchlab_out[{n}] = {answer};" for n, answer in enumerate(answers))
    try:
        with warnings.catch_warnings(action="ignore"):
            program = cl.Program(context, source + PROBE.format(body)).build(options)
    except cl.Error:  # such as for a type that has no name outside the kernel
        return {}
    values, queue = np.zeros((len(types), 2), np.int64), cl.CommandQueue(context)
    out = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, values.nbytes)
    probe = cl.Kernel(program, "launchlab_probe")
    probe.set_arg(0, out)
    cl.enqueue_nd_range_kernel(queue, probe, (1,), (1,))
    cl.enqueue_copy(queue, values, out)
    names = [None, *known]
    return {t: (int(size), names[n]) for t, (size, n) in zip(types, values, strict=True)}
