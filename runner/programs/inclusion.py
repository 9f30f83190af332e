"""What the source of every wrapper has: the users' sources as they are, and calls into them."""

import functools
import math
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from runner.kernel_source.source import Source
from runner.kernel_source.words import names_in, spelt, without_attributes
from runner.programs import c_text
from runner.programs.dialects import DIALECTS, LIBRARYS_MACRO
from runner.programs.fitting import check_cached_reads, check_counters, refusal
from runner.programs.sources import source_of
from runner.script.wrapper import ARGUMENT_PREFIX, InnerCall, InnerMove, Passed, Wrapper
from runner.settings.arguments.base import Argument, AsImage, LocalSpace
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.scalar import ScalarArgument
from runner.settings.inputs.files import CUDAS_SUFFIXES, StoredFiles
from runner.settings.inputs.sources import shown_name
from runner.settings.schema import Kernel

OWN_NAMES = {"ll_put", "ll_get", "ll_nth", "ll_parameter"}  # at the top level of the templates
OPAQUE_TYPES = {"sampler_t", "image1d_t", "image2d_t", "image3d_t"}
SourceKey = tuple[str, str]


def _source_key(kernel: Kernel) -> SourceKey:
    return kernel.source, repr(sorted(kernel.build.macros.items()))


@functools.cache
def _templates() -> Any:
    import jinja2  # most workers never need it

    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )


class Inclusion:
    """Writes one wrapper. Raises Unsupported where a kernel would do something else in there."""

    def __init__(self, wrapper: Wrapper, inputs: StoredFiles) -> None:
        self.wrapper = wrapper
        self.inputs = inputs
        self.dialect = DIALECTS[PurePath(wrapper.source).suffix]
        self.group = wrapper.local_size
        self.by_source: dict[SourceKey, list[InnerCall]] = {}
        for call in wrapper.calls:
            self.by_source.setdefault(_source_key(call.kernel), []).append(call)
        self._entries: dict[int, str] = {}  # by each call's id, what its kernel is called here
        self._types: dict[str, str] = {}  # by parameter
        self._constant: set[str] = set()  # the parameters that point to constant memory

    def say(self, text: str, **fields: object) -> str:
        sizes = ", ".join(map(str, (*self.group, 1, 1)[:3]))
        return text.format(
            sizes=sizes, items=math.prod(self.group), dimensions=len(self.group), **fields
        )

    def rendered(self, template: str, **fields: object) -> str:
        """Calls can be written only once it has begun, so `fields` has them as an iterator."""
        wrapper = self.wrapper
        check_counters(wrapper, [calls[0] for calls in self.by_source.values()], self.inputs)
        taken = set(OWN_NAMES)
        sources = ["\n".join(self._source(calls, taken)) for calls in self.by_source.values()]
        text = (
            _templates()
            .get_template(template)
            .render(
                dialect=self.dialect,
                say=self.say,
                sources=sources,
                entry=wrapper.entry,
                parameters=self._parameters(),
                **fields,
            )
        )
        return str(text)

    def _source(self, calls: list[InnerCall], taken: set[str]) -> Iterator[str]:
        """Its macros end with it, and names that an earlier source has get a number."""
        kernel = calls[0].kernel
        source = source_of(kernel, self.inputs)
        number = list(self.by_source).index(_source_key(kernel)) + 1
        renamed = {name: f"{name}_{number}" for name in sorted(source.names() & taken)}
        taken |= source.names()
        macros = [*renamed, *source.macros]
        yield f"// {shown_name(kernel.file)}, unchanged."
        restored = macros if self.dialect.restores_macros else []
        yield from (f'#pragma push_macro("{name}")' for name in restored)
        yield from (f"#define {name} {value}" for name, value in renamed.items())
        if "__LINE__" in names_in(source.text):
            yield "#line 1"
        yield source.text.rstrip()
        yield ""
        for call in calls:
            check_cached_reads(self.wrapper, call, source)
            yield from self._typedefs(call, source)
            entry = (renamed.get(word, word) for word in source.entry(call.kernel.entry))
            self._entries[id(call)] = spelt(entry)
        for name in macros:
            if restored:
                yield f'#pragma pop_macro("{name}")'
            elif not LIBRARYS_MACRO.fullmatch(name):
                yield f"#undef {name}"
        if "FP_CONTRACT" in names_in(source.text):
            yield "#pragma OPENCL FP_CONTRACT DEFAULT"

    def _passed(self, call: InnerCall) -> list[Passed]:
        """In CUDA C++ a local argument is no parameter."""
        has_locals = not call.kernel.source.endswith(CUDAS_SUFFIXES)
        return [
            passed
            for passed, argument in zip(call.arguments, call.kernel.args, strict=True)
            if has_locals or not isinstance(argument.passing(), LocalSpace)
        ]

    def _typedefs(self, call: InnerCall, source: Source) -> Iterator[str]:
        """The wrapper's parameters have the very types that the kernel's do."""
        entry, names = call.kernel.entry, [passed.parameter for passed in self._passed(call)]
        declared = [[]] * len(names) if self.dialect.is_cpp else source.parameters(entry)
        if declared is None or len(declared) != len(names):
            raise refusal(
                self.wrapper,
                call,
                f"the parameters of {entry} are not certain, as when they depend on an #if that "
                "only the device's compiler can decide. Write the kernel once, in plain C, outside "
                "any #if",
            )
        arguments = {argument.name: argument for argument in self.wrapper.args}
        for index, (name, words) in enumerate(zip(names, declared, strict=True)):
            is_image = isinstance(arguments[name].passing(), AsImage)
            if (is_image or source.is_constant(words)) and name in self.wrapper.changing:
                problem = "an image or a constant buffer must not change while a kernel runs"
                raise refusal(self.wrapper, call, f"{problem}, and its argument {index + 1} would")
            if name in self._types:
                continue
            if source.is_constant(words):
                self._constant.add(name)
            if not self.dialect.is_cpp and (plain := _plain_type(arguments[name], words)):
                self._types[name] = plain
                continue
            self._types[name] = its_type = name.replace(ARGUMENT_PREFIX, "ll_type_", 1)
            if self.dialect.is_cpp:
                yield f"typedef decltype(ll_parameter<{index}>({entry})) {its_type};"
            else:
                yield _as_typedef(words, its_type)

    def _parameters(self) -> list[str]:
        passed = {name for call in self.wrapper.calls for name in call.parameters}
        space, declared = self.dialect.space, []
        for argument in self.wrapper.args:
            if (name := argument.name) in self._types:
                declared.append(f"{self._types[name]} {name}")
            elif name == "box":
                declared.append(f"{space}volatile unsigned *ll_box")
            elif name in passed:
                continue
            elif isinstance(argument, BufferArgument):
                declared.append(f"{space}unsigned char *{name}")
            else:  # such as the index of a loop around the wrapper, or a limit of one that stays
                assert isinstance(argument, ScalarArgument)
                is_own = name.startswith(ARGUMENT_PREFIX)
                declared.append(f"{argument.type} {name}" if is_own else f"unsigned ll_{name}")
        return declared

    def call(self, inner: InnerCall) -> str:
        return f"{self._entries[id(inner)]}({', '.join(map(self._argument, self._passed(inner)))});"

    def _argument(self, passed: Passed) -> str:
        name, kind = passed.parameter, self._types[passed.parameter]
        if passed.value:
            return f"({kind}){passed.value}"
        if passed.address:
            return f"*({self.dialect.space}{kind} *)({passed.address})"
        space = "constant " if name in self._constant else self.dialect.space
        return f"({kind})(({space}char *){name} + {passed.offset})" if passed.offset else name

    def move(self, move: InnerMove) -> str:
        def element(address: str, place: str) -> str:
            kind = "unsigned char" if move.unit == 1 else "unsigned"
            return f"(({self.dialect.space}{kind} *)({address}))[{place}]"

        if isinstance(move.source, bytes):
            source = _element_of(move.source, move.unit)
        else:
            place = f"ll_i % {move.period // move.unit}" if move.period else "ll_i"
            source = element(move.source, place)
        units = c_text.divided(move.nbytes, move.unit)
        return f"LL_SHARE(ll_i, {units}) {element(move.target, 'll_i')} = {source};"


def _plain_type(argument: Argument, parameter: list[str]) -> str | None:
    """Where none is needed of the source's own types, which may depend on the compiler."""
    if OPAQUE_TYPES.intersection(parameter):
        return " ".join(parameter[:-1])
    return argument.type if isinstance(argument, ScalarArgument) and not argument.fields else None


def _as_typedef(parameter: list[str], name: str) -> str:
    """Gives a parameter's type a name. One that is written as an array is a pointer."""
    words = without_attributes(parameter)
    if "(" in words[: (*words, "[").index("[")]:  # as in `global float (*rows)[4]`
        words[words.index(")") - 1] = name
    elif "[" in words:
        first, last = words.index("["), words.index("]")
        words[first - 1 : last + 1] = ["(*", name, ")"] if words[last + 1 :] else ["*", name]
    else:
        words[-1] = name
    return f"typedef {' '.join(words)};".replace("* ", "*")


def _element_of(pattern: bytes, unit: int) -> str:
    """An expression for the part of a repeated pattern that falls on the element ll_i."""
    pattern *= max(unit // len(pattern), 1)
    *parts, last = (
        f"{int.from_bytes(pattern[start : start + unit], 'little'):#x}u"
        for start in range(0, len(pattern), unit)
    )
    choices = (
        f"ll_i % {len(parts) + 1} == {place} ? {part} : " for place, part in enumerate(parts)
    )
    return "".join(choices) + last
