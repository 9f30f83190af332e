"""From a trace to a folder whose experiment has been run."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.capture.checking import Checker, has_overflowed, plan_of
from runner.capture.device import device_of
from runner.capture.draft import Draft
from runner.capture.loops import Loop
from runner.capture.operations import Manner
from runner.capture.programs import Library
from runner.capture.stretches import Stretch, stretches_of
from runner.capture.trace import Trace
from runner.errors import RunError, UsageError
from runner.measuring.host.process import Worker, WorkerLost
from runner.runs.schedule import sweep
from runner.runs.schedule.collector import Progress

ROUNDS, FEW_ROUNDS, FEW_PROGRAMS = 6, 2, 4  # each round builds them all again
MOST_SHORTER = 16
# From the most faithful to the plainest.
MANNERS = [Manner(*choice) for choice in itertools.product((True, False), repeat=3)]
MANNERS.sort(key=lambda m: (not m.keeps_queues, not m.allocates, not m.reaches_memory_alike))


@dataclass(frozen=True)
class Wishes:
    """What the user has asked for."""

    program: str  # its name
    passes: int | None
    keeps_host_time: bool


@dataclass(frozen=True)
class Described:
    """A folder's experiment, and what came of running it."""

    draft: Draft
    checker: Checker | None  # None if the files could not be run
    row: Row | None
    problem: str | None  # why they could not, or why the manner is not the most faithful


def _drafts(
    stretches: Iterator[Stretch], first: Stretch, library: Library, wishes: Wishes
) -> list[Draft]:
    """Each manner that makes a difference. Numbers that have overflowed would hide mistakes."""

    def drafted(stretch: Stretch, manner: Manner = MANNERS[0]) -> Draft:
        return Draft(stretch, library, manner, wishes.keeps_host_time)

    best = tried = drafted(first)
    for _ in range(0 if wishes.passes else MOST_SHORTER):
        if not has_overflowed(tried):
            best = tried
            break
        earlier = (stretch for stretch in stretches if stretch.stop < tried.stretch.stop)
        if not (stretch := next(earlier, None)):
            break
        tried = drafted(stretch)
    work = best.work
    matters = Manner(
        allocates=work.allocates,
        reaches_memory_alike=best.access != "copy",
        keeps_queues=any(op.after for op in work.operations)
        or len({op.queue for op in work.operations} - {None}) > 1
        or not best.is_in_order,
    )
    plainer = (
        m
        for m in MANNERS[1:]
        if all(keeps or does for keeps, does in zip(astuple(m), astuple(matters), strict=True))
    )
    return [best, *(drafted(best.stretch, manner) for manner in plainer)]


def _measured(folder: Path, rounds: int, progress: Progress) -> Row:
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        plan = plan_of(folder, f"rounds={rounds}")
        ending = sweep.start(replace(plan, output=str(Path(scratch, "run"))), progress)
        return Results([ending.path]).rows[0]


def describe(
    traces: list[Trace], loop: Loop, folder: Path, wishes: Wishes, progress: Progress
) -> Described | None:
    """None if no pass of that loop was saved."""
    stretches = stretches_of(loop, wishes.passes)
    if not (first := next(stretches, None)):
        return None
    try:
        with Worker({}) as worker:
            library = Library(traces, first.trace, device_of(first, progress.say), worker)
            drafts = _drafts(stretches, first, library, wishes)
    except WorkerLost as lost:
        raise RunError(f"a compiler was lost over the program's kernels: {lost}") from None
    problem = None
    for draft in drafts:
        checker = Checker(draft, folder, wishes.program, progress.say)
        try:
            checker.settle()
            rounds = ROUNDS if len(draft.sources) <= FEW_PROGRAMS else FEW_ROUNDS
            row = _measured(folder, rounds, progress)
            # What a kernel leaves unwritten in new memory differs from run to run.
            may_be_unwritten = row.status == "wrong_result" and draft.work.allocates
            if row.status != "unsupported" and not may_be_unwritten:
                return Described(draft, checker, row, problem)
            problem = problem or row.reason
        except (UsageError, RunError) as error:
            problem = problem or str(error)
    drafts[0].write(folder, wishes.program)
    return Described(drafts[0], None, None, problem)
