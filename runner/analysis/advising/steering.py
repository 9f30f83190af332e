"""Fits the search and the finalists' rounds into `max_time_s`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from runner.analysis.advising.costs import Costs, elapsed_s
from runner.analysis.advising.evidence import Evidence, evidence_in, in_stage
from runner.analysis.advising.finalists import contenders, finalists, winners
from runner.analysis.advising.outcome import Outcome
from runner.analysis.advising.search import FLOOR_STAGE, Search
from runner.analysis.advising.ways import WRITTEN, Probe
from runner.analysis.results import Results
from runner.analysis.statistics import FEWEST_ROUNDS
from runner.planning.cells.identity import cell_id, settings_with
from runner.planning.cells.tasks import Advising, Plan, Task
from runner.runs.schedule.extending import Allowance
from runner.runs.store.folder import RunFolder

QUESTION = "Where does the time go, and how much of it can be saved?"
OUTSIDE_S = 2.5  # for the command's imports, and for its answer
WORKER_S = 1.5  # until a round has shown it
MARGIN = 1.2  # over an estimate
FINALS_SHARE = 0.45  # of the time: the most that the search leaves to the finalists
SAMPLES_IN_A_SLICE, LONGEST_SLICE_MS = 2, 25
SLICES_IN_A_ROUND, LONGEST_BUDGET_MS = 5, 60


def advising_plan(plan: Plan, advising: Advising) -> Plan:
    """For a plan of one cell."""
    (task,) = plan.tasks
    settings = in_stage(settings_with(task.settings, WRITTEN.settings), 0)
    first = replace(task, cell_id=cell_id(settings), settings=settings, rounds=1, limits={})
    return replace(plan, tasks=[first], advising=advising, question=QUESTION)


@dataclass(frozen=True)
class _Look:
    """What is known between two rounds."""

    first: Task
    evidence: Evidence
    costs: Costs
    left_s: float

    def task(self, probe: Probe, stage: int | None = None) -> Task:
        """With no stage, it is a finalist's."""
        device_type = self.evidence.first.device_type
        settings = self.evidence.work.settings_for(probe)
        settings = settings if stage is None else in_stage(settings, stage)
        task = self._taking_turns(replace(self.first, cell_id=cell_id(settings), settings=settings))
        if probe.way.api and device_type in ("gpu", "cpu"):  # and no lesser device
            return replace(task, device=task.device | {"name": device_type})
        return task

    def _taking_turns(self, task: Task) -> Task:
        """Turns cancel the host's drift, and a real loop needs longer ones than a launch does."""
        slice_ms = SAMPLES_IN_A_SLICE * self.evidence.searched[WRITTEN].us / 1000
        if not 0 < task.slice_ms < slice_ms <= LONGEST_SLICE_MS:
            return task
        budget_ms = max(task.budget_ms, min(SLICES_IN_A_ROUND * slice_ms, LONGEST_BUDGET_MS))
        return replace(task, slice_ms=slice_ms, budget_ms=budget_ms)


class TowardsAdvice:
    """Adds a stage of the search at each look, and then a round of the finalists."""

    def __init__(self, advising: Advising, began: float, tell: Callable[[str], None]) -> None:
        """`began` is the command's start, on the monotonic clock."""
        self.advising, self._tell = advising, tell
        self.max_time_s = advising.max_time_s - (time.monotonic() - began) - OUTSIDE_S
        self._worker_s: list[float] = []  # as each round has shown it
        self._asked: tuple[float, list[Task]] = 0, []  # with the time that was left then

    def more_rounds(self, folder: RunFolder, allowance: Allowance) -> list[Task]:
        return self.next_tasks(Results([folder.path]), folder.plan.tasks[0], allowance.left_s)

    def next_tasks(self, results: Results, first: Task, left_s: float) -> list[Task]:
        if not (evidence := evidence_in(results)):
            return []
        costs = Costs(evidence, self._learnt_worker_s(evidence, left_s))
        look = _Look(first, evidence, costs, left_s)
        tasks = [] if evidence.finals else self._next_stage(look)
        if not tasks:
            if not any(probe.is_whole and probe != WRITTEN for probe in evidence.tried):
                # With nothing to choose between, the answer need not wait for more rounds.
                look = replace(look, left_s=left_s - self.advising.max_time_s / 2)
            tasks = self._further_round(look) if evidence.finals else self._first_finals(look)
        self._asked = left_s, tasks
        return tasks

    def _learnt_worker_s(self, evidence: Evidence, left_s: float) -> float:
        """A round may also list devices and try the checks, so the less of the last two counts."""
        was_left_s, tasks = self._asked
        cells = {task.cell_id for task in tasks}
        if rows := [row for row in evidence.results.ok if row.cell_id in cells]:
            rest_s = was_left_s - left_s - sum(elapsed_s(evidence, row) or 0 for row in rows)
            self._worker_s.append(max(rest_s, 0) / len({row.backend for row in rows}))
        return min(self._worker_s[-2:], default=WORKER_S)

    def _next_stage(self, look: _Look) -> list[Task]:
        search, costs = Search(look.evidence), look.costs
        if not (wanted := search.wanted()):
            return []
        stage_s = self._time_for(search.stage, wanted[0], look)
        probes = costs.fitting([wanted[0], *search.anchors(wanted), *wanted[1:]], stage_s)
        if probes:
            self._tell(f"search {search.stage}")
        # One that hangs or crawls must not take all the time that is left.
        limit_s = min(look.first.timeout_s, max(look.left_s / 2, 2 * costs.round_s(probes)))
        return [replace(look.task(probe, search.stage), timeout_s=limit_s) for probe in probes]

    def _time_for(self, stage: int, likely_best: Probe, look: _Look) -> float:
        """The parts are worth most, then the rounds for a ratio, the search, and further rounds."""
        if stage < FLOOR_STAGE:
            return look.left_s / MARGIN
        winners_s = look.costs.round_s([*dict.fromkeys([*winners(look.evidence), likely_best])])
        first_round_s = max(look.costs.round_s(finalists(look.evidence)), winners_s)
        all_rounds_s = first_round_s + (self.advising.rounds - 1) * winners_s
        kept_s = min(all_rounds_s, FINALS_SHARE * self.advising.max_time_s)
        stage_s = look.left_s - max(kept_s, MARGIN * FEWEST_ROUNDS * winners_s)
        return stage_s / 2 if stage == FLOOR_STAGE else stage_s  # the rest is for whole ways

    def _first_finals(self, look: _Look) -> list[Task]:
        """Those that only explain the winners leave these the rounds that a ratio needs."""
        needed = winners(look.evidence)
        needed_s = look.costs.round_s(needed)
        if needed_s > look.left_s:
            return []
        room_s = look.left_s - MARGIN * (FEWEST_ROUNDS - 1) * needed_s
        probes = max(needed, look.costs.fitting(finalists(look.evidence), room_s), key=len)
        self._tell("finalists")
        return list(map(look.task, probes))

    def _further_round(self, look: _Look) -> list[Task]:
        evidence, costs = look.evidence, look.costs
        rounds, wanted = evidence.final[WRITTEN].row.rounds, self.advising.rounds
        outcome = Outcome(evidence)
        if rounds >= wanted and not outcome.is_settled:
            wanted = self.advising.most_rounds
        needed = contenders(evidence, runners_up=0)
        needed_s = costs.round_s(needed)
        if rounds >= wanted or needed_s > look.left_s:
            return []
        everyone = [p for p, figure in evidence.final.items() if figure.row.rounds == rounds]
        choices = [everyone] if rounds < FEWEST_ROUNDS or outcome.diagnosis.is_rough else []
        choices.append(contenders(evidence, runners_up=1))
        room_s = look.left_s - (wanted - rounds - 1) * needed_s
        probes = next((choice for choice in choices if costs.round_s(choice) <= room_s), needed)
        return [replace(look.task(probe), rounds=rounds + 1) for probe in probes]
