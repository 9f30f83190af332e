"""Says where a rewrite uses values that the user's program may learn only as it runs."""

from collections import defaultdict

from runner.script.buffers import Call
from runner.script.script import Script
from runner.script.steps import Launch, Replay
from runner.settings.kernels import SIZES
from runner.strategies.shapes import place_of


def foreknowledge(loop: Script, rewritten: Script, setting: str) -> str | None:
    """None unless a step's launches differ from pass to pass, and are all made beforehand."""
    passes: defaultdict[str, list[Launch]] = defaultdict(list)
    for step in loop.work_in_lanes():
        if isinstance(step, Launch) and step.position:
            passes[step.position].append(step)
    for first, *later in passes.values():
        if changing := _changing(first.call, [step.call for step in later]):
            recordings = sum(isinstance(step, Replay) for step in rewritten.work())
            counted = f", in {recordings:,} recordings" if recordings > 1 else ""
            return (
                f"{place_of(first)} gets another {' and '.join(changing)} from pass to pass, and "
                f"{setting} has each value built in before the sample{counted}"
            )
    return None


def _changing(first: Call, later: list[Call]) -> list[str]:
    """The names of the arguments and sizes that differ."""

    def values(call: Call) -> dict[str, object]:
        sizes = {name: getattr(call.kernel, name) for name in SIZES}
        return {a.name: (a, call.windows.get(a.name)) for a in call.kernel.args} | sizes

    usual, others = values(first), [values(call) for call in dict.fromkeys(later)]
    return [name for name, value in usual.items() if any(other[name] != value for other in others)]
