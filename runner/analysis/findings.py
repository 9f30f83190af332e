"""Plain sentences about a run. Each is made only where the data supports it."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator

from runner.analysis import apis, commands, sizes, studies
from runner.analysis.contrasts import alike, cost, fastest, figure, heading, label, shown, varying
from runner.analysis.ranking import Ranking, rankings
from runner.analysis.results import Results, by_protocol
from runner.analysis.rows import Row
from runner.analysis.statistics import TOO_FEW, holm, verdicts
from runner.analysis.wording import Narrator, estimate
from runner.analysis.work import by_work
from runner.protocols.base import START_UP_PHASES, View

MOST_OF_A_KIND, MOST_RANKINGS, MOST_PAIRS_NAMED = 3, 12, 6
WORTH_GAINING = 0.1  # a share of a launch's cost
NOTABLY_UNTIMED = 0.25  # untimed work, as a share of a sample
Pair = tuple[Row, Row]


def _pairs(results: Results, name: str, base: object) -> list[Pair]:
    """Each cell with the one that has `name` at `base` and is otherwise the same."""
    return [
        (row, reference)
        for group in alike(results, results.ok, name)
        for reference in [row for row in group if row[name] == base][:1]
        for row in group
        if row[name] not in (base, None)
    ]


def _effect(narrator: Narrator, pairs: list[Pair], subject: str, *own: str) -> Iterator[str]:
    """The largest effect that stands after allowing for their number, or that there is none.

    `own` are the columns that `subject` speaks of. The value of the first takes the place of {}.
    """
    ratios = [narrator.results.ratio(*pair) for pair in pairs]
    if not pairs or pairs[0][0]["rounds"] < 2:
        return
    clear = [index for index, differs in enumerate(holm(ratios)) if differs]
    index = max(clear, key=lambda i: abs(math.log(ratios[i].value)), default=0)
    (row, base), ratio = pairs[index], ratios[index]
    subject = subject.replace("{}", shown(row[own[0]])) + narrator.at(row, *own)
    if clear:
        extreme = f", the largest of {len(pairs)} comparisons" if len(pairs) > 1 else ""
        yield f"{subject} takes {ratio} the time: {cost(row)} against {cost(base)}{extreme}."
    elif not ratio.is_telling:
        yield f"{subject} took {ratio} the time, but there are {TOO_FEW}."
    elif set(verdicts(ratios)) == {"same"}:
        yield f"{subject} takes the same time, within 5%: {ratio}."
    else:
        yield f"{subject} is tied with its counterpart: {ratio}."


def _costs_of_settings(narrator: Narrator) -> Iterator[str]:
    results = narrator.results
    for mode, verb in (("sleep", "sleeping"), ("spin", "spinning")):
        idle = [pair for pair in _pairs(results, "idle_us", 0) if pair[0]["idle_mode"] == mode]
        idle = [pair for pair in idle if not pair[0]["queue_profiling"]] or idle
        yield from _effect(narrator, idle, f"A sample after {{}} µs of {verb}", "idle_us")
    profiled = _pairs(results, "queue_profiling", False)
    profiled = [pair for pair in profiled if not pair[0]["idle_us"]] or profiled
    yield from _effect(narrator, profiled, "A profiled sample", "queue_profiling")
    yield from _effect(narrator, _pairs(results, "engine", "native"), "Python", "engine")
    for name, usual, subject in (
        ("threads", 1, "A launch from {} threads, against one from 1,"),
        ("load", "none", "A sample beside load={}"),
        ("host_memory", "pageable", "A sample with {} host memory"),
        ("host_offset", 0, "A sample whose host memory starts at byte {} of a page"),
        ("sync_wait", "spin", "A sample with sync.wait={}"),
        ("access_flags", False, "A sample with access_flags={}"),
    ):
        yield from _effect(narrator, _pairs(results, name, usual), subject, name)
    flushed = [
        (row, base)
        for group in alike(results, results.suiting(View.BATCHES), "sync", "batch")
        for finished in [{r["launches_per_wait"]: r for r in group if r["sync"] == "finish"}]
        for row in group
        if row["sync"] == "flush" and (base := finished.get(row["launches_per_wait"]))
    ]
    subject = "Against finish at an equal {} launches per wait, flush"
    yield from _effect(narrator, flushed, subject, "launches_per_wait", "sync", "batch")
    for name in (name for name in narrator.names if name.startswith("env_")):
        first = next(row[name] for row in results.ok if name in row)
        subject = f"Against {shown(first)}, {shown(name[4:])}={{}}"
        yield from _effect(narrator, _pairs(results, name, first), subject, name)


def _timeline(narrator: Narrator) -> Iterator[str]:
    for row in [row for row in studies.timelines(narrator.results) if not row["idle_us"]][:1]:
        running = estimate(narrator.results.rounds(row, "execution_us").values())
        waiting = row["queued_to_started_us"] or row["submitted_to_started_us"]
        text = (
            f"Of a profiled launch's {cost(row)}"
            f"{narrator.at(row, 'queue_profiling', 'idle_us', 'batch')}, "
        )
        text += f"the kernel runs for {running or figure(row['execution_us']) + ' µs'}"
        if waiting is None:  # then the first stamp comes before the launch
            yield f"{text} at most: these timestamps include the launch."
            continue
        text += f", after waiting {figure(waiting)} µs to start"
        if row["wake_max_us"] is not None:
            text += f"; {figure(row['wake_max_us'])} µs go to the host's call and wake-up"
        is_bound = row["execution_us"] < row["median_us"] / 2
        yield text + (". It is bound by dispatch." if is_bound else ". It is bound by execution.")


def _batching(narrator: Narrator) -> Iterator[str]:
    rows = [row for row in narrator.results.suiting(View.BATCHES) if row["sync"] != "flush"]
    for group in alike(narrator.results, rows, "batch")[:1]:
        small, *_, large = sorted(group, key=lambda row: row["batch"])
        times = [narrator.results.rounds(row, "sample_median_us") for row in (small, large)]
        rounds = sorted(times[0].keys() & times[1].keys())
        slopes = [(times[1][n] - times[0][n]) / (large["batch"] - small["batch"]) for n in rounds]
        fixed = [
            times[0][n] - slope * small["batch"] for n, slope in zip(rounds, slopes, strict=True)
        ]
        per_launch, per_wait = estimate(slopes, positive=True), estimate(fixed, positive=True)
        if per_launch and per_wait:
            knee = max(
                round(statistics.median(fixed) / statistics.median(slopes) / WORTH_GAINING), 1
            )
            yield (
                f"A wait costs {per_wait} and each launch {per_launch}"
                f"{narrator.at(small, 'batch')}. "
                f"Past a batch of about {knee}, at most {WORTH_GAINING:.0%} is left to gain."
            )


def _overlap(narrator: Narrator) -> Iterator[str]:
    rows = [row for row in narrator.results.suiting(View.OVERLAP) if row["concurrency"]]
    for row in [
        row for row in rows if row["queue"] != "in_order" or row["queue_count"] > 1
    ] or rows:
        verdict = studies.overlap_verdict(narrator.results, row)
        degree = (
            estimate(narrator.results.rounds(row, "concurrency").values(), "")
            or f"{row['concurrency']:.2f}"
        )
        text = f"The kernels {verdict}{narrator.at(row)}: concurrency {degree}."
        if verdict.startswith("overlapped"):
            within, between = studies.overlapping_pairs(narrator.results, row)
            text += (
                f" Within an iteration: {shown(', '.join(within[:MOST_PAIRS_NAMED]))}."
                if within
                else ""
            )
            if between:
                text += (
                    " Between iterations, which their dependencies allow: "
                    f"{shown(', '.join(between[:MOST_PAIRS_NAMED]))}."
                )
        yield text


def _round_trips(narrator: Narrator) -> Iterator[str]:
    for study in studies.ping_pongs(narrator.results):
        best = fastest(study.trips)
        if study.overhead.is_telling:
            yield (
                f"The best round trip{narrator.at(best, 'protocol')} takes {cost(best)}. Reaching "
                "the data "
                f"adds {study.overhead_text} to {study.reference_text}."
            )


def _start_up(narrator: Narrator) -> Iterator[str]:
    for row in narrator.results.suiting(View.START_UP):
        phase = max(START_UP_PHASES, key=lambda name: row[f"{name}_us"])
        if longest := estimate(
            (us / 1000 for us in narrator.results.rounds(row, f"{phase}_us").values()), " ms"
        ):
            yield (
                f"Of the {figure(row['median_us'] / 1000)} ms to a first result{narrator.at(row)}, "
                "the longest phase is "
                f"{phase.replace('_', ' ')}: {longest}. A steady launch takes "
                f"{figure(row['steady_us'])} µs."
            )


def _ranking(narrator: Narrator) -> Iterator[str]:
    for rows in by_protocol(studies.outside_ping_pongs(narrator.results)):
        found = rankings(narrator.results, rows)
        for ranking in [r for r in found if r.best["rounds"] > 1][:MOST_RANKINGS]:
            cells = [ranking.best, *(standing.row for standing in ranking.others)]
            names = varying(narrator.results, cells)
            sizes_named = [name for name in varying(narrator.results, rows) if name not in names]
            size = label(ranking.best, sizes_named, brief=True)
            yield _ranking_text(ranking, names, f" at {size}" if size else "")


def _ranking_text(ranking: Ranking, names: list[str], size: str) -> str:
    best, slowest = ranking.best, ranking.others[-1]
    cells = f"{len(ranking.others) + 1} {best['protocol']} cells{size}"
    close = [standing for standing in ranking.others if not standing.is_slower]
    if all(standing.is_tied for standing in ranking.others):
        return (
            f"All {cells} are tied: the slowest takes {slowest.to_best} the fastest's {cost(best)}."
        )
    if len(close) == len(ranking.others):
        return (
            f"Of the {cells}, the slowest took {slowest.to_best} the fastest's time, but there "
            f"are {TOO_FEW} them apart."
        )
    text = f"Fastest{size}: {label(best, names)}, at {cost(best)}"
    text += f", with {best['cpu_percent']:.0f}% CPU" if best["cpu_percent"] else ""
    if (best["untimed_us"] or 0) > NOTABLY_UNTIMED * best["sample_median_us"]:
        text += f" and {figure(best['untimed_us'])} µs of untimed work a sample"
    if close:
        link = "tied with" if close[0].is_tied else f"with {TOO_FEW} it from"
        text += f", {link} {label(close[0].row, names)}"
        text += f" and {len(close) - 1} more" if close[1:] else ""
    return f"{text}. The slowest takes {slowest.to_best} as long."


def _greatest_setting(narrator: Narrator) -> Iterator[str]:
    results = narrator.results
    spans = []
    for name in narrator.names:
        groups = (same for group in alike(results, results.ok, name) for same in by_work(group))
        for group in (group for group in groups if len(group) > 1):
            slow, quick = max(group, key=lambda row: row["median_us"]), fastest(group)
            spans.append((slow["median_us"] / quick["median_us"], name, slow, quick))
    spans.sort(key=lambda span: -span[0])
    runner_up = next((size for size, name, _, _ in spans if name != spans[0][1]), None)
    if runner_up is None:
        return
    _, name, slow, quick = spans[0]
    ratio = results.ratio(slow, quick).among(math.comb(len(results.ok), 2))
    if ratio.low and ratio.low > runner_up:
        yield (
            f"Of the settings swept, {heading(name)} matters most: {shown(slow[name]) or 'unset'} "
            f"takes {ratio} the time of {shown(quick[name]) or 'unset'}{narrator.at(slow, name)}."
        )


KINDS: Iterable[Callable[[Narrator], Iterator[str]]] = (
    apis.same_kernel,
    *(_timeline, _overlap, _round_trips, _start_up, sizes.break_even, sizes.too_small),
    *(sizes.map_or_copy, _batching),
    *(commands.where_the_time_goes, commands.copy_overlaps, commands.trends),
)


def findings(results: Results) -> list[str]:
    narrator = Narrator(results)
    found = [
        text
        for kind in KINDS
        for text, _ in zip(kind(narrator), range(MOST_OF_A_KIND), strict=False)
    ]
    return [
        *found,
        *_ranking(narrator),
        *_costs_of_settings(narrator),
        *_greatest_setting(narrator),
    ]
