"""The best cell for each amount of work, and how far the others are from it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from runner.analysis.contrasts import cost, fastest, figure, label, varying
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results, by_protocol
from runner.analysis.rivals import same_results
from runner.analysis.rows import MeasuredRow, by_work
from runner.analysis.statistics import Ratio
from runner.analysis.wording import Narrator, caveat

MOST_RANKINGS = 12
NOTABLY_UNTIMED = 0.25  # untimed work, as a share of a sample


@dataclass(frozen=True)
class Standing:
    """A cell against the best that does the same work."""

    row: MeasuredRow
    best: MeasuredRow
    to_best: Ratio

    @property
    def is_slower(self) -> bool:
        return self.to_best.is_clearly_above_one

    @property
    def is_tied(self) -> bool:
        return not self.is_slower and self.to_best.is_telling

    @property
    def is_unsure(self) -> bool:
        return not self.is_slower and not self.to_best.is_telling

    def finding(self, tag: Tag, text: str) -> Finding:
        return Finding(tag, text, [self.row, self.best], ratio=self.to_best)


@dataclass(frozen=True)
class Ranking:
    """The cells that do one amount of work."""

    best: MeasuredRow
    others: list[Standing]  # fastest first

    @property
    def rows(self) -> list[MeasuredRow]:
        return [self.best, *(standing.row for standing in self.others)]


def rankings(results: Results, rows: Iterable[MeasuredRow]) -> list[Ranking]:
    """One for each amount of work that two cells or more do.

    The best is picked from the same data that the others are then judged by, so any pair of cells
    could have been the one compared. The intervals allow for all those pairs.
    """
    groups = [group for group in by_work(rows) if len(group) > 1]
    pairs = sum(math.comb(len(group), 2) for group in groups)
    ranked = []
    for group in groups:
        best = fastest(group)
        others = sorted((row for row in group if row is not best), key=lambda r: r.median_us)
        standings = [Standing(row, best, results.ratio(row, best).among(pairs)) for row in others]
        ranked.append(Ranking(best, standings))
    return ranked


def winners(narrator: Narrator) -> Iterator[Finding]:
    for rows in by_protocol(narrator.rows):
        ranked = rankings(narrator.results, rows)
        for ranking in [r for r in ranked if r.best.rounds > 1][:MOST_RANKINGS]:
            names = varying(narrator.results, ranking.rows)
            sizes_named = [name for name in varying(narrator.results, rows) if name not in names]
            size = label(ranking.best, sizes_named, brief=True)
            finding = _described(ranking, names, f" at {size}" if size else "")
            evidence = same_results(narrator.results, ranking.rows)
            yield finding.followed_by(evidence) if evidence else finding


def _described(ranking: Ranking, names: list[str], size: str) -> Finding:
    best, slowest = ranking.best, ranking.others[-1]
    cells = f"{len(ranking.others) + 1} {best.protocol} cells{size}"
    close = [standing for standing in ranking.others if not standing.is_slower]
    if all(standing.is_tied for standing in ranking.others):
        text = f"the slowest takes {slowest.to_best} the fastest's {cost(best)}"
        return slowest.finding(Tag.TIED, f"The {cells} are tied: {text}.")
    if len(close) == len(ranking.others):
        unsure = next(standing.to_best for standing in ranking.others if standing.is_unsure)
        text = (
            f"Of the {cells}, the slowest took {slowest.to_best} the fastest's {cost(best)}, but "
            f"{unsure.doubt} them apart."
        )
        return slowest.finding(Tag.UNSURE, text)
    text = f"Fastest{size}: {label(best, names) or 'the default'}, at {cost(best)}"
    text += f" per {best.presentation.unit}" if best.presentation.is_per_launch else ""
    if (best.untimed_us or 0) > NOTABLY_UNTIMED * best.sample_median_us:
        text += f", with {figure(best.untimed_us)} µs of untimed work a sample"
    if close:
        link = "tied with" if close[0].is_tied else f"though {close[0].to_best.doubt} it from"
        text += f", {link} {label(close[0].row, names) or 'the default'}"
        text += f" and {len(close) - 1} more" if close[1:] else ""
    # The very slowest may be so only by a few noisy rounds.
    loser = next(standing for standing in reversed(ranking.others) if standing.is_slower)
    text += (
        f". With {label(loser.row, names) or 'the default'} it takes {loser.to_best} as "
        f"long: {cost(loser.row)}{caveat(loser.to_best, loser.row, best)}."
    )
    return loser.finding(Tag.FASTEST, text)
