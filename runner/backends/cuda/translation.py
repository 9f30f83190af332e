"""Rewrites preprocessed OpenCL C as CUDA C++, word by word and on the same lines.

The headers in include/ supply the types and functions. Here is only what C++ cannot be taught:
address spaces, kernels' heads, and the few forms in expressions.py.
"""

import itertools
import re
from dataclasses import dataclass, field

from runner.backends.cuda import expressions
from runner.backends.cuda.layouts import ATTRIBUTE, Layouts
from runner.errors import Unsupported
from runner.kernel_source.words import CLOSING, Words
from runner.settings.formulas.c_types import TYPES

NAMESPACE = "opencl::source"  # the user's names may hide the headers' own
DOUBLE = re.compile(r"(?i)(\d*\.\d*|\d+(?=e))(e[+-]?\d+)?|0x[\da-f.]+p[+-]?\d+")
SPACES = ("global", "local", "constant", "private", "generic")
IMAGE_ACCESSES = {"read_only": "read", "write_only": "write", "read_write": "read_write"}
CPP_WORDS = """
    alignas alignof and and_eq bitand bitor catch class compl concept const_cast constexpr decltype
    delete dynamic_cast explicit export friend mutable namespace new noexcept not not_eq operator or
    or_eq protected public reinterpret_cast requires static_cast template this throw try typeid
    typename using virtual wchar_t xor xor_eq
"""
RENAMED = {word: f"{word}_" for word in CPP_WORDS.split()}
RENAMED |= {"restrict": "__restrict__", "_Bool": "bool", "_Static_assert": "static_assert"}
TRUE = "0X00001"  # as kernel_source/opencl_c.h spells it
RENAMED[TRUE] = "true"
OFFSET = "_offset_"  # ends the name of a local argument's parameter
TYPE_QUERIES = ("sizeof", "typeof", "__typeof", "__typeof__", "_Alignof", "__alignof__")
NO_CALLS = {*expressions.STATEMENTS, "return", "else", "do", "case"}
NO_FUNCTIONS = {"__attribute__", "void"}
LOCAL = {"local", "__local"}


@dataclass
class Entry:
    """A kernel, as its source declares it."""

    parameters: list[list[str]]  # each one's words
    group: str = ""  # the three sizes of reqd_work_group_size, as C++


@dataclass
class Translation:
    """CUDA C++ for the namespace NAMESPACE, and its kernels by their names in OpenCL C."""

    code: str
    entries: dict[str, Entry] = field(default_factory=dict)
    has_bool: bool = False  # see `needs_cast` in types.cuh


def cpp_name(name: str) -> str:
    return RENAMED.get(name, name)


def translate(preprocessed: str, has_single_constants: bool = False) -> Translation:
    return _Translator(preprocessed, has_single_constants).run()


class _Translator:
    """Goes through a source once, and learns its names on the way."""

    def __init__(self, text: str, has_single_constants: bool) -> None:
        self.words = Words(text)
        self.has_single_constants = has_single_constants
        self.entries: dict[str, Entry] = {}
        self.vectors = {name for name, (_, lanes) in TYPES.items() if lanes > 1}  # the types
        self.vector_names: set[str] = set()  # whatever is declared with one of those
        self.layouts = Layouts(self.words, self.vectors)
        self.local_pointers: set[str] = set()  # the types
        self.called: set[str] = set()  # whatever stands before a bracket inside a function
        self._open: list[int] = []  # the brackets around the word in hand

    def run(self) -> Translation:
        words, questions = self.words, dict[int, bool]()
        for place, word in enumerate(words.read):
            if word in CLOSING:
                self._open.append(place)
            elif word in CLOSING.values():
                del self._open[-1:]
            elif word == "?" and self._open and words[self._open[0] - 1] == ")":  # in a function
                questions[place] = self._is_in_a_call()
            else:
                words.output[place] = self._rewritten(place, word)
        for place, word in enumerate(words.read):
            if word in TYPE_QUERIES:
                expressions.check_type_query(words, place)
            elif word in ("struct", "union"):
                self.layouts.move_attributes(place)
            elif word == "enum":
                self._enum(place)
            elif word == "(":
                expressions.literal(words, place, self.vectors)
        for place, is_argument in reversed(questions.items()):
            expressions.conditional(words, place, self.vectors | self.vector_names, is_argument)
        for place, word in enumerate(words.read):
            if word in ("kernel", "__kernel") and words[place - 1] not in (".", "->"):
                self._kernel(place)
        has_bool = not {"bool", "_Bool", TRUE}.isdisjoint(words.read)
        return Translation(words.text(), self.entries, has_bool)

    def _is_in_a_call(self) -> bool:
        """Whether the word in hand is in a function's argument, inside plain brackets at most."""
        for opening in reversed(self._open):
            before = self.words[opening - 1]
            if self.words[opening] != "(" or before in NO_CALLS:
                return False
            if before.isidentifier():
                return True
        return False

    @property
    def _bracket(self) -> str:
        return self.words[self._open[-1]] if self._open else ""

    def _rewritten(self, place: int, word: str) -> str:
        words = self.words
        if words[place - 1] in (".", "->"):
            # The name of a struct's member is never taken for a swizzle.
            return expressions.swizzle(words, place, self.layouts.members) or cpp_name(word)
        self._learn(place, word)
        if (bare := word.removeprefix("__")) in SPACES:
            return self._address_space(place, bare)
        if bare in (*IMAGE_ACCESSES, "kernel"):
            return "__global__" if bare == "kernel" else ""
        if word.startswith("'"):  # an int in C
            return f"(+{word})"
        if word.startswith(("<<", ">>")):
            return expressions.shift(words, place)
        if word == "char" and words[place - 1] not in ("signed", "unsigned"):
            return expressions.cpp_type(word)
        if self.has_single_constants and DOUBLE.fullmatch(word) and word != ".":
            return f"{word}f"
        return (words[place + 1] == "(" and expressions.function(word)) or cpp_name(word)

    def _learn(self, place: int, word: str) -> None:
        words = self.words
        if words[place + 1] == "(" and self._open and words[self._open[0]] == "{":
            self.called.add(word)
        if word == "typedef":
            self.layouts.typedef(place)
            self._typedef(words.at(list(words.outer(place + 1, ";"))))
        elif word in self.vectors:
            ends = ";),{" if self._bracket == "(" else ";)"
            for part in words.listed(place + 1, ends):
                declared = itertools.takewhile(lambda text: text not in ("=", "{"), words.at(part))
                self.vector_names.update(filter(str.isidentifier, declared))
        elif word in ("struct", "union"):
            self.layouts.struct(place)
        elif any(words[opening - 1] == ATTRIBUTE for opening in self._open):
            self.layouts.attribute(place)

    def _typedef(self, declaration: list[str]) -> None:
        if not LOCAL.isdisjoint(declaration):
            if "*" not in declaration:
                raise Unsupported("for CUDA, write `local` at each variable, and not in its type")
            self.local_pointers.add(declaration[-1])
        elif not self.vectors.isdisjoint(declaration) and not {"*", "["} & set(declaration):
            self.vectors.update(set(declaration[1:]) - {",", "(", *expressions.QUALIFIERS})

    def _enum(self, place: int) -> None:
        """C converts an int to an enum and C++ does not, so what is declared becomes an int."""
        words = self.words
        after = place + 1 + words[place + 1].isidentifier()
        if words[after] == "{" and words[place - 1] == "typedef":
            words.output[place - 1] = ""
            words.output[words.partner(after)] = "}; typedef int"
            if after > place + 1:  # its tag, which C++ would take for the type's name
                words.output[place + 1] = ""
        elif words[after] not in ("{", ";"):
            words.output[place], words.output[place + 1] = "int", ""

    def _address_space(self, place: int, space: str) -> str:
        """CUDA's pointers have none, and its variables have another word."""
        ends = ";)" if self._bracket == "{" else ";),{"
        pointers = [self._declares_pointer(part) for part in self.words.listed(place, ends)]
        is_variable = self._bracket != "(" and not pointers[0]
        if space == "constant":
            is_const = "const" in (self.words[place - 1], self.words[place + 1])
            memory = "__constant__" if is_variable and not self._open else ""
            return f"{memory} {'' if is_const else 'const'}"
        if space == "local" and len(set(pointers)) > 1:
            raise Unsupported("for CUDA, declare local variables apart from pointers to them")
        if space == "local" and is_variable:
            return "__shared__"
        return "__device__" if space == "global" and is_variable and not self._open else ""

    def _declares_pointer(self, places: list[int]) -> bool:
        words = self.words
        before_value = itertools.takewhile(lambda place: words[place] != "=", places)
        # In `local float (*rows)[4]` the star follows a bracket.
        return any(
            words[place] == "*" or words.at([place, place + 1]) == ["(", "*"]
            for place in before_value
        )

    def _kernel(self, place: int) -> None:
        """Notes its parameters, and gives its local arguments and attributes CUDA's form."""
        words = self.words
        head = list(words.outer(words.start(place, ";}"), "{;"))
        entry, body = Entry([]), words.partner(head[-1]) + 1
        if any(words[at + 1] == "(" and words[at] in self.called - NO_FUNCTIONS for at in head):
            self._as_function(place, head)
            return
        for at in (at for at in head if words[at] == "("):
            if words[at - 1] == "__attribute__":
                entry.group = self._attribute(at) or entry.group
            elif words[body] == "{":
                self.entries[words[at - 1]] = entry
                self._parameters(at, body, entry)
        if entry.group:
            words.output[place] += f" __launch_bounds__(::launchlab::product({entry.group}))"

    def _as_function(self, place: int, head: list[int]) -> None:
        """In CUDA a kernel cannot be called, so one that is can no longer be launched."""
        self.words.output[place] = "__device__"
        for at in (at for at in head if self.words[at - 1] == "__attribute__"):
            self._attribute(at)

    def _attribute(self, opening: int) -> str:
        """Drops it, and returns the sizes if it demands some."""
        words, end, group = self.words, self.words.partner(opening), ""
        for place in range(opening, end):
            if words[place] == "reqd_work_group_size":
                group = " ".join(words.output[place + 2 : words.partner(place + 1)])
        words.output[opening - 1 : end + 1] = [""] * (end - opening + 2)
        return group

    def _parameters(self, opening: int, body: int, entry: Entry) -> None:
        words = self.words
        for places in words.listed(opening + 1, ")"):
            declaration = words.at(places)
            if not self.local_pointers.isdisjoint(declaration):
                declaration.insert(0, "local")
            if declaration not in ([], ["void"]):
                entry.parameters.append(declaration)
            if not LOCAL.isdisjoint(declaration):
                at = [place for place in places if words[place].isidentifier()][-1]
                name = words.output[at]
                words.output[at] += OFFSET
                words.output[body] += f" auto {name} = ::opencl::local_pointer({name}{OFFSET});"
