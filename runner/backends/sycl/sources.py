"""A kernel in SYCL C++, as the run-time compiler builds it, and how it takes its arguments."""

import ctypes
import functools
import re
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from runner.backends.sycl import part
from runner.backends.sycl.declarations import check_sizes, compiler_options
from runner.errors import DriverError, KernelError, Unsupported
from runner.kernel_source.source import Source, read
from runner.programs import signatures
from runner.settings.arguments.base import Argument, Parameter
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.formulas.c_types import DTYPES
from runner.settings.inputs.files import SYCLS_SUFFIX
from runner.settings.schema import Kernel

LINE_DIRECTIVE = re.compile(r'\s*#\s*line\s+(\d+)(?:\s+"([^"]*)")?')
ENTRY_KEY = "kernel.entry"  # stands in a log for the lines that the compiler adds for the entry
CRASH_ADVICE = (
    "SYCL's run-time compiler may crash on a parameter such as local_accessor<T>, where T is the "
    "kernel's template parameter. Name the accessor's type with a define instead."
)
NUMBER_KINDS = {1: "int", 2: "uint", 3: "float", 4: "int"}  # of facts.hpp; the last is an enum
C_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Taken(IntEnum):
    """The forms that a parameter can have."""

    VALUE = 0
    POINTER = auto()
    ACCESSOR = auto()
    LOCAL_ACCESSOR = auto()
    WORK_GROUP_MEMORY = auto()


KINDS = dict(zip(Taken, ("scalar", "buffer", "buffer", "local", "local"), strict=True))


@dataclass(frozen=True)
class Fact:
    """What the compiler told of one parameter."""

    form: Taken
    dimensions: int  # these two are an accessor's
    is_read_only: bool
    parameter: Parameter


class Compiled:
    """One free-function kernel. A file with several is built once for each."""

    def __init__(self, kernel: Kernel, source: bytes, queue: Any) -> None:
        self._part = cpp = part.load("a kernel in SYCL C++")
        if not cpp.library.can_compile(queue.sycl_device.addressof_ref()):
            raise Unsupported("this device takes no SYCL source: build a .spv file with icpx")
        self._text = text = source.decode()
        options = compiler_options(kernel)
        # After `using namespace std`, a plain name such as fill would be ambiguous.
        entry = re.sub(r"^(?=\w)", "::", kernel.entry)
        question = f"launchlab::tell<decltype(launchlab::facts({entry}))>"
        lists = _texts(options), _texts([entry, question])
        unit = _unit(kernel, text)
        if "<" in kernel.entry and "accessor" in text:
            print(CRASH_ADVICE, flush=True)  # a worker's output is shown only if it dies
        try:
            bundle = cpp.call("compile", queue.addressof_ref(), unit.encode(), *lists)
        except DriverError:
            log = _with_own_lines(cpp.last_error, unit)
            raise _failure(kernel, self._source, log) from None
        self._bundle = cpp.own("bundle", bundle)
        self.kernel = cpp.own("kernel", cpp.call("kernel_of", bundle, entry.encode()))
        symbol = cpp.call("symbol_of", bundle, question.encode()).decode()
        self.facts = [_fact(int(number)) for number in re.findall(r"Ll(\d+)E", symbol)]

    @property
    def _source(self) -> Source:
        """It is read only for a check or an error, so that no build's time includes that."""
        return read(self._text, SYCLS_SUFFIX)

    @functools.cached_property
    def as_drivers_own(self) -> part.Owned:
        """It takes an accessor as a pointer, and so each of its parts as an argument."""
        made = self._part.call("as_drivers_own", self._bundle.address, self.kernel.address)
        return self._part.own("kernel", made, needs=(self._bundle, self.kernel))

    @property
    def takes_only_values_and_pointers(self) -> bool:
        return all(fact.form in (Taken.VALUE, Taken.POINTER) for fact in self.facts)

    def check(self, kernel: Kernel) -> None:
        signatures.check(kernel, [fact.parameter for fact in self.facts])
        for argument, fact in zip(kernel.args, self.facts, strict=True):
            if fact.dimensions > 1:
                problem = f"{argument.name} is an accessor of {fact.dimensions} dimensions"
                raise Unsupported(f"{problem}: take one of 1, or a pointer")
            if fact.form == Taken.ACCESSOR:
                _check_mode(kernel, argument, fact)
        check_sizes(kernel, self._source)


def _check_mode(kernel: Kernel, argument: Argument, fact: Fact) -> None:
    """Or else the runtime would find other dependencies than in the user's program."""
    if not isinstance(argument, BufferArgument):  # a null buffer fits only a pointer
        raise signatures.misfit(kernel, argument, "an accessor")
    if fact.is_read_only != (argument.access == "read"):
        taken = "a read-only accessor" if fact.is_read_only else "an accessor that may write"
        remedy = (
            "read" if fact.is_read_only else "write or read_write, or make it accessor<const T>"
        )
        raise KernelError(
            f"kernel.args.{argument.name}.access: is {argument.access}, but {kernel.entry} in "
            f"{kernel.file} takes {taken} there. Set it to {remedy}."
        )


def _unit(kernel: Kernel, text: str) -> str:
    facts = (part.SOURCES / "facts.hpp").read_text()
    parts = ["#include <sycl/sycl.hpp>", '#line 1 "facts.hpp"', facts]
    parts += [f'#line 1 "{_shown_name(kernel)}"', text]
    return "\n".join([*parts, f'#line 1 "{ENTRY_KEY}"', ""])


def _shown_name(kernel: Kernel) -> str:
    return re.sub(r'["\\\n]', "_", kernel.file)


def _with_own_lines(message: str, unit: str) -> str:
    """The log names the lines of the unit that was compiled, and takes no notice of #line."""
    places, file, number = [], "", 1
    for line in unit.split("\n"):
        places.append(f"{file}:{number}")
        number += 1
        if directive := LINE_DIRECTIVE.match(line):
            file, number = directive[2] or file, int(directive[1])

    def place(match: re.Match[str]) -> str:
        return places[min(int(match[1]), len(places)) - 1]

    log = message.rpartition("Detailed information:")[2].strip()
    return re.sub(r"\brtc_\d+\.cpp:(\d+)", place, log)


def _texts(words: list[str]) -> Any:
    return (ctypes.c_char_p * (len(words) + 1))(*map(str.encode, words))


def _failure(kernel: Kernel, source: Source, log: str) -> KernelError:
    first_error = next((line for line in log.splitlines() if "error: " in line), "")
    if not first_error.startswith(ENTRY_KEY):
        return KernelError(f"{kernel.file} does not build:\n{log}")
    if not source.kernels:
        return KernelError(
            f"kernel.file: {kernel.file} has no free-function kernel {kernel.entry}. Move the "
            "lambda's body into a function that has the property nd_range_kernel (docs/sycl.md)."
        )
    if not any(definition.is_kernel for definition in source.definitions(kernel.entry)):
        return signatures.no_entry(kernel, source.kernels)
    return KernelError(
        f"kernel.entry: {kernel.entry} is not one kernel of {kernel.file}. Give its namespace and "
        f"its template arguments, as in lib::scale<float>.\n{log}"
    )


def _fact(number: int) -> Fact:
    """See facts.hpp."""
    number, is_read_only = divmod(number, 10)
    number, dimensions = divmod(number, 10)
    number, form = divmod(number, 10)
    number, lanes = divmod(number, 100)
    size, kind = divmod(number, 10)
    name = "struct" if size else "void"
    if kind:
        bits = 8 * size // (4 if lanes == 3 else lanes)
        name = C_NAMES.get(f"{NUMBER_KINDS[kind]}{bits}", name) + (f"{lanes}" if lanes > 1 else "")
    parameter = Parameter(KINDS[Taken(form)], name, size or None, has_sign=kind != 4)
    return Fact(Taken(form), dimensions, bool(is_read_only), parameter)
