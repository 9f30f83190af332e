"""A source as its compiler will see it."""

import functools
from collections import defaultdict

from runner.errors import KernelError, Unsupported
from runner.kernel_source import branches
from runner.kernel_source.declarations import Declaration, declarations_in
from runner.kernel_source.preprocessor import preprocess
from runner.kernel_source.words import Words, lines_of

ENTRY_MARK = "LAUNCHLAB_ENTRY"
CONSTANT = {"constant", "__constant"}


class Source:
    """`text` has the macros and headers in place. `language` is the ending of its stored name."""

    def __init__(self, text: str, language: str) -> None:
        self.text, self.language = text, language
        lines = lines_of(text)
        changed = (line.words[:1] for line in lines if line.directive in ("define", "undef"))
        self.macros = list(dict.fromkeys(name for words in changed for name in words))
        expanded = self._expanded(text) if any(line.directive for line in lines) else None
        self.doubts = branches.doubts_in(lines) if expanded else branches.unexpanded(lines)
        code = (word for line in lines if line.directive is None for word in line.words)
        self.words = Words(expanded or " ".join(code))
        self.declarations = list(declarations_in(self.words))

    def _expanded(self, text: str) -> str | None:
        """None if that fails, as it does at an #error that the device would not have come to."""
        try:
            return preprocess(text, self.language)
        except (KernelError, Unsupported):
            return None

    def entry(self, written: str) -> list[str]:
        """The words of a kernel's name, which in C++ may hold the source's macros."""
        words = Words(written).read
        if set(words).isdisjoint(self.macros):
            return words
        expanded = self._expanded(f"{self.text}\n{ENTRY_MARK} {written}") or written
        return Words(expanded.rpartition(ENTRY_MARK)[2]).read

    @property
    def kernels(self) -> list[str]:
        return list(
            dict.fromkeys(d.function for d in self.declarations if d.function and d.is_kernel)
        )

    def definitions(self, entry: str) -> list[Declaration]:
        """The functions of its name, whatever their namespace and template arguments."""
        words = self.entry(entry)
        name = words[: (*words, "<").index("<")][-1:]
        return [d for d in self.declarations if [d.function] == name and d.has_body]

    def parameters(self, entry: str) -> list[list[str]] | None:
        """Each one's words. None unless the kernel is defined in just one way."""
        ways = [definition.parameters for definition in self.definitions(entry)]
        return ways[0] if ways and all(way == ways[0] for way in ways) else None

    def names(self) -> set[str]:
        """The functions, types, variables and enumerators that it declares at its top level."""
        return set().union(*(declaration.names() for declaration in self.declarations))

    def used_by(self, entry: str) -> list[str]:
        """The words of all the code that a kernel may run: all but the functions it cannot call."""
        functions: defaultdict[str | None, list[str]] = defaultdict(list)
        for declaration in self.declarations:
            functions[declaration.function] += declaration.words
        used = [*self.entry(entry), ";", *functions.pop(None, []), *self.doubts.words]
        if not self.definitions(entry):  # a macro that could not be expanded makes it
            used += filter(None, functions)
        for word in used:  # which grows meanwhile
            used += functions.pop(word, [])
        return used

    def is_constant(self, parameter: list[str]) -> bool:
        """Whether it points to the constant address space, also through typedefs."""
        spellings = set(CONSTANT)
        for declaration in self.declarations:
            if declaration.words[0] == "typedef" and spellings.intersection(declaration.words):
                spellings |= declaration.names()
        return bool(spellings.intersection(parameter))

    @property
    def keeps_state(self) -> bool:
        """Whether its program has variables of its own, which outlive a launch."""
        if self.language == ".cpp":
            return "device_global" in (*self.words.read, *self.doubts.words)
        return any(declaration.keeps_state for declaration in self.declarations)


@functools.lru_cache(maxsize=64)
def read(text: str, language: str) -> Source:
    return Source(text, language)
