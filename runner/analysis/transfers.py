"""Which way of reaching the data is faster, and at which sizes."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from runner.analysis.contrasts import alike, cost, fastest, figure, label, varying
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, grouped, present
from runner.analysis.statistics import Ratio
from runner.analysis.wording import Narrator, caveat, listed
from runner.protocols.base import View

FREE = ("access", "memory", "transfer_bytes")
DIRECTIONS = {"to_device": "To the device", "to_host": "To the host"}


class Duel(NamedTuple):
    """At one size, the two fastest kinds of access, each in the memory that suits it best."""

    winner: MeasuredRow
    loser: MeasuredRow
    ratio: Ratio

    @property
    def verdict(self) -> str:
        is_clear = self.ratio.is_clearly_above_one
        return f"{self.winner.access} is faster" if is_clear else "neither is clearly faster"


def _duels(results: Results, rows: list[MeasuredRow]) -> list[Duel]:
    sizes = grouped(rows, lambda row: present(row.transfer_bytes))
    by_access = (grouped(sizes[size], lambda row: row.access) for size in sorted(sizes))
    duels = []
    for ways in (ways for ways in by_access if len(ways) > 1):
        winner, loser, *_ = sorted(map(fastest, ways.values()), key=lambda row: row.median_us)
        duels.append(Duel(winner, loser, results.ratio(loser, winner).among(len(sizes))))
    return duels


def _span(duels: list[Duel]) -> str:
    first, last = (duel.winner.transfer_bytes for duel in (duels[0], duels[-1]))
    return f"at {first:,} bytes" if first == last else f"from {first:,} to {last:,} bytes"


def map_or_copy(narrator: Narrator) -> Iterator[Finding]:
    for group in alike(narrator.results, narrator.suiting(View.BYTES), *FREE):
        if not (duels := _duels(narrator.results, group)):
            continue
        stretches = itertools.groupby(duels, lambda duel: duel.verdict)
        verdicts = [f"{verdict} {_span(list(stretch))}" for verdict, stretch in stretches]
        winner, loser, ratio = duels[-1]
        names = [name for name in varying(narrator.results, group) if name != "transfer_bytes"]
        direction = DIRECTIONS[present(winner.transfer_direction)]
        text = (
            f"{direction}{narrator.at(winner, *FREE, 'transfer_direction')}, {listed(verdicts)}. "
            f"At {winner.transfer_bytes:,} bytes, {label(winner, names)} takes {cost(winner)}, "
            f"which is {figure(winner.bandwidth_gb_s)} GB/s, and {label(loser, names)} {ratio} "
            f"as long: {cost(loser)}{caveat(ratio, loser, winner)}."
        )
        speed = winner.bandwidth_gb_s
        yield Finding(Tag.MAP_OR_COPY, text, [loser, winner], ratio=ratio, bandwidth_gb_s=speed)
