"""The words with which a kernel can tell its own launch from a wrapper's one work-group."""

import re
from collections.abc import Sequence

from runner.kernel_source.source import Source

WIDE_TYPES = {"int", "unsigned", "long", "uint", "size_t", "uint32_t", "int64_t", "uint64_t"}
# Whatever stands beside a sum, and leaves it whole.
BEFORE_A_SUM = {*"([{},;?:<>=&|^+", "return", "<=", ">=", "==", "!=", "&&", "||", "+=", "<<", ">>"}
BINDS_TIGHTER = {*"*/%[(."}
GLOBAL_IDS = [
    form.replace("#", axis).split()
    for axis in "xyz"
    for plain in ("blockIdx . # * blockDim . #", "blockDim . # * blockIdx . #")
    for block in (plain, f"( {plain} )")
    for form in (f"{block} + threadIdx . #", f"threadIdx . # + {block}")
]


def telling_word(source: Source, entry: str, telling: re.Pattern[str]) -> str | None:
    """One that the kernel may use. The name of a function that the source defines is none."""
    defined = {declaration.function for declaration in source.declarations if declaration.has_body}
    words = set(_without_global_ids(source.used_by(entry))).difference(defined)
    return min(filter(telling.fullmatch, words), default=None)


def _without_global_ids(words: Sequence[str]) -> list[str]:
    """CUDA has no word for that id. The sum that gives it is the same in any size of block."""
    if "threadIdx" not in words:
        return list(words)
    kept, place, words = [""], 0, _without_wide_casts(words)
    while place < len(words):
        forms = GLOBAL_IDS if kept[-1] in BEFORE_A_SUM else []
        form = next((known for known in forms if words[place : place + len(known)] == known), [])
        if form and BINDS_TIGHTER.isdisjoint(words[place + len(form) :][:1]):
            kept.append("0")
            place += len(form)
        else:
            kept.append(words[place])
            place += 1
    return kept


def _without_wide_casts(words: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for word in words:
        if word in ("blockIdx", "blockDim", "threadIdx") and kept[-1:] == [")"]:
            opening = max(place for place in range(-4, 0) if kept[place] == "(" or place == -4)
            if kept[opening] == "(" and WIDE_TYPES.issuperset(kept[opening + 1 : -1]):
                del kept[opening:]
        kept.append(word)
    return kept
