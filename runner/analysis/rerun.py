"""The cells of two runs as one new run, in which each old one takes turns with its new one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from runner.analysis.compare import Change, Sides, judged
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.statistics import Ratio, trimmed
from runner.cells.identity import cell_id
from runner.cells.tasks import Plan, Task
from runner.config.schema import Launcher
from runner.store.columns import SUMMARY

SIDES = ("old", "new")
MOST_LOOKS = 8  # each interval allows for them all, so that stopping at any one is safe
FIRST_ROUNDS, FEWEST_TO_STOP = 3, 6
# A worker takes most of a second to start, so a round may as well sample for a while.
LEAST_BUDGET_MS, LEAST_SLICES = 50, 12
SAMPLES_IN_A_SLICE, LONGEST_SLICE_MS = 4, 50
MEASURED = {field.name for field in SUMMARY} - {"cell_id", "settings"} | {"where"}


@dataclass(frozen=True)
class Side:
    """One of the two runs."""

    plan: Plan
    env: Mapping[str, str]  # the variables of its shell that the other's did not have


class Rerun:
    """Makes the plan of the new run, and judges what that has measured so far."""

    def __init__(self, old: Side, new: Side, cells: Sequence[Sides], threshold: float) -> None:
        self.sides, self.threshold = (old, new), threshold
        self.tasks: list[Task] = []
        self._lone = [(olds, news) for olds, news in cells if not (olds and news)]
        self._pairs: list[tuple[str, str]] = []  # the ids that they have in the new run
        self._stored: dict[str, Row] = {}  # by those ids
        by_cell = [_by_cell(side.plan) for side in self.sides]
        for olds, news in (rows for rows in cells if all(rows)):
            rows = olds[0], news[0]
            stored = [tasks[row["cell_id"]] for tasks, row in zip(by_cell, rows, strict=True)]
            sample_us = max(row["sample_median_us"] or 0 for row in (*olds, *news))
            made = list(self._paired(stored[0], stored[1], sample_us))
            self._pairs.append((made[0].cell_id, made[1].cell_id))
            self._stored |= dict(zip(self._pairs[-1], rows, strict=True))
            self.tasks += made

    def _paired(self, olds: list[Task], news: list[Task], sample_us: float) -> Iterator[Task]:
        """Both get the same effort, and the devices that the new run chose."""
        both = olds[0], news[0]
        slice_ms = max(1, *(task.slice_ms for task in both), SAMPLES_IN_A_SLICE * sample_us / 1000)
        slice_ms = min(slice_ms, LONGEST_SLICE_MS)
        budget_ms = max(LEAST_BUDGET_MS, LEAST_SLICES * slice_ms, *(t.budget_ms for t in both))
        for chooser in news:
            for name, side, task in zip(SIDES, self.sides, both, strict=True):
                own = task.settings.get("label")
                label = name if own is None else f"{name}: {own}"
                env = {"env": {**side.env, **task.env}} if side.env else {}
                settings = task.settings | env | {"label": label}
                yield replace(
                    task,
                    cell_id=cell_id(settings),
                    settings=settings,
                    device=chooser.device,
                    rounds=FIRST_ROUNDS,
                    samples=max(t.samples or 0 for t in both) or None,
                    budget_ms=budget_ms,
                    warmup_ms=max(t.warmup_ms for t in both),
                    slice_ms=slice_ms,
                    timeout_s=max(t.timeout_s for t in both),
                    limits={},
                    pairing=chooser.cell_id,
                )

    def plan(self, command: list[str], output: str | None) -> Plan:
        old, new = (side.plan for side in self.sides)
        return Plan(
            tasks=self.tasks,
            axes=list(dict.fromkeys([*old.axes, *new.axes, "label"])),
            inputs=old.inputs | new.inputs,
            seed=new.seed,
            launcher=Launcher(),
            command=command,
            output=output,
            secret_keys=sorted({*old.secret_keys, *new.secret_keys}),
        )

    def changes(self, now: Results) -> list[Change]:
        """Their rows have the settings of the stored runs, and the figures of the new one."""
        found: defaultdict[str, list[Row]] = defaultdict(list)
        measured: dict[int, Row] = {}
        for row in now.rows:
            stored = self._stored[row["cell_id"]]
            settings = {name: value for name, value in stored.items() if name not in MEASURED}
            figures = {name: row[name] for name in MEASURED & row.keys()}
            found[row["cell_id"]].append(shown := Row(settings | figures, stored.known | now.known))
            measured[id(shown)] = row

        def ratio(before: Row, after: Row) -> Ratio:
            rounds = (now.rounds(measured[id(row)]) for row in (after, before))
            return trimmed(*rounds).among(MOST_LOOKS)

        cells = [(found[old], found[new]) for old, new in self._pairs]
        return judged([*cells, *self._lone], ratio, self.threshold)

    def undecided(self, now: Results) -> list[int]:
        """The numbers of the tasks that need more rounds."""
        open_pairs = {c.new["cell_id"] for c in self.changes(now) if c.new and self._is_open(c)}
        return [number for number, task in enumerate(self.tasks) if task.pairing in open_pairs]

    def _is_open(self, change: Change) -> bool:
        if not (change.new and change.ratio):
            return False
        return change.new["rounds"] < FEWEST_TO_STOP or not is_settled(
            change.verdict, change.ratio, self.threshold
        )


def is_settled(verdict: str, ratio: Ratio, threshold: float) -> bool:
    """An estimate that is past the threshold only by chance must not end a comparison early."""
    if verdict in ("same", "inconclusive") or ratio.low is None or ratio.high is None:
        return verdict == "same"
    return max(ratio.low, 1 / ratio.high) > 1 + threshold / 2


def _by_cell(plan: Plan) -> dict[str, list[Task]]:
    tasks = defaultdict(list)
    for task in plan.tasks:
        tasks[task.cell_id].append(task)
    return tasks
