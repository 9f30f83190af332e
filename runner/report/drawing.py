"""What the report's charts share. matplotlib draws them as SVG."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

MOST_LINES = 8
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555", "#8c6d31")
STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # labels are the user's text
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=COLOURS),
}


@dataclass(frozen=True)
class Chart:
    """A finished picture. Its SVG has the user's text escaped."""

    title: str
    caption: str
    svg: str


def new_axes(height: float = 3.4) -> Any:
    return Figure((9.5, height), layout="constrained").subplots()


def finished(axes: Any, title: str, caption: str = "") -> Chart:
    stream = io.StringIO()
    with warnings.catch_warnings(action="ignore"):  # a missing glyph is the browser's to find
        axes.figure.savefig(
            stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = stream.getvalue()
    return Chart(title, caption.strip(), svg[svg.index("<svg") :])


def wrapped(text: str, width: int = 44) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder=" …") or "the cell"


def add_legend(axes: Any, lines: Sequence[Any], names: Sequence[str]) -> None:
    axes.figure.legend(lines, list(map(wrapped, names)), loc="outside right upper")


def log_ticks(axis: Any, low: float, high: float) -> None:
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else tuple(range(1, 10))
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def time_axis(axes: Any, which: str, values: Sequence[float]) -> None:
    """From zero where the range allows it, since that shows ratios truly."""
    if max(values) > 30 * min(values):
        axes.set(**{f"{which}scale": "log"})
        log_ticks(getattr(axes, f"{which}axis"), min(values), max(values))
    else:
        getattr(axes, f"set_{which}lim")(0, 1.05 * getattr(axes, f"get_{which}lim")()[1])


def spread(items: Sequence[Any], most: int, what: str) -> tuple[list[Any], str]:
    if len(items) <= most:
        return list(items), ""
    chosen = [items[round(place)] for place in np.linspace(0, len(items) - 1, most)]
    return chosen, f" {most} of {len(items):,} {what}, evenly spread from fastest to slowest."
