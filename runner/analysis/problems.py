"""The cells that have no figures, or not all of their rounds, grouped by the reason."""

from collections import defaultdict
from typing import NamedTuple

from runner.analysis.contrasts import label, shown, varying
from runner.analysis.results import Results


class Problem(NamedTuple):
    """Why some cells have no figures, or not all of their rounds."""

    status: str
    reason: str
    cells: list[str]

    def listed(self, most: int) -> str:
        more = f"; and {len(self.cells) - most:,} more" if self.cells[most:] else ""
        return "; ".join(self.cells[:most]) + more


def unmeasured(results: Results) -> list[Problem]:
    """Failures first."""
    names = varying(results, results.rows)
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for row in results.rows:
        if row.reason:
            status = "incomplete" if row.status == "ok" else row.status
            groups[status, row.reason].append(label(row, names) or "the cell")
    ordered = sorted(groups.items(), key=lambda group: group[0][0] == "unsupported")
    return [Problem(status, reason, cells) for (status, reason), cells in ordered]


def as_lines(reason: str) -> str:
    """A build log keeps its lines, and loses any other control character."""
    return "\n".join(map(shown, reason.expandtabs().splitlines()))
