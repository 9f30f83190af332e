"""Fits a table into a width. It rearranges, and never drops or cuts anything.

The remedies come in the order of their harm: headings wrap, columns that say the same in each row
move to a note, text wraps, and at last the columns continue in a second block.
"""

import itertools
import re
import shutil
import sys
from dataclasses import dataclass, replace
from functools import cached_property

from rich.cells import cell_len, chop_cells

WIDEST = 100  # columns
GAP = "  "
NARROWEST_TEXT = 24
# These columns are seldom what a reader looks for, as long as they do not vary.
INCIDENTAL = ("verified", "dependencies", "launches", "launches per wait", "CPU")
WORD = re.compile(r"(?:='[^']*'|\S)+")  # with a shell's quotes kept whole


def width() -> int:
    return min(shutil.get_terminal_size().columns, WIDEST) if sys.stdout.isatty() else WIDEST


def wrapped(text: str, room: int, folds: bool = False) -> list[str]:
    """Broken at spaces. A longer word sticks out, unless it `folds`."""
    if cell_len(text) <= room:
        return [text]
    lines: list[str] = []
    for word in WORD.findall(text):
        if lines and cell_len(f"{lines[-1]} {word}") <= room:
            lines[-1] += f" {word}"
        else:
            lines += chop_cells(word, room) if folds else [word]
    return lines


def _longest_word(texts: list[str]) -> int:
    return max((cell_len(word) for text in texts for word in WORD.findall(text)), default=1)


@dataclass(frozen=True)
class _Column:
    """A column, and the width that it has been given."""

    heading: str
    cells: list[str]
    names_rows: bool
    width: int = 0

    @cached_property
    def has_figures(self) -> bool:
        return not self.names_rows and any(c[:1].isdigit() or "×" in c for c in self.cells)

    @cached_property
    def whole_cells(self) -> int:
        """The least width at which only the heading wraps."""
        return max([_longest_word([self.heading]), *map(cell_len, self.cells)])

    @cached_property
    def two_lines(self) -> int:
        """Likewise, with a heading of two lines at most."""
        widths = itertools.count(self.whole_cells)
        return next(room for room in widths if len(wrapped(self.heading, room)) <= 2)

    @cached_property
    def whole_words(self) -> int:
        if self.has_figures:
            return self.whole_cells
        words = _longest_word([self.heading, *self.cells])
        return min(self.whole_cells, max(words, NARROWEST_TEXT))

    def lines_of(self, text: str) -> list[str]:
        lines = wrapped(text, self.width, folds=True)
        gaps = (" " * (self.width - cell_len(line)) for line in lines)
        is_left = self.names_rows or (not self.has_figures and self.width >= NARROWEST_TEXT)
        return [
            line + gap if is_left else gap + line for line, gap in zip(lines, gaps, strict=True)
        ]


def _total(widths: list[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def _narrowed(widths: list[int], least: list[int], room: int) -> list[int]:
    """Takes from the columns with the most to spare, for as long as it must."""
    widths = list(widths)
    for index in sorted(range(len(widths)), key=lambda i: least[i] - widths[i]):
        widths[index] = max(least[index], widths[index] - max(_total(widths) - room, 0))
    return widths


def _sized(columns: list[_Column], room: int) -> list[_Column]:
    widths = [max(column.whole_cells, cell_len(column.heading)) for column in columns]
    widths = _narrowed(widths, [column.two_lines for column in columns], room)
    widths = _narrowed(widths, [column.whole_cells for column in columns], room)
    widths = _narrowed(widths, [column.whole_words for column in columns], room)
    texts = [index for index, column in enumerate(columns) if not column.has_figures]
    while _total(widths) > room and any(widths[index] > 2 for index in texts):
        widths[max(texts, key=widths.__getitem__)] -= 1  # words such as long paths then fold
    return [replace(column, width=size) for column, size in zip(columns, widths, strict=True)]


def _fits(columns: list[_Column], room: int) -> bool:
    return _total([column.whole_words for column in columns]) <= room


def _blocks(columns: list[_Column], room: int) -> list[list[_Column]]:
    """Each starts with the columns that name the rows, or else with the rows' numbers."""
    names = [column for column in columns if column.names_rows]
    rest = columns[len(names) :]
    if _fits(columns, room) or not rest:
        return [columns]
    blocks = [list(names)]
    if not _fits(names, room * 3 // 5):
        numbers = [str(number + 1) for number in range(len(columns[0].cells))]
        names = [_Column("row", numbers, True)]
        blocks, rest = [list(names)], columns
    for column in rest:
        if len(blocks[-1]) > len(names) and not _fits([*blocks[-1], column], room):
            blocks.append(list(names))
        blocks[-1].append(column)
    return blocks


def _side_by_side(columns: list[_Column], texts: list[str], from_below: bool = False) -> list[str]:
    step = -1 if from_below else 1
    stacks = [column.lines_of(text)[::step] for column, text in zip(columns, texts, strict=True)]
    lines = [
        GAP.join(part or " " * c.width for part, c in zip(parts, columns, strict=True)).rstrip()
        for parts in itertools.zip_longest(*stacks)
    ]
    return lines[::step]


def _drawn(columns: list[_Column]) -> list[str]:
    lines = _side_by_side(columns, [column.heading for column in columns], from_below=True)
    lines.append("─" * _total([column.width for column in columns]))
    for row in zip(*(column.cells for column in columns), strict=True):
        lines += _side_by_side(columns, list(row))
    return lines


def table_lines(
    header: list[str], rows: list[list[str]], text_columns: int, room: int
) -> list[str]:
    columns = [
        _Column(heading, [row[index] for row in rows], index < text_columns)
        for index, heading in enumerate(header)
    ]
    same: list[str] = []
    for column in columns[::-1]:
        is_crowded = _total([other.whole_cells for other in columns]) > room
        if is_crowded and column.heading in INCIDENTAL and len(set(column.cells)) == 1:
            columns.remove(column)
            same[:0] = [f"{column.heading}: {column.cells[0]}"] if column.cells[0] else []
    blocks = (_drawn(_sized(block, room)) for block in _blocks(columns, room))
    lines = [line for block in blocks for line in ("", *block)][1:]
    return lines + (wrapped(f"In every row, {'; '.join(same)}.", room) if same else [])
