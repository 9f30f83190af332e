"""The sentences under a table."""

from collections.abc import Iterable, Iterator, Sequence

from runner.analysis.contrasts import by_device, shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.ranking import Ranking
from runner.analysis.rows import MeasuredRow, Row, by_work, grouped
from runner.analysis.statistics import Ratio
from runner.analysis.studies import PingPong
from runner.analysis.wording import AGREEING, departure, device_and_driver

MOST_REASONS = 5


def driver_notes(rows: Sequence[MeasuredRow]) -> list[Finding]:
    """Where there are too many devices for the title."""
    devices = by_device(rows)
    return [
        Finding(Tag.DEVICE, f"Device: {device_and_driver(cells)}.", cells)
        for cells in devices
        if len(devices) > 1 and not cells[0].is_baseline
    ]


def verification_notes(rows: Sequence[Row]) -> list[Finding]:
    reasons: dict[str, list[Row]] = {}
    for row in (row for row in rows if row.unchecked):
        for_old_runs = f"No `expect` puts {row.unchecked} to the test."
        for reason in (row.why_unchecked or for_old_runs).splitlines():
            reasons.setdefault(reason, []).append(row)
    notes = [
        Finding(Tag.NOT_VERIFIED, f"Not verified: {shown(reason)}", cells)
        for reason, cells in reasons.items()
    ]
    if len(notes) > MOST_REASONS:
        notes[MOST_REASONS:] = [Finding(Tag.CAPTION, "The column why_unchecked has more.")]
    return [*_approval_notes(rows), *notes]


def _approval_notes(rows: Sequence[Row]) -> Iterator[Finding]:
    """An approved run shows that results have not changed, and not that they are right."""
    for run, cells in grouped(rows, lambda row: row.approved_run).items():
        some = "" if len(cells) == len(rows) else f" for {len(cells)} of the {len(rows)} cells"
        if run:
            text = f"The reference{some} is the approved {shown(run)}."
            yield Finding(Tag.APPROVED, text, cells)


def ratio_notes(
    ratios: Iterable[tuple[Ratio, MeasuredRow, MeasuredRow]], means: str = "geometric means"
) -> list[Finding]:
    """For a table that has these ratios, each beside its two cells. It is empty if all agree."""
    departures = {(top, bottom): departure(ratio, top, bottom) for ratio, top, bottom in ratios}
    widest = max(departures.values(), default=0)
    if widest <= AGREEING:
        return []
    text = (
        f"Ratios are {means} over the rounds, so they differ from the medians' quotients, here by "
        f"up to {widest:.0%}."
    )
    cells = max(departures, key=departures.__getitem__)
    return [Finding(Tag.MEAN_RATIOS, text, cells, widest_share=widest)]


def ranking_notes(rows: Sequence[MeasuredRow], rankings: Sequence[Ranking]) -> Iterator[Finding]:
    """For the column "to best" of these rows. The rankings may have other tables' rows too."""
    in_table = set(rows)
    ranked = {row for ranking in rankings for row in ranking.rows}
    standings = [other for ranking in rankings for other in ranking.others if other.row in in_table]
    if rankings and len(by_work(rows)) > 1:
        yield Finding(Tag.CAPTION, "Each amount of work has its own best.")
    if tied := [standing.row for standing in standings if standing.is_tied]:
        text = f"Tied: not told apart from the best, allowing for all pairs of {len(ranked)} cells."
        yield Finding(Tag.TIED, text, tied)
    if unsure := [standing.row for standing in standings if standing.is_unsure]:
        text = "Unsure: the rounds are too few or too noisy to tell. This is the medians' quotient."
        yield Finding(Tag.UNSURE, text, unsure)
    if not ranked <= in_table:
        yield Finding(Tag.CAPTION, "The best is that of all the devices.")
    yield from ratio_notes((s.to_best, s.row, s.best) for s in standings)


def overhead_notes(study: PingPong) -> list[Finding]:
    overhead = "Host overhead, (best round trip − best reference) / best reference"
    text = f"{overhead}: {study.overhead_text}"
    return [
        Finding(Tag.ROUND_TRIP, text, study.bests, ratio=study.overhead),
        *ratio_notes([(study.overhead, *study.bests)]),
    ]
