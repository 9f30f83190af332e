"""What the report's charts share. matplotlib draws them as SVG.

A chart is narrow enough to be read on a phone, and a wide window shows several side by side. Its
legend is text on the page, which wraps where a drawn one would be clipped.
"""

import io
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

T = TypeVar("T")
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#222222", "#8c6d31")
GREY = "#999999"  # for all that has no colour of its own
MOST_LINES = len(COLOURS)
WIDTH_INCHES, LABEL_LETTERS = 5.0, 68
LOG_FROM = 20  # the greatest value over the least
STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # labels are the user's text
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Series(NamedTuple):
    """An entry of a legend."""

    colour: str
    name: str


@dataclass(frozen=True)
class Chart:
    """A finished picture. Its SVG has the user's text escaped."""

    title: str
    caption: str
    svg: str
    legend: Sequence[Series]


def new_axes(height: float = 3.2) -> Any:
    return Figure((WIDTH_INCHES, height), layout="constrained").subplots()


def labelled_rows(labels: Sequence[str]) -> tuple[Any, list[float]]:
    """Axes with each label above its row, where it has the whole width, and the rows' places.

    A unit of the y axis is a line of text.
    """
    texts = [wrapped(text, LABEL_LETTERS, 3) for text in labels]
    places = np.cumsum([text.count("\n") + 2.3 for text in texts]).tolist()
    axes = new_axes(0.6 + 0.135 * places[-1])
    for text, place in zip(texts, places, strict=True):
        where = axes.get_yaxis_transform()
        axes.text(0, place - 0.5, text, transform=where, va="bottom", size=8.5, in_layout=False)
    axes.set(yticks=[], ylim=(places[-1] + 1, 0.4))
    axes.spines["left"].set_visible(False)
    return axes, places


def finished(axes: Any, title: str, caption: str = "", legend: Sequence[Series] = ()) -> Chart:
    stream = io.StringIO()
    with warnings.catch_warnings(action="ignore"):  # a missing glyph is the browser's to find
        axes.figure.savefig(
            stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = stream.getvalue()
    return Chart(title, caption.strip(), svg[svg.index("<svg") :], legend)


def coloured(names: Sequence[str]) -> list[Series]:
    return [Series(*pair) for pair in zip(COLOURS[: len(names)], names, strict=True)]


def wrapped(text: str, width: int, lines: int) -> str:
    return textwrap.fill(text, width, max_lines=lines, placeholder=" …") or "the cell"


def spans_decades(values: Sequence[float]) -> bool:
    return min(values) > 0 and max(values) >= LOG_FROM * min(values)


def short_number(value: float) -> str:
    """Whole multiples of 1,024 as such, since sizes mostly are."""
    for unit, factor in (("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)):
        if value and value % factor == 0 and value % 1000:
            return f"{value / factor:,.10g} {unit}"
    return f"{value:,.10g}"


def log_ticks(axis: Any, low: float, high: float) -> None:
    if high < 8 * low:  # too short a stretch for the steps of a decade
        axis.set_major_locator(MaxNLocator(5))
    else:
        axis.set_major_locator(LogLocator(subs=(1,) if high > 150 * low else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def time_axis(axes: Any, which: str, values: Sequence[float], unit: str) -> None:
    """From zero where the range allows it, since that shows ratios truly."""
    low, high = min(values), max(values)
    if spans_decades(values):
        axes.set(**{f"{which}scale": "log", f"{which}lim": (low / 1.5, high * 1.5)})
        log_ticks(getattr(axes, f"{which}axis"), low, high)
        unit += " (log scale)"
    else:  # one wide interval may run off the chart, and does not squeeze the rest
        drawn = getattr(axes, f"get_{which}lim")()[1]
        axes.set(**{f"{which}lim": (0, min(1.03 * drawn, 1.5 * high))})
    axes.set(**{f"{which}label": unit})


def spread(items: Sequence[T], most: int, what: str) -> tuple[list[T], str]:
    if len(items) <= most:
        return list(items), ""
    chosen = [items[round(place)] for place in np.linspace(0, len(items) - 1, most)]
    return chosen, f" {most} of {len(items):,} {what}, evenly spread from fastest to slowest."
