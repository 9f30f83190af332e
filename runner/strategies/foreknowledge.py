"""Says where a rewrite uses values that the user's program may learn only as it runs."""

from collections import defaultdict
from collections.abc import Iterator

from runner.errors import Unsupported
from runner.script.script import Script
from runner.script.steps import Copy, Fill, Renewal, Replay, Step
from runner.settings.kernels import SIZES
from runner.strategies.shapes import Work, place_of


def foreknowledge(loop: Script, rewritten: Script, setting: str) -> str | None:
    """None unless a step's commands differ from pass to pass, and are all made beforehand."""
    replays = [step for step in rewritten.work() if isinstance(step, Replay)]
    if any(step.renewal != Renewal.AHEAD for step in replays):
        return None
    for step in unforeseen_commands(loop):
        source = loop.unforeseen[step.position or ""]
        raise Unsupported(
            f"{setting} would fix the values of {place_of(step)} before the sample, and they "
            f"depend on {source}: use recording=again"
        )
    for first, changing in changing_commands(loop):
        counted = f", in {len(replays):,} recordings" if len(replays) > 1 else ""
        return (
            f"{place_of(first)} gets another {' and '.join(changing)} from pass to pass, and "
            f"{setting} has each value built in before the sample{counted}"
        )
    return None


def unforeseen_commands(loop: Script) -> list[Step]:
    steps = loop.work_in_lanes() if loop.unforeseen else ()
    return [step for step in steps if isinstance(step, Work) and step.position in loop.unforeseen]


def changing_commands(loop: Script) -> Iterator[tuple[Step, list[str]]]:
    """The first of each step whose passes differ, and the names of what differs."""
    passes: defaultdict[str, dict[Work, None]] = defaultdict(dict)
    for step in loop.work_in_lanes():
        if isinstance(step, Work) and step.position:
            passes[step.position][step] = None
    for first, *later in passes.values():
        usual, others = _values(first), list(map(_values, later))
        if names := [
            n for n, value in usual.items() if any(o.get(n, value) != value for o in others)
        ]:
            yield first, names


def _values(step: Work) -> dict[str, object]:
    if isinstance(step, Fill):
        return {"value": step.pattern, "offset": step.offset, "length": step.nbytes}
    if isinstance(step, Copy):
        return {"offset": (step.offset, step.target_offset), "length": step.nbytes}
    call = step.call
    sizes = {name: getattr(call.kernel, name) for name in SIZES}
    return {a.name: (a, call.windows.get(a.name)) for a in call.kernel.args} | sizes
