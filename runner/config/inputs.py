"""Kernel sources and data files, named by their hash, so that they can travel with the cells."""

import hashlib
import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from runner.errors import BadKey

MAX_INPUT_BYTES = 64 * 2**20
DATA_SUFFIXES = (".npy", ".bin", ".txt", ".csv")
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"')
ONCE = re.compile(r"#\s*pragma\s+once")
MAX_INCLUDES = 500
SPIRV_MAGIC = b"\x03\x02\x23\x07"


class Inputs:
    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        self._known: dict[tuple[Path, str], tuple[str, int]] = {}

    def _add(self, content: bytes, suffix: str) -> str:
        name = hashlib.sha256(content).hexdigest()[:32] + suffix
        self.contents[name] = content
        return name

    def add_source(self, path: Path, key: str) -> str:
        if (path, "") not in self._known:
            _check_file(path, key)
            if path.suffix != ".spv":
                name = self._add(_read_source(path, key, []).encode(), ".cl")
            elif (content := path.read_bytes()).startswith(SPIRV_MAGIC) and len(content) % 4 == 0:
                name = self._add(content, ".spv")
            else:
                raise BadKey(key, f"{path} is not SPIR-V. Compile it again, or name the .cl file.")
            self._known[path, ""] = name, 0
        return self._known[path, ""][0]

    def add_data_file(self, path: Path, dtype: str, key: str) -> tuple[str, int]:
        """The stored name, and the number of elements."""
        if (path, dtype) not in self._known:
            _check_file(path, key)
            try:
                values = _read_data(path, dtype)
            except (ValueError, EOFError) as error:
                remedy = "Text holds only numbers, with a decimal point: .csv between commas, "
                remedy += ".txt between spaces."
                raise BadKey(key, f"cannot read {path} ({error}). {remedy}") from None
            self._known[path, dtype] = self.add_data(values, dtype, key)
        return self._known[path, dtype]

    def add_data(self, values: Any, dtype: str, key: str) -> tuple[str, int]:
        try:
            given = np.ravel(values)
            with np.errstate(invalid="ignore"):
                array = given.astype(dtype)
            fits = given.size > 0 and given.dtype.kind in "biuf"
        except (ValueError, TypeError):
            fits = False
        if not fits or (array.dtype.kind != "f" and not np.array_equal(array, given)):
            raise BadKey(key, f"does not hold {dtype} numbers. Change the data or the type.")
        stream = io.BytesIO()
        np.save(stream, array)
        return self._add(stream.getvalue(), ".npy"), array.size


def _check_file(path: Path, key: str) -> None:
    try:
        if not path.is_file():
            remedy = "Give its path relative to the YAML file that names it."
            raise BadKey(key, f"there is no file {path}. {remedy}")
        if path.stat().st_size > MAX_INPUT_BYTES:
            raise BadKey(key, f"{path} is past the limit of 64 MiB. Use a formula for large data.")
        path.open("rb").close()
    except OSError as error:
        raise BadKey(key, f"cannot open {path} ({error.strerror}). Check it.") from None


def _read_data(path: Path, dtype: str) -> Any:
    if path.suffix == ".npy":
        return np.load(path, allow_pickle=False)
    if path.suffix == ".bin":
        return np.frombuffer(path.read_bytes(), dtype)
    delimiter = "," if path.suffix == ".csv" else None
    with warnings.catch_warnings(action="ignore"):  # an empty file is refused by its size
        return np.loadtxt(
            path, dtype, delimiter=delimiter, comments=None, encoding="utf-8-sig", quotechar='"'
        )


def _read_source(path: Path, key: str, seen: list[Path], within: tuple[Path, ...] = ()) -> str:
    """The source with its own headers in place, as they too must travel and count in the id."""
    try:
        text, path = path.read_text(encoding="utf-8-sig"), path.resolve()
    except UnicodeDecodeError:
        raise BadKey(key, f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if path in within or (path in seen and ONCE.search(text)):
        return ""
    seen.append(path)
    if len(seen) > MAX_INCLUDES:
        raise BadKey(key, f"has over {MAX_INCLUDES} includes. Put `#pragma once` in the headers.")
    lines = text.split("\n")
    for index, line in enumerate(lines):
        include = INCLUDE.match(line)
        if include and (header := path.parent / include[1]).is_file():
            inlined = _read_source(header, key, seen, (*within, path))
            lines[index] = f"#line 1\n{inlined}\n#line {index + 2}"
    return "\n".join(lines)
