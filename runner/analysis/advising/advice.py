"""All that is said of a run that `advise` has steered, in a terminal and in a report."""

from dataclasses import dataclass

from runner.analysis.advising.evidence import Evidence, evidence_in
from runner.analysis.advising.outcome import Outcome
from runner.analysis.advising.parts_table import parts_table
from runner.analysis.advising.telling import Teller
from runner.analysis.contrasts import figure
from runner.analysis.finding import Finding, Tag
from runner.analysis.problems import as_lines
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow
from runner.analysis.table import Table
from runner.analysis.warnings import warnings


@dataclass(frozen=True)
class Advice:
    """The answer, and what it rests on."""

    parts: Table | None
    answer: list[Finding]
    warnings: list[Finding]  # about the work as written, and the ways that the answer names
    finalists: Results  # the whole ways that were measured afresh
    advised: list[MeasuredRow]  # the best first, and the work as written last


def search_table(results: Results) -> Table:
    """Each cell of the search, with its one round or with why it has none."""
    body = [
        [
            *(str(number), probe.part + (", profiled" if probe.is_profiled else "")),
            probe.way.words or "as written",
            "" if row.status == "ok" else f"{row.status}: {as_lines(row.reason or '')}",
            figure(row.sample_median_us),
        ]
        for number, stage in enumerate(Evidence(results).stages)
        for probe, row in stage.items()
    ]
    header = ["stage", "part", "way", "not measured", "µs"]
    return Table("The search, in one round for each stage", header, body, len(header) - 1)


def advice_in(results: Results) -> Advice | None:
    """None for any other run, and if the work as it is written has failed."""
    if not (evidence := evidence_in(results)):
        return None
    outcome = Outcome(evidence)
    advised = [pick.figure.row for pick in reversed(outcome.picks) if pick.is_clear]
    advised.append(outcome.written.row)
    ways = [taken.row for probe, taken in outcome.leading.items() if probe.is_whole]
    doubts = warnings(results.narrowed(advised))  # the answer tells of too few rounds
    return Advice(
        parts=parts_table(outcome.diagnosis),
        answer=Teller(outcome).answer(),
        warnings=[doubt for doubt in doubts if doubt.tag is not Tag.FEW_ROUNDS],
        finalists=results.narrowed(ways),
        advised=advised,
    )
