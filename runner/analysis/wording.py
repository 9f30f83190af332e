"""Phrases that findings and warnings share."""

import copy
import statistics
from collections.abc import Iterable, Sequence

from runner import backends
from runner.analysis.contrasts import FOLLOWERS, cost, figure, interval, label, shown, varying
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row
from runner.analysis.statistics import Ratio
from runner.protocols.base import View
from runner.runs.store.median import median_interval

AGREEING = 0.02  # a ratio this near to the quotient of two medians needs no excuse


class Narrator:
    """Names cells in sentences, by the settings that vary among the results."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.rows = results.ok  # those that it speaks of
        self.names = varying(results, results.ok)

    def about(self, rows: list[MeasuredRow]) -> "Narrator":
        """One that speaks of fewer cells, and names them in the same way."""
        narrower = copy.copy(self)
        narrower.rows = rows
        return narrower

    def suiting(self, view: View) -> list[MeasuredRow]:
        return [row for row in self.rows if row.suits(view)]

    def at(self, row: Row, *mentioned: str) -> str:
        """Which cell is meant, without the settings that the sentence already names."""
        skipped = {*mentioned, *(other for name in mentioned for other in FOLLOWERS.get(name, ()))}
        return in_brackets(label(row, (n for n in self.names if n not in skipped), brief=True))


def in_brackets(text: str) -> str:
    return f" ({text})" if text else ""


def estimate(rounds: Iterable[float], unit: str = " µs", positive: bool = False) -> str | None:
    """The rounds' median with its interval, if they are enough for one."""
    values = list(rounds)
    low, high = median_interval(values)
    if low is None or (positive and low <= 0):
        return None
    return f"{figure(statistics.median(values))}{unit} {interval(low, high)}"


def departure(ratio: Ratio, top: MeasuredRow, bottom: MeasuredRow) -> float:
    """How far a ratio is from the quotient of its cells' medians, as a share."""
    return abs(ratio.shown * bottom.median_us / top.median_us - 1)


def caveat(ratio: Ratio, top: MeasuredRow, bottom: MeasuredRow) -> str:
    """For a sentence that has the ratio and both medians. It is empty if they agree."""
    if departure(ratio, top, bottom) <= AGREEING:
        return ""
    quotient = Ratio(top.median_us / bottom.median_us)
    return f" (the ratio is a mean over rounds; the medians give {quotient})"


def against(ratio: Ratio, top: MeasuredRow, bottom: MeasuredRow) -> str:
    """The two medians behind a ratio."""
    return f"{cost(top)} against {cost(bottom)}{caveat(ratio, top, bottom)}"


def time_unit(row: Row) -> str:
    return f"µs per {row.presentation.unit or 'sample'}"


def pause_of(row: Row) -> str:
    return f"after a pause of {shown(row.idle_us)} µs" if row.idle_us else "back to back"


def api_of(row: Row) -> str:
    spec = backends.SPECS.get(row.backend)
    return spec.title if spec else row.backend


def device_and_driver(rows: Sequence[Row]) -> str:
    """Of cells that share a device. The API is named if they share that too."""
    measured = [row for row in rows if not row.is_baseline]
    drivers = dict.fromkeys(f"{r.platform_name}, driver {r.driver_version}" for r in measured)
    text, apis = " and ".join(drivers), {api_of(row) for row in measured}
    if len(apis) == 1 and (api := apis.pop()) not in text:
        text += f", through {api}"
    return shown(f"{rows[0].where} ({text})" if text else rows[0].where)


def on_their_device(rows: Sequence[Row]) -> str:
    """The end of a title, if the cells share one device and driver."""
    placed = [row for row in rows if row.device_name]
    places = {(row.where, row.platform_name, row.driver_version) for row in placed}
    return f" on {device_and_driver(placed)}" if len(places) == 1 else ""


def counted(count: int, noun: str) -> str:
    ending = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def first_few(names: Sequence[str], most: int) -> list[str]:
    """The rest become a count, unless that would stand for only one."""
    if len(names) <= most + 1:
        return list(names)
    return [*names[:most], f"{len(names) - most} more"]


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))
