"""Phrases that findings and warnings share."""

import statistics
from collections.abc import Iterable

from runner.analysis.contrasts import FOLLOWERS, figure, interval, label, varying
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.store.median import median_interval


class Narrator:
    """Names cells in sentences, by the settings that vary among the results."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.names = varying(results, results.ok)

    def at(self, row: Row, *mentioned: str) -> str:
        """Which cell is meant, without the settings that the sentence already names."""
        skipped = {*mentioned, *(other for name in mentioned for other in FOLLOWERS.get(name, ()))}
        text = label(row, (name for name in self.names if name not in skipped), brief=True)
        return f" ({text})" if text else ""


def estimate(rounds: Iterable[float], unit: str = " µs", positive: bool = False) -> str | None:
    """The rounds' median with its interval, if they are enough for one."""
    values = list(rounds)
    low, high = median_interval(values)
    if low is None or (positive and low <= 0):
        return None
    return f"{figure(statistics.median(values))}{unit} {interval(low, high)}"
