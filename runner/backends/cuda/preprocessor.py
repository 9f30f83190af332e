"""Expands OpenCL C's macros, which the translation must see through and NVRTC does not show."""

import copy
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

import pcpp

from runner.errors import KernelError

JOINING = set("+-&|<>=")  # two of these side by side may read as one operator


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.problems: list[str] = []

    def on_error(self, file: str, line: int, message: str) -> None:
        self.problems.append(f"{file}({line}): error: {message}")

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *_: object) -> bool | None:
        """True drops the line, and None leaves it to NVRTC."""
        if directive.value == "error":
            self.on_error(directive.source, directive.lineno, "".join(t.value for t in tokens))
        for token in tokens[1:] if tokens and tokens[0].value == "unroll" else ():
            token.value = "".join(own.value for own in self.expand_macros([copy.copy(token)]))
        return None if directive.value in ("pragma", "line") else True

    def on_file_open(self, *_: object) -> None:
        raise OSError  # the headers that were found are in the source, and no other counts

    def text(self) -> Iterator[str]:
        """With each line where it was, which pcpp's own writer does not promise."""
        line, is_new_line, previous = 1, True, None
        while token := self.token():
            if not token.value.strip():
                is_new_line |= "\n" in token.value
                yield " " if token.value else ""
                continue
            if is_new_line:
                gap = max(token.lineno - line, int(previous is not None))
                line, is_new_line = line + gap, False
                yield "\n" * gap
            elif previous and _would_join(previous, token):
                yield " "
            yield token.value
            previous = token


def _would_join(first: Any, second: Any) -> bool:
    """As `a-N` would become `a--1`."""
    origins = [getattr(token, "expanded_from", []) for token in (first, second)]
    return {first.value[-1], second.value[0]} <= JOINING and origins[0] != origins[1]


def preprocess(source: str, file: str, defines: Mapping[str, str | None]) -> str:
    """A define of None is taken away. Raises KernelError for an #error or a missing header."""
    preprocessor = _Preprocessor()
    predefined = resources.files(__package__).joinpath("include/macros.cl").read_text("utf-8")
    for line in predefined.splitlines():
        if line.startswith("#define "):
            preprocessor.define(line.removeprefix("#define "))
    for name, value in defines.items():
        if value is None:
            preprocessor.undef(name)
        else:
            preprocessor.define(f"{name} {value}")
    preprocessor.parse(source, file)
    text = "".join(preprocessor.text())
    if preprocessor.problems:
        raise KernelError("\n".join([f"{file} does not build:", *preprocessor.problems]))
    return text
