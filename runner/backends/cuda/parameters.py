"""Holds a kernel's description to its parameters, which a CUDA launch takes on trust."""

import re
from dataclasses import dataclass, replace

from runner.backends.cuda import translation
from runner.backends.cuda.compiler import compile_entry
from runner.backends.cuda.units import Unit, passed, unit_of
from runner.errors import KernelError
from runner.programs import signatures
from runner.programs.sources import with_macros
from runner.programs.structs import members_in_source, struct_difference
from runner.settings.arguments.base import Parameter, Signature
from runner.settings.arguments.numeric import NumericArgument
from runner.settings.formulas.c_types import TYPES
from runner.settings.inputs.files import StoredFiles
from runner.settings.schema import Kernel

# C++'s names for the types that a description can have. CUDA's float3 lacks OpenCL's padding.
SCALARS = {"signed char": "char", "long long": "long", "unsigned long long": "ulong"}
SCALARS |= {name: name for name in ("char", "short", "int", "long", "float", "double")}
SCALARS |= {f"unsigned {name}": f"u{name}" for name in ("char", "short", "int", "long")}
OPENCLS = SCALARS | {
    f"opencl::{n}": n for n, (_, lanes) in TYPES.items() if lanes > 1 or n == "half"
}
CUDAS = SCALARS | {n: n for n, (of, lanes) in TYPES.items() if lanes in (2, 4) and of != "half"}
ANY_CARD = "compute_90"  # parameters are the same on all, and this one has most functions
QUALIFIERS = re.compile(r"(__)?(global|local|constant|private|const|volatile|restrict)(__)?|\*")


@dataclass(frozen=True)
class Demands:
    """What a built kernel asks of its launches."""

    parameters: list[Parameter]
    local_size: tuple[int, ...] = ()


def demands_of(kernel: Kernel, unit: Unit, architecture: str) -> Demands:
    name = unit.name_of(kernel)
    entry = unit.entries[kernel.entry] if unit.entries else None
    known = OPENCLS if entry else CUDAS
    facts = f"decltype(launchlab::facts(launchlab::types<{', '.join(known)}>(), {name}))"
    group = f"typedef ::launchlab::numbers<{entry.group if entry else ''}> launchlab_group;"
    probe = replace(unit, body=f"{unit.body}\nnamespace {translation.NAMESPACE} {{ {group} }}")
    asked = facts, f"{translation.NAMESPACE}::launchlab_group"
    built = compile_entry(kernel, probe, architecture, [f"launchlab::tell<{w}>" for w in asked])
    told, sizes = ([int(n) for n in re.findall(r"Ll(\d+)E", symbol)] for symbol in built.symbols)
    parameters = [_parameter(fact, list(known.values())) for fact in told]
    if entry:
        parameters = list(map(_with_words, parameters, entry.parameters))
    return Demands(parameters, tuple(sizes))


def signature_of(kernel: Kernel, inputs: StoredFiles) -> Signature:
    """Of its entry, with no card."""
    unit = unit_of(kernel, with_macros(kernel, bytes(inputs[kernel.source])))
    return Signature(kernel.entry, demands_of(kernel, unit, ANY_CARD).parameters, [])


def _parameter(fact: int, known: list[str]) -> Parameter:
    """See facts.cuh."""
    rest, is_pointer = divmod(fact, 10)
    size, place = divmod(rest, 1000)
    name = known[place - 1] if place else "struct" if size else "void"
    return Parameter("buffer" if is_pointer else "scalar", name, size or None)


def _with_words(parameter: Parameter, words: list[str]) -> Parameter:
    """With what only its declaration in OpenCL C tells."""
    bare = [word.removeprefix("__") for word in words[:-1]]
    written = " ".join(word for word in words[:-1] if not QUALIFIERS.fullmatch(word))
    if "sampler_t" in bare:
        return Parameter("sampler", "sampler_t")
    if images := [word for word in bare if re.fullmatch("image[123]d_t", word)]:
        accesses = filter(None, map(translation.IMAGE_ACCESSES.get, bare))
        return Parameter("image", images[0], access=next(accesses, "read"))
    # As with OpenCL's compilers, another name for a type may be an enum, which has either sign.
    parameter = replace(parameter, has_sign=not TYPES.keys().isdisjoint(bare))
    kind = "local" if "local" in bare else parameter.kind
    return replace(
        parameter, kind=kind, type=written if parameter.type == "struct" else parameter.type
    )


def check(kernel: Kernel, unit: Unit, demands: Demands) -> None:
    arguments = passed(kernel)
    signatures.check(replace(kernel, args=tuple(arguments)), demands.parameters)
    for argument, parameter in zip(arguments, demands.parameters, strict=True):
        if isinstance(argument, NumericArgument) and (wanted := _misfit(argument, parameter, unit)):
            raise signatures.misfit(kernel, argument, wanted)
    if demands.local_size and demands.local_size != (*kernel.local_size, 1, 1, 1)[:3]:
        sizes = list(demands.local_size[: len(kernel.global_size)])
        raise KernelError(f"kernel.local_size: {kernel.entry} demands {sizes}. Set it to that.")


def _misfit(argument: NumericArgument, parameter: Parameter, unit: Unit) -> str | None:
    size = argument.dtype.itemsize
    if parameter.is_raw_bytes:
        return None
    if not argument.fields:
        is_padded = argument.parts[0].lanes == 3 and parameter.size not in (None, size)
        return f"a type of {parameter.size} bytes, not {size}," if is_padded else None
    actual = members_in_source(unit.source, parameter.type, size)
    if argument.is_raw_bytes or not actual:
        return None
    problem = struct_difference(argument.fields, actual)
    return problem and f"a {parameter.type} {problem}"
