"""What one setting costs, from cells that differ in nothing else."""

import math
from collections.abc import Iterator

from runner.analysis.contrasts import PLACE, alike, fastest, label, shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.overrides import override
from runner.analysis.rows import MeasuredRow, by_work
from runner.analysis.statistics import Verdict, holm, verdicts
from runner.analysis.wording import Narrator, against
from runner.protocols.base import View

Pair = tuple[MeasuredRow, MeasuredRow]
# Each setting's usual value, and what a sentence calls a cell with another.
SUBJECTS: dict[str, tuple[object, str]] = {
    "engine": ("native", "Python"),
    "threads": (1, "Against one thread, a launch from {} threads"),
    "load": ("none", "A sample beside load={}"),
    "cache": ("warm", "A sample with a {} cache"),
    "host_memory": ("pageable", "A sample with {} host memory"),
    "host_offset": (0, "A sample whose host memory starts at byte {} of a page"),
    "sync_wait": ("spin", "A sample with sync.wait={}"),
    "access_flags": (False, "A sample with access_flags={}"),
}


def has_own_sentence(name: str) -> bool:
    return name in (*SUBJECTS, "idle_us", "idle_mode", "queue_profiling") or name.startswith("env_")


def _pairs(narrator: Narrator, name: str, base: object) -> list[Pair]:
    """Each cell with the one that has `name` at `base` and is otherwise the same."""
    pairs = []
    for group in alike(narrator.results, narrator.rows, name):
        if reference := next((row for row in group if row.value(name) == base), None):
            pairs += [(row, reference) for row in group if row.value(name) not in (base, None)]
    return pairs


def _flushed_and_finished(narrator: Narrator) -> Iterator[Pair]:
    for group in alike(narrator.results, narrator.suiting(View.BATCHES), "sync", "batch"):
        finished = {row.launches_per_wait: row for row in group if row.sync == "finish"}
        for row in group:
            if row.sync == "flush" and row.launches_per_wait in finished:
                yield row, finished[row.launches_per_wait]


def _effect(narrator: Narrator, pairs: list[Pair], subject: str, *named: str) -> Iterator[Finding]:
    """The largest effect that stands after allowing for their number, or that there is none.

    `named` are the columns that `subject` speaks of. The value of the first takes the place of {},
    and its override that of {=}.
    """
    ratios = [narrator.results.ratio(*pair) for pair in pairs]
    if not pairs or pairs[0][0].rounds < 2:
        return
    clear = [index for index, differs in enumerate(holm(ratios)) if differs]
    index = max(clear, key=lambda i: abs(math.log(ratios[i].value)), default=0)
    (row, base), ratio = pairs[index], ratios[index]
    subject = subject.replace("{}", shown(row.value(named[0]))).replace(
        "{=}", override(named[0], row.value(named[0]))
    )
    subject += narrator.at(row, *named)
    if clear:
        extreme = f", the largest of {len(pairs)} comparisons" if len(pairs) > 1 else ""
        tag, says = Tag.EFFECT, f"takes {ratio} the time: {against(ratio, row, base)}{extreme}"
    elif not ratio.is_telling:
        tag, says = Tag.UNCLEAR_EFFECT, f"took {ratio} the time, but {ratio.doubt}"
    elif set(verdicts(ratios)) == {Verdict.SAME}:
        tag, says = Tag.NO_EFFECT, f"takes the same time, within 5%: {ratio}"
    else:
        tag, says = Tag.UNCLEAR_EFFECT, f"is tied with its counterpart: {ratio}"
    yield Finding(tag, f"{subject} {says}.", [row, base], ratio=ratio)


def pauses(narrator: Narrator) -> Iterator[Finding]:
    for mode, verb in (("sleep", "sleeping"), ("spin", "spinning")):
        idle = [pair for pair in _pairs(narrator, "idle_us", 0) if pair[0].idle_mode == mode]
        idle = [pair for pair in idle if not pair[0].queue_profiling] or idle
        yield from _effect(narrator, idle, f"A sample after {{}} µs of {verb}", "idle_us")


def costs_of_settings(narrator: Narrator) -> Iterator[Finding]:
    results = narrator.results
    yield from pauses(narrator)
    profiled = _pairs(narrator, "queue_profiling", False)
    profiled = [pair for pair in profiled if not pair[0].idle_us] or profiled
    yield from _effect(narrator, profiled, "A profiled sample", "queue_profiling")
    for name, (usual, subject) in SUBJECTS.items():
        yield from _effect(narrator, _pairs(narrator, name, usual), subject, name)
    flushed = list(_flushed_and_finished(narrator))
    subject = "Against finish at an equal {} launches per wait, flush"
    yield from _effect(narrator, flushed, subject, "launches_per_wait", "sync", "batch")
    for name in (name for name in narrator.names if name.startswith("env_")):
        first = next(row.value(name) for row in results.ok if row.has(name))
        subject = f"Against {override(name, first)}, {{=}}"
        yield from _effect(narrator, _pairs(narrator, name, first), subject, name)


def widest_gap(narrator: Narrator) -> Iterator[Finding]:
    """The one setting that clearly changes the time most, unless another sentence covers it."""
    results = narrator.results
    spans = []
    for name in narrator.names:
        groups = (same for group in alike(results, narrator.rows, name) for same in by_work(group))
        for group in (group for group in groups if len(group) > 1):
            slow, quick = max(group, key=lambda row: row.median_us), fastest(group)
            spans.append((slow.median_us / quick.median_us, name, slow, quick))
    spans.sort(key=lambda span: -span[0])
    runner_up = next((size for size, name, _, _ in spans if name != spans[0][1]), None)
    if runner_up is None:
        return
    _, name, slow, quick = spans[0]
    if has_own_sentence(name) or name in (*PLACE, "backend", "batch"):
        return
    ratio = results.ratio(slow, quick).among(math.comb(len(results.ok), 2))
    if ratio.low and ratio.low > runner_up:
        text = (
            f"Going from {label(quick, [name]) or 'the default'} to "
            f"{label(slow, [name]) or 'the default'}{narrator.at(slow, name)} takes {ratio} the "
            f"time: {against(ratio, slow, quick)}. No other single change costs as much."
        )
        yield Finding(Tag.WIDEST_GAP, text, [slow, quick], ratio=ratio)
