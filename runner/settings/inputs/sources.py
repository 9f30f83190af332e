"""Reads a kernel's source with its headers in place, so that they travel and count in the id."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import BadKey
from runner.kernel_source.options import INCLUDE_OPTION
from runner.kernel_source.words import STRING_OR_COMMENT, without_comments

MAX_INCLUDES = 5000
MANY_INCLUDES = 500  # past these, a header is left out where its include guard would empty it
MAX_INPUT_BYTES = 64 * 2**20
INCLUDE = re.compile(r'^\s*#\s*include\s*("[^"]+"|<[^>]+>|\w+)')
NAMES_A_HEADER = re.compile(r'^\s*#\s*define\s+(\w+)\s+("[^"]+"|<[^>]+>)\s*$')
CONDITIONAL = re.compile(r"^\s*#\s*(if|el|endif)")
GUARD = re.compile(r"\s*#\s*(?:ifndef\s|if\s*!\s*defined[\s(])\s*(\w+)[\s)]*#\s*define\s+\1\b")
ONCE = re.compile(r"#\s*pragma\s+once")


def include_folders(options: str | None) -> list[str]:
    return [os.path.expanduser("".join(name)) for name in INCLUDE_OPTION.findall(options or "")]


def has_includes(text: str) -> bool:
    return any(INCLUDE.match(line) for line in without_comments(text).split("\n"))


def pasted(files: Sequence[tuple[Path, str]]) -> str:
    """One text after another. A compiler's message names the file and its own line."""
    if len(files) == 1:
        return files[0][1]
    return "\n".join(f'#line 1 "{shown_name(path.name)}"\n{text}' for path, text in files)


def shown_name(file: str) -> str:
    """As it can stand in a #line or a comment."""
    return re.sub(r"[^\w .-]", "_", file)


def _lines_in_open_comments(text: str) -> set[int]:
    """The lines that end inside a comment of the kind /* */."""
    lines: set[int] = set()
    line, counted_to = 0, 0
    for match in STRING_OR_COMMENT.finditer(text):
        line += text.count("\n", counted_to, match.start())
        counted_to = match.start()
        if match[0].startswith("/*"):
            lines.update(range(line, line + match[0].count("\n")))
    return lines


def _is_guarded(code: str) -> bool:
    """Whether one `#ifndef X`, `#define X` and `#endif` enclose the whole of it."""
    if not GUARD.match(code):
        return False
    lines, depth = code.strip().split("\n"), 0
    for index, line in enumerate(lines):
        word = match[1] if (match := CONDITIONAL.match(line)) else None
        depth += (word == "if") - (word == "endif")
        if depth == 0 or (depth == 1 and word == "el"):
            return index == len(lines) - 1
    return False


Branches = tuple[int, ...]  # a number for each branch of an #if that encloses a line


@dataclass
class SourceReader:
    """Looks for a header as a compiler does: beside the file that names it, then in `folders`.

    Which branch of an #if holds is the device's compiler's to say, so each gets its headers.
    """

    key: str
    folders: Sequence[Path]
    defines: Mapping[str, str]  # for `#include MACRO`
    unfound: list[str] = field(default_factory=list)
    _copies: dict[Path, list[Branches]] = field(default_factory=dict)
    _macros: dict[str, list[str]] = field(default_factory=dict)  # each value that they are given
    _branch_numbers: Iterator[int] = field(default_factory=itertools.count)
    _includes: int = 0
    _size: int = 0

    def read(self, path: Path, within: tuple[Path, ...] = (), branches: Branches = ()) -> str:
        text, path = self._text(path), path.resolve()
        code = without_comments(text)
        is_once, is_guarded = bool(ONCE.search(code)), _is_guarded(code)
        copies = self._copies.setdefault(path, [])
        is_surely_in = any(earlier == branches[: len(earlier)] for earlier in copies)
        may_leave_out = is_once or (is_guarded and self._includes > MANY_INCLUDES)
        if path in within or (is_surely_in and may_leave_out):
            return ""
        copies.append(branches)
        self._includes += 1
        if self._includes > MAX_INCLUDES:
            problem = f"has over {MAX_INCLUDES:,} includes. Put `#pragma once` in the headers."
            raise BadKey(self.key, problem)
        # Inside one file the pragma does nothing, so copies that may both count get a guard.
        needs_guard = is_once and any(copies)
        guard = f"LAUNCHLAB_ONCE_{list(self._copies).index(path)}"
        text = self._with_headers(text, (*within, path), branches, is_guarded)
        if needs_guard:
            return f"#ifndef {guard}\n#define {guard}\n#line 1\n{text}\n#endif"
        return text

    def _with_headers(
        self, text: str, within: tuple[Path, ...], outer: Branches, is_guarded: bool
    ) -> str:
        lines, commented = text.split("\n"), _lines_in_open_comments(text)
        inner: list[int] = []
        for index, code in enumerate(without_comments(text).split("\n")):
            if conditional := CONDITIONAL.match(code):
                if conditional[1] != "if":
                    inner = inner[:-1]
                if conditional[1] != "endif":
                    inner.append(next(self._branch_numbers))
            elif macro := NAMES_A_HEADER.match(code):
                self._macros.setdefault(macro[1], []).append(macro[2])
            elif include := INCLUDE.match(code):
                branches = (*outer, *(inner[1:] if is_guarded else inner))
                if (inserted := self._included(include[1], within, branches)) is not None:
                    start = "*/\n" if index - 1 in commented else ""
                    end = f"{index + 1}\n/*" if index in commented else index + 2
                    lines[index] = f"{start}#line 1\n{inserted}\n#line {end}"
        return "\n".join(lines)

    def _included(self, written: str, within: tuple[Path, ...], branches: Branches) -> str | None:
        """None leaves the line to the compiler."""
        given = [self.defines[written]] if written in self.defines else []
        names = {*given, *self._macros.get(written, ())} or {written}
        if len(names) == 1 and (header := self._find(names.pop(), within[-1])):
            return self.read(header, within, branches)
        self.unfound.append(written)
        return None

    def _text(self, path: Path) -> str:
        try:
            self._size += path.stat().st_size
            if self._size > MAX_INPUT_BYTES:
                raise BadKey(self.key, "is past the limit of 64 MiB with its headers. Shorten it.")
            text = path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise BadKey(self.key, f"cannot open {path} ({error.strerror}). Check it.") from None
        # What a comment says is of no concern to the compiler.
        if "\0" in text or "\N{REPLACEMENT CHARACTER}" in without_comments(text):
            raise BadKey(self.key, f"{path} is not UTF-8 text. Save it as UTF-8.")
        return text

    def _find(self, name: str, includer: Path) -> Path | None:
        folders = [includer.parent] if name.startswith('"') else []
        if name.startswith(('"', "<")):
            for folder in (*folders, *self.folders):
                if os.path.isfile(header := folder / name[1:-1]):  # noqa: PTH113  (never raises)
                    return header
        return None
