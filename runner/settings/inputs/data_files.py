"""Reads a buffer's data, with one NumPy call for each format, and says why where that fails."""

import itertools
import re
import warnings
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.errors import BadKey
from runner.settings.inputs.arrays import LARGE_BYTES, mapped
from runner.settings.keys.numerals import to_number

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": None}
SUFFIXES = (".npy", ".bin", *DELIMITERS)
FILE_NAME = re.compile(r"[^()\[\]]*[^\s()\[\]]\.[A-Za-z]\w+")
# A damaged .npy header can fail as Python source, or claim more elements than memory holds.
READ_ERRORS = (ValueError, EOFError, SyntaxError, TokenError, TypeError, MemoryError, OverflowError)
NOT_FINITE = re.compile(r"(?i)[+-]?\.?(inf|infinity|nan)")
DECIMAL_POINT = "Write numbers with a decimal point and no separator of thousands"


def names_a_file(value: Any) -> bool:
    """Whether an `init` or `expect` is a file's name, not a formula."""
    text = str(value)
    return text.lower().endswith(SUFFIXES) or bool(FILE_NAME.fullmatch(text))


def _exact_type(dtype: str) -> type[np.floating[Any]]:
    """Both take 1.0 for an integer. Only the wider one holds each integer of 64 bits."""
    return np.longdouble if dtype.endswith("int64") else np.float64


def read_list(items: list[Any], dtype: str, key: str) -> NDArray[Any]:
    """The numbers of a list in YAML, not yet of the buffer's type."""
    numbers = []
    rows = (item if isinstance(item, list) else [item] for item in items)  # as for vectors
    for position, item in enumerate(itertools.chain.from_iterable(rows), 1):
        number = to_number(item)
        if number is None and not NOT_FINITE.fullmatch(str(item)):
            raise BadKey(key, f"item {position} is {item!r}, which is no number. Correct it.")
        numbers.append(str(item).replace(".", "") if number is None else repr(number))
    return np.array(numbers).astype(_exact_type(dtype))


def is_mapped(path: Path) -> bool:
    return path.suffix.lower() not in DELIMITERS and path.stat().st_size > LARGE_BYTES


def read_data(path: Path, dtype: str, key: str) -> NDArray[Any]:
    """The numbers in the shape that the file gives them, not yet of the buffer's type."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise BadKey(key, f"{path} is of no known format. Save it as {', '.join(SUFFIXES)}.")
    try:
        if is_mapped(path):
            return mapped(path, dtype)
        if suffix == ".npy":
            with path.open("rb") as stream:
                return np.lib.format.read_array(stream)
        if suffix == ".bin":
            return np.frombuffer(path.read_bytes(), dtype)
        with warnings.catch_warnings(action="ignore"):  # an empty file is refused by its size
            return np.loadtxt(
                path,
                _exact_type(dtype),
                delimiter=DELIMITERS[suffix],
                comments=None,
                encoding="utf-8-sig",
                quotechar='"',
                ndmin=2,
            )
    except READ_ERRORS as error:
        raise BadKey(key, f"cannot read {path}: {_cause(error, suffix, dtype)}.") from None


def _cause(error: Exception, suffix: str, dtype: str) -> str:
    if suffix == ".npy":
        return f"it is no whole array of numbers ({error}). Write it with numpy.save"
    if suffix == ".bin":
        return f"its size is no multiple of a {dtype}'s. Change the type, or copy it again"
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text. Save it as UTF-8"
    match = re.search(r"convert string (.*) to \w+ at row (\d+), column (\d+)", str(error))
    if not match:
        uneven = str(error).partition(";")[0]
        return f"{uneven}. Give each row as many numbers. {DECIMAL_POINT}"
    text, row, column = match[1][1:-1], int(match[2]) + 1, match[3]
    return f"row {row}, column {column} is {match[1]}, {_why_no_number(text, row, suffix)}"


def _why_no_number(text: str, row: int, suffix: str) -> str:
    if not text.strip():
        return "an empty cell. Remove a header row, empty rows and separators that end a line"
    if ";" in text:
        return f"with a semicolon. Put commas between the numbers of a .csv. {DECIMAL_POINT}"
    if re.search(r"\d,\d", text):
        remedy = f"{DECIMAL_POINT}; if the commas separate them, name the file .csv"
        return f"with a decimal comma or another comma. {remedy}"
    if re.search(r"\d(\\t| )+[-+.\d]", text):
        return f"but a {suffix} is not split at spaces or tabs. Name the file .txt"
    if row == 1:
        return (
            "which is no number. If that is a header row, remove it: data files hold only numbers"
        )
    return "which is no number. Correct or remove it"


def explain_length(path: Path, shape: tuple[int, ...], length: int) -> str:
    """The likely cause where a file has more or fewer numbers than its buffer."""
    count, suffix = int(np.prod(shape)), path.suffix.lower()
    if suffix == ".bin" and max(count, length) / min(count, length) in (2, 4, 8):
        return "Its elements may be of another size: check the type, before you set length."
    if suffix not in DELIMITERS:
        return "Set length."
    rows, columns = shape
    if suffix == ".csv" and count == 2 * length:
        cause = "A decimal comma splits a number in two, and an index column adds one to each row"
        return f"{cause}: write decimal points and only the data. If neither applies, set length."
    if (rows - 1) * columns == length and rows > 1:
        return "Its first row may be a header row: remove it. If it is data, set length."
    if rows * (columns - 1) == length and rows > 1:
        return "Its first column may be an index: remove it. If it is data, set length."
    return "Set length."
