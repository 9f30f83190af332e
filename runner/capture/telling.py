"""What `capture` says of a program's loops, and of the one that it has described."""

from collections.abc import Iterator

from runner.analysis.contrasts import cost, figure, shown, verification
from runner.analysis.rows import MeasuredRow
from runner.analysis.table import Table
from runner.analysis.wording import counted, first_few, listed
from runner.capture.describing import Described
from runner.capture.draft import Draft
from runner.capture.loops import Loop
from runner.capture.trace import MOST_RECORDS
from runner.capture.words import MOST_NAMED, named

MOST_REASONS, LONGEST_NAME = 2, 32
# Ratios that need a word: of the cell's time and the program's, and of its mean and its median.
APART, ROUGHLY_APART, UNEVEN = 1.25, 2, 1.5
GIVEN_UP = {
    "allocates": "its buffers last, where the program allocates them in each pass",
    "reaches_memory_alike": "it copies, where the program maps or shares memory",
    "keeps_queues": "it has one in-order queue",
}


def loops_table(loops: list[Loop], chosen: Loop) -> Table:
    def row(number: int, loop: Loop) -> list[str]:
        contents = loop.contents().items()
        names = [
            name[:LONGEST_NAME] + (f" × {count}" if count > 1 else "") for name, count in contents
        ]
        mark = f"{number}, taken" if loop is chosen else str(number)
        a_pass = shown(", ".join(first_few(names, MOST_NAMED)))
        return [mark, a_pass, f"{loop.passes:,}", figure(loop.ns / 1e6)]

    body = [row(number, loop) for number, loop in enumerate(loops, 1)]
    return Table("The program's loops", ["loop", "a pass", "passes", "ms"], body, 2)


def _sample(draft: Draft) -> str:
    stretch = draft.stretch
    launches = counted(sum(op.verb == "launch" for op in draft.work.operations), "launch")
    what = f"{launches} of {counted(len({file.entry for file in draft.kernels.files}), 'kernel')}"
    if stretch.stint.passes == 1:
        rest = len(stretch.stream) - stretch.stop
        later = f" The {counted(rest, 'command')} after them are left out." if rest > 1 else ""
        return f"A sample is the program's calls as they came, with {what}.{later}"
    passes = f"{counted(stretch.passes, 'pass')} of {stretch.stint.passes:,} in a row"
    return f"A sample is {passes}, from pass {stretch.first_pass:,} on, with {what}."


def _times(draft: Draft, row: MeasuredRow) -> Iterator[str]:
    stretch = draft.stretch
    own_us = stretch.pace.command_ns * (stretch.stop - stretch.start) / stretch.passes / 1000
    names = filter(row.has, ("median_us", "ci_low_us", "ci_high_us"))
    share = row.sample_median_us / row.median_us / stretch.passes
    a_pass = row.replaced(**{name: row.value(name) * share for name in names})
    subject = "A pass takes" if stretch.stint.passes > 1 else "They take"
    text = f"{subject} {figure(own_us)} µs in the program, and {cost(a_pass)} in the cell."
    apart = max(a_pass.median_us, own_us) / max(min(a_pass.median_us, own_us), 1e-3)
    if stretch.stint.passes <= 2:
        text += " The program's figure may hold the driver's set-up at each kernel's first launch."
    elif apart > (ROUGHLY_APART if stretch.pace.is_rough else APART) and draft.keeps_host_time:
        text += " So the cell may not stand for the program, unless the host is noisy."
    elif stretch.pace.is_rough:
        text += " The program's figure is rough, since few of its passes ran undisturbed."
    yield text
    if (unevenness := stretch.pace.mean_command_ns / max(stretch.pace.command_ns, 1)) > UNEVEN:
        yield (
            f"That is the usual pass. Some take far longer, so that the mean is "
            f"{figure(own_us * unevenness)} µs, and the cell does not stand for those."
        )
    host_us = figure(draft.steps.host_ns / stretch.passes / 1000)
    kept = "`busy` steps keep that" if draft.keeps_host_time else "the cell leaves that out"
    yield f"The host's own time between calls is {host_us} µs of it, and {kept}."


def answer(described: Described) -> Iterator[str]:
    draft, row = described.draft, described.row
    yield _sample(draft)
    if not isinstance(row, MeasuredRow):
        why = f"{row.status}: {row.reason}" if row else described.problem
        yield f"The cell does not run: {why}"
        return
    yield from _times(draft, row)
    why = " ".join((row.why_unchecked or "").splitlines()[:MOST_REASONS])
    yield {
        "yes": f"It is verified against {draft.reference}.",
        "partly": f"It is partly verified against {draft.reference}. {why}",
        "no": f"It is not verified. {why or 'No kernel was seen to change a buffer.'}",
    }[verification(row)]


def warnings(described: Described) -> Iterator[str]:
    draft, stretch = described.draft, described.draft.stretch
    yield from (f"Left out: {told}." for told in (*draft.steps.left_out, *draft.work.remarks))
    for name in sorted(stretch.trace.notes.unwatched):
        yield f"The program asked for {name}, whose calls the layer does not see."
    if len(stretch.trace.records) >= MOST_RECORDS:
        yield f"Only the first {MOST_RECORDS:,} commands were recorded. --after takes later ones."
    if others := len(stretch.others_indices):
        yield f"Left out: {counted(others, 'command')} of other threads, in the same time."
    yield from described.checker.notes if described.checker else ()
    yield from _differences(draft, described.problem)
    if steps := list(draft.steps.dependent):
        yield (
            f"The values of {named(steps)} may depend on what the host has read, so those waits "
            "stay. Comments in the sequence say where, and what would free them."
        )
    if flags := list(draft.steps.flags):
        yield (
            f"If {named(flags)} decides when a loop ends, that loop has the passes that it had in "
            "this run, whatever you change. An `until` would let it end by itself."
        )
    for name in (name for name in draft.sources.values() if not name.endswith(".cl")):
        where = "" if name.endswith(".spv") else ", which runs only on this device and driver"
        yield f"kernel/{name} is compiled code{where}. It can be timed, but not edited or wrapped."


def _differences(draft: Draft, problem: str | None) -> Iterator[str]:
    """Between the cell and the program, which change no result but may change a time."""
    if given_up := [text for key, text in GIVEN_UP.items() if not getattr(draft.manner, key)]:
        yield f"The cell differs from the program: {listed(given_up)}. Otherwise: {problem}"
    elif draft.access == "copy" and (draft.work.maps or draft.work.in_place):
        yield "Some writes and reads stand for maps, or for the host's own use of shared memory."
    renewed = [b.name for b in draft.buffers if b.slot.memories[1:] and not b.slot.is_allocated]
    if renewed and draft.manner.allocates:
        yield f"The program creates {named(renewed)} anew as it goes. In the cell that lasts."
    if len(kinds := list(draft.memories)) > 1:
        yield f"The program's memory is {listed(kinds)}, and all of the cell's is {draft.memory}."
