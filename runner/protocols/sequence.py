"""The user's own steps. sequences/ has their language, and refuses those that cannot run."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.arguments.buffer import BufferArgument
from runner.config.schema import Config
from runner.keys.fields import key
from runner.keys.trees import Tree
from runner.protocols.base import Presentation, Protocol, ResolveBuffers, Section, View
from runner.script.layout import USERS_MARK
from runner.script.script import Script
from runner.sequences.instructions import KEY, Instruction, normalise_steps
from runner.sequences.order import check_sequence
from runner.sequences.translation import translate


@dataclass(frozen=True)
class SequenceKeys:
    name: str = key("custom", "A file in `sequence/`")
    buffers: tuple[BufferArgument, ...] = key(
        (), "Buffers that no kernel takes, by name", by_name=True
    )
    steps: tuple[Instruction, ...] = key((), "One sample's steps")


SEQUENCE = Section(
    "sequence", SequenceKeys, "For `protocol=sequence`", is_group=True, is_shorthand=True
)


class Sequence(Protocol):
    position = 6
    section = SEQUENCE
    presentation = Presentation(views=[View.COMMANDS])
    unused_keys = ("access", "batch", "sync", "dispatch", "queue.count")
    kernels_key = KEY

    def resolve_section(self, given: Tree, resolve_buffers: ResolveBuffers) -> Tree:
        steps = normalise_steps(given.get("steps"))
        buffers = resolve_buffers(given.get("buffers"), "sequence.buffers")
        return given | {"steps": steps, "buffers": buffers}

    def kernels_named(self, section: Tree) -> list[str | None]:
        return list(_values_of("launch", section["steps"]))

    def timed_parts(self, settings: Tree) -> dict[str, str]:
        names = _values_of("mark", settings["sequence"]["steps"])
        return {f"{USERS_MARK}{n}": f"From the sample's start to the mark `{n}`" for n in names}

    def amount_of_work(self, settings: Tree) -> object:
        return [buffer["length"] for buffer in settings["sequence"].get("buffers", [])]

    def check(self, config: Config) -> int:
        sequence = SEQUENCE.of(config)
        return check_sequence(config, sequence.steps, sequence.buffers)

    def script(self, config: Config, is_gpu: bool) -> Script:
        sequence = SEQUENCE.of(config)
        return translate(config, sequence.steps, sequence.buffers)


def _values_of(verb: str, steps: list[Tree]) -> Iterator[str | None]:
    for step in steps:
        if step["do"] == verb:
            yield step.get("what")
        yield from _values_of(verb, step.get("steps", []))


PROTOCOL = Sequence
