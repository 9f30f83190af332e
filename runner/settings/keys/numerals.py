"""Numbers as people and C write them."""

import functools
import math
import re
from collections.abc import Iterator
from typing import Any

LEADING_ZERO = re.compile(r"[+-]?0\d+(\.\d*)?")
C_INTEGER = re.compile(r"([+-]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|\d+))[uUlL]{0,3}")
COMMA_HINT = "A comma separates values, so write a number with none in it"


def to_number(value: Any) -> int | float | None:
    for kind in (int, functools.partial(int, base=0), float):
        try:
            number: int | float = kind(str(value))
        except ValueError:
            continue
        return number if abs(number) < math.inf else None
    return None


def to_share(text: str) -> float | None:
    """Of a percentage, with or without its sign. None for 0.05, which may mean 5%."""
    percent = to_number(text.strip().removesuffix("%"))
    if percent is None or percent < 0 or (0 < percent < 1 and "%" not in text):
        return None
    return percent / 100


def define_number(text: str) -> int | float | None:
    """What the compiler makes of a macro's value, if it is a number: 010 is 8, and 1.5f is 1.5."""
    bare = text.strip("()")
    if not (integer := C_INTEGER.fullmatch(bare)):
        return to_number(bare.rstrip("fF"))
    if not LEADING_ZERO.fullmatch(integer[1]):
        return to_number(integer[1])
    return int(integer[1], 8) if re.fullmatch("[+-]?[0-7]+", integer[1]) else None


def leading_zero_notes(key: str, value: Any) -> Iterator[str]:
    """Says how a number such as 096 was read. It is mostly the end of one such as 4,096."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leading_zero_notes(f"{key}.{name}", item)
    elif isinstance(value, list):
        for item in value:
            yield from leading_zero_notes(key, item)
    elif isinstance(value, str) and LEADING_ZERO.fullmatch(value):
        if ".defines." in key and define_number(value) is not None:
            yield f"{key}: {value} is read as {define_number(value)}, as in C. {COMMA_HINT}"
        else:
            yield f"{key}: {value} is read as {to_number(value)}. {COMMA_HINT}"
