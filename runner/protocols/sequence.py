"""The user's own steps. sequences/ has their language, and refuses those that cannot run."""

from collections.abc import Iterator

from runner.config.schema import Config
from runner.keys.trees import Tree
from runner.protocols.base import Presentation, Protocol, ResolveBuffers, Section, View
from runner.script.layout import USERS_MARK
from runner.script.script import Script
from runner.script.steps import Command
from runner.sequences.instructions import KEY, normalise_steps, words_in_formulas
from runner.sequences.translation import SequenceKeys, translate

MOVING = ("write", "read", "map", "copy")
SEQUENCE = Section(
    "sequence", SequenceKeys, "For `protocol=sequence`", is_group=True, is_shorthand=True
)


class Sequence(Protocol):
    """What one pass of the user's own host loop costs."""

    position = 6
    section = SEQUENCE
    presentation = Presentation(columns={"launches": "launches_per_wait"}, views=[View.COMMANDS])
    unused_keys = ("access", "batch", "threads", "sync", "dispatch", "queue.count")
    kernels_key = KEY

    def resolve_section(self, given: Tree, resolve_buffers: ResolveBuffers) -> Tree:
        steps = normalise_steps(given.get("steps"))
        buffers = resolve_buffers(given.get("buffers"), "sequence.buffers")
        return given | {"steps": steps, "buffers": buffers}

    def numbers_named(self, given: Tree) -> set[str]:
        return words_in_formulas(given)

    def kernels_named(self, section: Tree) -> list[str | None]:
        return list(_values_of("launch", section["steps"]))

    def timed_parts(self, settings: Tree) -> dict[str, str]:
        names = _values_of("mark", settings["sequence"]["steps"])
        return {f"{USERS_MARK}{n}": f"From the sample's start to the mark `{n}`" for n in names}

    def amount_of_work(self, settings: Tree) -> object:
        sequence = settings["sequence"]
        lengths = [buffer["length"] for buffer in sequence.get("buffers", [])]
        return lengths, sorted(_amounts(sequence["steps"], ()))

    def check(self, config: Config) -> int:
        return sum(isinstance(step, Command) for step in self.script(config, is_gpu=False).work())

    def script(self, config: Config, is_gpu: bool) -> Script:
        return translate(config, SEQUENCE.of(config))


def _amounts(steps: list[Tree], repeats: tuple[str, ...]) -> Iterator[str]:
    """What each step moves or launches beyond what the kernels say, and how often."""
    for step in steps:
        yield from _amounts(step.get("steps", []), (*repeats, step.get("what", "")))
        if step["do"] in MOVING:
            yield str((repeats, step.get("length")))
        elif step.keys() & {"args", "global_size"}:
            yield str((repeats, sorted(step.get("args", {}).values()), step.get("global_size")))


def _values_of(verb: str, steps: list[Tree]) -> Iterator[str | None]:
    for step in steps:
        if step["do"] == verb:
            yield step.get("what")
        yield from _values_of(verb, step.get("steps", []))


PROTOCOL = Sequence
