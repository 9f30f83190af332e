"""Users' text and numbers as pieces of a C program, in which they can never become code."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.script.repeats import rolled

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
    return next(own + ending for own in stems if own + ending not in taken)


def scalar(value: NDArray[Any]) -> tuple[str, str] | None:
    """The C type and the literal of one element, if it is a plain, finite number."""
    dtype = value.dtype
    if dtype.kind in "iu" and value.item() != np.iinfo(np.int64).min:
        return f"{dtype.name}_t", f"{value.item()}{'u' * (dtype.kind == 'u')}"
    if dtype.name in C_TYPES and np.isfinite(value).all():
        return C_TYPES[dtype.name], f"{value.item()!r}{'f' * (dtype.name == 'float32')}"
    return None


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for text in lines for line in text.split("\n")]


def with_loops(statements: Sequence[str]) -> Iterator[str]:
    for times, stretch in rolled(statements):
        if times == 1:
            yield from stretch
        else:
            yield "\n".join(
                [f"for (int pass = 0; pass < {times}; pass++) {{", *indented(stretch), "}"]
            )
