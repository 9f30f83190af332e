"""Asks an OpenCL driver for a kernel's parameters, and its compiler for what their types are."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl

from runner.kernel_source.preprocessor import OPENCL_C
from runner.kernel_source.source import read
from runner.programs.structs import members_in_source, struct_difference
from runner.script.buffers import Array
from runner.settings.arguments.base import Argument, Parameter
from runner.settings.arguments.data_types import Member, Part, shape_of
from runner.settings.arguments.numeric import NumericArgument
from runner.settings.formulas.c_types import TYPES

KINDS = {cl.kernel_arg_address_qualifier.LOCAL: "local"}
KINDS |= {cl.kernel_arg_address_qualifier.PRIVATE: "scalar"}
ACCESSES = {cl.kernel_arg_access_qualifier.READ_ONLY: "read"}
ACCESSES |= {cl.kernel_arg_access_qualifier.WRITE_ONLY: "write"}
NEEDS_EXTENSION = {"double": "cl_khr_fp64", "half": "cl_khr_fp16"}
# OpenCL C 1.1 lets a source name those types only once it has enabled them.
ENABLING = "".join(
    f"\n#ifdef {name}\n#pragma OPENCL EXTENSION {name} : enable\n#endif"
    for name in NEEDS_EXTENSION.values()
)
PROBE = """
#ifdef __clang__
#define LAUNCHLAB_IS(a, b) __builtin_types_compatible_p(a, b)
#else
#define LAUNCHLAB_IS(a, b) 0
#endif
kernel void launchlab_probe(global long *launchlab_out) {{ {} }}
"""
# Declares a struct, sets its members, and gives its size and then its first bytes.
STRUCT_PROBE = """
{type} ll_value {initializer};
uchar *ll_bytes = (uchar *)&ll_value;
{assignments}
launchlab_out[0] = sizeof ll_value;
for (size_t ll_k = 0; ll_k < sizeof ll_value && ll_k < {size}; ll_k++)
    ((global uchar *)(launchlab_out + 1))[ll_k] = ll_bytes[ll_k];
"""
CLEAR = "for (size_t ll_k = 0; ll_k < sizeof ll_value; ll_k++) ll_bytes[ll_k] = 0;"


@dataclass(frozen=True)
class Prober:
    """Builds small kernels after a source, to learn what argument information leaves out."""

    context: Any
    source: str
    options: str

    def parameters_of(self, entry: Any) -> list[Parameter]:
        """`entry` is a kernel of the source, built with argument information."""
        listed = [_listed(entry, index) for index in range(entry.num_args)]
        unknown = sorted({parameter.type for parameter in listed if _is_unknown(parameter)})
        probed = self._types(unknown) if unknown else {}
        return [_completed(p, *probed[p.type]) if p.type in probed else p for p in listed]

    def _types(self, types: list[str]) -> dict[str, tuple[int, str | None]]:
        """For each type its size, and the built-in type that it is another name for, if any."""
        extensions = self.context.devices[0].extensions
        known = [n for n, (of, _) in TYPES.items() if NEEDS_EXTENSION.get(of, "") in extensions]
        known.append("sampler_t")
        answers = []
        for name in types:
            which = (f"LAUNCHLAB_IS({name}, {other}) * {n}" for n, other in enumerate(known, 1))
            answers += [f"sizeof({name})", " + ".join(which)]
        body = " ".join(f"launchlab_out[{n}] = {answer};" for n, answer in enumerate(answers))
        if (values := self._run(body, len(answers))) is None:
            # One of them has no size or no name outside the kernel. The others may have both.
            singly = [self._types([name]) for name in types] if len(types) > 1 else []
            return {name: facts for probed in singly for name, facts in probed.items()}
        names = [None, *known]
        pairs = zip(types, values.reshape(-1, 2), strict=True)
        return {name: (int(size), names[number]) for name, (size, number) in pairs}

    def struct_misfit(self, argument: Argument, parameter: Parameter) -> str | None:
        """Has the compiler fill the kernel's struct, and compares it with the described one.

        Members are set by name. If the description has other names, they are set in order.
        """
        if (
            not (isinstance(argument, NumericArgument) and argument.fields)
            or parameter.is_raw_bytes
        ):
            return None
        parts = [] if argument.is_raw_bytes else [p for p in argument.parts if p.scalar != "half"]
        numbers = {part.names: _telling_number(part, n) for n, part in enumerate(parts)}
        size = argument.dtype.itemsize

        def filled(initializer: str, assignments: str) -> Array | None:
            texts = {"initializer": initializer, "assignments": assignments}
            body = STRUCT_PROBE.format(type=parameter.type, size=size, **texts)
            return self._run(body, size // 8 + 2)

        by_name = " ".join([CLEAR, *_assignments(argument.fields, numbers)])
        answer = filled("", by_name)
        if answer is None:
            answer = filled(f"= {_initializer(argument.fields, numbers)}", "")
        if answer is None:
            is_complete = filled("", "") is not None  # not so for void, or a declaration alone
            return f"a {parameter.type} with other fields" if is_complete else None
        if answer[0] != size:
            return f"a {parameter.type} of {answer[0]} bytes, not {size},"
        element = answer[1:].view(np.uint8)[:size].view(argument.dtype)
        for part in parts:
            if not (part.of(element) == numbers[part.names]).all():
                return (
                    f"a {parameter.type} in which {'.'.join(part.names)} has another type or place"
                )
        actual = members_in_source(read(self.source, OPENCL_C), parameter.type, size)
        # The compiler cannot tell of a member that lies where the description has padding.
        if actual and parts and (problem := struct_difference(argument.fields, actual)):
            return f"a {parameter.type} {problem}"
        return None

    def _run(self, body: str, longs: int) -> Array | None:
        """None if it does not build."""
        try:
            with warnings.catch_warnings(action="ignore"):
                program = cl.Program(self.context, self.source + ENABLING + PROBE.format(body))
                program.build(self.options)
        except cl.Error:
            return None
        values, queue = np.zeros(longs, np.int64), cl.CommandQueue(self.context)
        out = cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
        probe = cl.Kernel(program, "launchlab_probe")
        probe.set_arg(0, out)
        cl.enqueue_nd_range_kernel(queue, probe, (1,), (1,))
        cl.enqueue_copy(queue, values, out)
        return values


Numbers = dict[tuple[str, ...], Any]  # by the names that lead to a member


def _telling_number(part: Part, position: int) -> Any:
    """One that fills the member's bytes, and that neither a neighbour nor another type has."""
    if part.dtype.kind == "f":
        return part.dtype.type(position + 1.1)
    return np.full(part.dtype.itemsize, position % 100 + 1, np.uint8).view(part.dtype)[0]


def _literal(member: Member, number: Any) -> str:
    suffix = "f" if number.dtype == np.float32 else ""
    return f"({member.type})({number}{suffix})"


def _assignments(
    members: tuple[Member, ...],
    numbers: Numbers,
    names: tuple[str, ...] = (),
    path: str = "ll_value",
) -> Iterator[str]:
    for member in members:
        nested, place = (*names, member.name), f"{path}.{member.name}"
        if member.length:
            index = f"ll_k{len(nested)}"
            yield f"for (int {index} = 0; {index} < {member.length}; {index}++)"
            place += f"[{index}]"
        yield "{"
        if member.fields:
            yield from _assignments(member.fields, numbers, nested, place)
        elif nested in numbers:
            size = shape_of(member.type).dtype.itemsize
            yield f"if (sizeof {place} == {size}) {place} = {_literal(member, numbers[nested])};"
        yield "}"


def _initializer(members: tuple[Member, ...], numbers: Numbers, names: tuple[str, ...] = ()) -> str:
    def of(member: Member) -> str:
        nested = (*names, member.name)
        one = _literal(member, numbers[nested]) if nested in numbers else "0"
        one = _initializer(member.fields, numbers, nested) if member.fields else one
        return f"{{{', '.join([one] * member.length)}}}" if member.length else one

    return f"{{{', '.join(map(of, members))}}}"


def _listed(entry: Any, index: int) -> Parameter:
    def about(name: str) -> Any:
        return entry.get_arg_info(index, getattr(cl.kernel_arg_info, name))

    type_name = about("TYPE_NAME").replace("unsigned ", "u").strip("* \0")
    kind = KINDS.get(about("ADDRESS_QUALIFIER"), "buffer")
    access = "read" if about("TYPE_QUALIFIER") & cl.kernel_arg_type_qualifier.CONST else None
    is_pointer = about("TYPE_NAME").strip("\0").endswith("*")
    if type_name == "sampler_t":
        kind = "sampler"
    elif not is_pointer and about("ACCESS_QUALIFIER") != cl.kernel_arg_access_qualifier.NONE:
        kind, access = "image", ACCESSES.get(about("ACCESS_QUALIFIER"), "read_write")
        type_name = type_name.split()[-1]
    return Parameter(kind, type_name, access=access, name=about("NAME"))


def _is_unknown(parameter: Parameter) -> bool:
    if parameter.kind == "scalar":
        return TYPES.get(parameter.type, ("", 0))[1] != 1  # a vector's size is checked too
    return parameter.kind in ("buffer", "local") and parameter.type not in (*TYPES, "void")


def _completed(parameter: Parameter, size: int, name: str | None) -> Parameter:
    """It may be an enum, whose sign is the compiler's choice."""
    kind = "sampler" if name == "sampler_t" else parameter.kind
    return replace(parameter, kind=kind, type=name or parameter.type, size=size, has_sign=False)
