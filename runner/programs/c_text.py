"""Users' text and numbers as pieces of a C program, in which they can never become code."""

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.script.indexed import Number

C_TYPES = {"float32": "float", "float64": "double"}


def string(text: str | bytes) -> str:
    raw = text.encode() if isinstance(text, str) else text
    is_plain = re.compile(rb"[ !#->@-\[\]-~]").match  # no quote, backslash or trigraph
    letters = (chr(byte) if is_plain(bytes([byte])) else f"\\{byte:03o}" for byte in raw)
    return f'"{"".join(letters)}"'


def comment(text: str) -> str:
    """Text for inside /* and */."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable)


def unused_name(hint: str, ending: str, taken: Collection[str]) -> str:
    """An identifier, or with a dot in `ending` a file's name, that resembles the hint."""
    stem = re.sub(r"^(?=\d)|^$", "n", re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")[:60])
    stems = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(name + ending for name in stems if name + ending not in taken)


def type_of(dtype: np.dtype[Any]) -> str:
    """For an integer, a float or a double."""
    return C_TYPES.get(dtype.name, f"{dtype.name}_t")


def scalar(value: NDArray[Any]) -> tuple[str, str] | None:
    """The C type and the literal of one element, if it is a plain, finite number."""
    dtype = value.dtype
    if dtype.kind in "iu" and value.item() != np.iinfo(np.int64).min:
        return f"{dtype.name}_t", f"{value.item()}{'u' if dtype.kind == 'u' else ''}"
    if dtype.name in C_TYPES and np.isfinite(value).all():
        return C_TYPES[dtype.name], f"{value.item()!r}{'f' if dtype == np.float32 else ''}"
    return None


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for text in lines for line in text.split("\n")]


def block(head: str, body: Sequence[str]) -> str:
    return "\n".join([f"{head} {{", *indented(body), "}"])


def plus(address: str, offset: Number) -> str:
    return f"{address} + {offset}" if offset else address


def times(number: Number, factor: int) -> Number:
    """An expression must bind as tightly as a product."""
    return number * factor if isinstance(number, int) else f"{number} * {factor}"


def divided(number: Number, divisor: Number) -> Number:
    """An expression must bind as tightly as a product."""
    if isinstance(number, int) and isinstance(divisor, int):
        return number // divisor
    divisor = divisor if str(divisor).isidentifier() or isinstance(divisor, int) else f"({divisor})"
    return number if divisor == 1 else f"{number} / {divisor}"
