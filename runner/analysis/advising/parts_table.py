"""The parts of a sample, as a table."""

from typing import NamedTuple

from runner.analysis.advice import work_named
from runner.analysis.advising.diagnosis import KERNEL_KINDS, TRANSFER_KINDS, Diagnosis
from runner.analysis.advising.ways import WRITTEN
from runner.analysis.contrasts import figure, shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.table import Table
from runner.analysis.wording import api_of

TELLING_SHARE = 0.25  # of kernels' stamps, which their own work must have for one to be named


class Part(NamedTuple):
    """One line of the table."""

    name: str
    us: float
    dearest: str | None = None  # the command that has most of it


def as_precise_as(whole_us: float, us: float) -> str:
    """A difference between samples has no more decimals than they do."""
    return f"{us:,.{len(figure(whole_us).partition('.')[2])}f}"


def parts_of(diagnosis: Diagnosis) -> list[Part]:
    if not (parts := diagnosis.parts):
        return []
    return [
        Part("kernels", parts.kernels_us, _dearest(diagnosis, KERNEL_KINDS)),
        Part("transfers", parts.transfers_us, _dearest(diagnosis, TRANSFER_KINDS)),
        Part("launching", parts.launching_us),
        Part("waiting for the host", parts.waiting_us),
    ]


def _dearest(diagnosis: Diagnosis, kinds: tuple[str, ...]) -> str | None:
    expenses = diagnosis.expenses(kinds)
    total_us = sum(map(diagnosis.net_us, expenses))
    if total_us <= TELLING_SHARE * sum(expense.us for expense in expenses):
        return None
    top = max(expenses, key=diagnosis.net_us)
    name = top.name if top.kind == "launch" else f"{top.kind} {top.name}"
    details = [f"{top.count:,.0f} times"] if top.count > 1 else []
    if (share := f"{diagnosis.net_us(top) / total_us:.0%}") != "100%":
        details.append(f"{share} of them")
    return shown(f"{name} ({', '.join(details)})" if details else name)


def parts_table(diagnosis: Diagnosis) -> Table | None:
    if not (parts := parts_of(diagnosis)):
        return None
    written = diagnosis.figures[WRITTEN]
    body = [
        [
            name,
            (dearest if us else None) or "",
            as_precise_as(written.us, us),
            f"{us / written.us:.0%}",
        ]
        for name, us, dearest in [*parts, Part("as written", written.us)]
    ]
    row = written.row
    title = f"Where the time of {work_named(row)} goes, on {row.where} through {api_of(row)}"
    return Table(shown(title), ["part", "most in", "µs", "share"], body, 2, _doubts(diagnosis))


def _doubts(diagnosis: Diagnosis) -> list[Finding]:
    figures = [part for probe, part in diagnosis.figures.items() if not probe.is_whole]
    span = diagnosis.span
    if max(part.row.rounds for part in figures) == 1:
        return [Finding(Tag.FEW_ROUNDS, "These parts and the floor are from a single round.")]
    text = f"These parts and the floor are rough: rounds differed by {span:.0%} of the whole."
    return [Finding(Tag.NOISE, text, span=span)] if diagnosis.is_rough else []
