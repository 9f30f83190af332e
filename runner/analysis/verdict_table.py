"""A comparison's table: a line for each cell, with its verdict and its figures in both runs."""

from collections.abc import Iterator

from runner.analysis.compare import Change
from runner.analysis.contrasts import PLACE, figure, heading, shown, varying, verification
from runner.analysis.finding import Finding, Tag
from runner.analysis.notes import ratio_notes, verification_notes
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row, distinct
from runner.analysis.table import Table, naming_of
from runner.analysis.wording import device_and_driver, on_their_device

FIGURES = ("verdict", "new over old", "old", "new", "verified")


def _side(row: Row | None) -> str:
    """With no interval: that of the ratio is the one on which the verdict rests."""
    if row is None:
        return ""
    return f"{figure(row.median_us)} µs" if isinstance(row, MeasuredRow) else row.status


def _verification(change: Change) -> str:
    rows = [row for row in (change.old, change.new) if row]
    is_measured = all(isinstance(row, MeasuredRow) for row in rows)
    return ", then ".join(dict.fromkeys(map(verification, rows))) if is_measured else ""


def _line(change: Change, moved: list[str]) -> list[str]:
    """What follows the cell's name."""
    return [
        *(shown(change.old and change.old.value(name)) for name in moved),
        *(change.verdict, str(change.ratio or "")),
        *(_side(change.old), _side(change.new), _verification(change)),
    ]


def _has_moved(name: str, changes: list[Change]) -> bool:
    return any(c.old and c.new and c.old.value(name) != c.new.value(name) for c in changes)


def _device_notes(olds: list[Row], news: list[Row]) -> Iterator[Finding]:
    for side, rows in (("Old", olds), ("New", news)):
        if placed := [row for row in rows if row.device_name]:
            devices = dict.fromkeys(device_and_driver([row]) for row in placed)
            yield Finding(Tag.DEVICE, f"{side} ran on {'; '.join(devices)}.", placed)


def verdict_table(results: Results, changes: list[Change], means: str) -> Table:
    """`means` says how the ratios were taken over the rounds."""
    rows = [change.row for change in changes]
    olds, news = [c.old for c in changes if c.old], [c.new for c in changes if c.new]
    # Two runs always differ in their place, so only a difference within one of them counts.
    places = [name for name in PLACE if distinct(olds, [name]) > 1 or distinct(news, [name]) > 1]
    settings = [name for name in varying(results, rows) if name not in PLACE]
    naming = naming_of(rows, [*places, *settings])
    moved = [name for name in places if name != "run" and _has_moved(name, changes)]

    header = [*naming.header, *(f"old {heading(name)}" for name in moved)]
    body = [name + _line(change, moved) for name, change in zip(naming.lines, changes, strict=True)]
    notes = [*verification_notes(rows), *naming.notes]
    notes += ratio_notes((change.measured for change in changes if change.measured), means)
    if not (one_device := on_their_device([*olds, *news])):
        notes += _device_notes(olds, news)
    return Table(f"Verdicts{one_device}", [*header, *FIGURES], body, len(header), notes)
