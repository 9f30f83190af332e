"""Reads a kernel's source with its headers in place, so that they travel and count in the id."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import BadKey

MAX_INCLUDES = 500
MAX_INPUT_BYTES = 64 * 2**20
INCLUDE = re.compile(r'^\s*#\s*include\s*("[^"]+"|<[^>]+>|\w+)')
INCLUDE_OPTION = re.compile(r"""(?<!\S)-I\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
ONCE = re.compile(r"#\s*pragma\s+once")
STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)


def include_folders(options: str | None) -> list[str]:
    return [os.path.expanduser("".join(name)) for name in INCLUDE_OPTION.findall(options or "")]


def without_comments(text: str) -> str:
    """With the same lines."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith('"') else " " + "\n" * found[0].count("\n")

    return STRING_OR_COMMENT.sub(blank, text)


def has_includes(text: str) -> bool:
    return any(INCLUDE.match(line) for line in without_comments(text).split("\n"))


@dataclass
class SourceReader:
    """Looks for a header as a compiler does: beside the file that names it, then in `folders`."""

    key: str
    folders: Sequence[Path]
    defines: Mapping[str, str]  # for `#include MACRO`
    unfound: list[str] = field(default_factory=list)
    _seen: list[Path] = field(default_factory=list)
    _size: int = 0

    def read(self, path: Path, within: tuple[Path, ...] = ()) -> str:
        text, path = self._text(path), path.resolve()
        if path in within or (path in self._seen and ONCE.search(text)):
            return ""
        self._seen.append(path)
        if len(self._seen) > MAX_INCLUDES:
            problem = f"has over {MAX_INCLUDES} includes. Put `#pragma once` in the headers."
            raise BadKey(self.key, problem)
        lines = text.split("\n")
        for index, code in enumerate(without_comments(text).split("\n")):
            if (include := INCLUDE.match(code)) and (header := self._find(include[1], path)):
                lines[index] = f"#line 1\n{self.read(header, (*within, path))}\n#line {index + 2}"
        return "\n".join(lines)

    def _text(self, path: Path) -> str:
        try:
            self._size += path.stat().st_size
            if self._size > MAX_INPUT_BYTES:
                raise BadKey(self.key, "is past the limit of 64 MiB with its headers. Shorten it.")
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise BadKey(self.key, f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except OSError as error:
            raise BadKey(self.key, f"cannot open {path} ({error.strerror}). Check it.") from None

    def _find(self, written: str, includer: Path) -> Path | None:
        name = self.defines.get(written, written)
        folders = [includer.parent] if name.startswith('"') else []
        if name.startswith(('"', "<")):
            for folder in (*folders, *self.folders):
                if os.path.isfile(header := folder / name[1:-1]):  # noqa: PTH113  (never raises)
                    return header
        self.unfound.append(written)
        return None
