"""The user's own steps. sequence_language/ reads them, and refuses those that cannot run."""

from collections.abc import Iterator

from runner import strategies
from runner.errors import BadKey
from runner.protocols.base import (
    HOST_COPY_KEYS,
    Presentation,
    Protocol,
    ResolveBuffers,
    Section,
    View,
    with_coherent_default,
)
from runner.protocols.sequence_language.instructions import (
    BEFORE,
    KEY,
    normalise_steps,
    words_in_formulas,
)
from runner.protocols.sequence_language.keys import SequenceKeys
from runner.protocols.sequence_language.translation import translate
from runner.script.layout import USERS_MARK
from runner.script.script import Script
from runner.script.steps import Command
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config
from runner.strategies import allocating, hindsight
from runner.strategies.base import Target

MOVING = ("write", "read", "map", "copy")
KEYS_OF_THE_HOST = ("control", "look_every", "waits", "allocate", "recording")
ALLOCATION_PARTS = {
    "alloc": {
        "first_alloc": "The driver's call for the very first `alloc` of a fresh process",
        "alloc": "The same call in later samples; it is timed in one of 32",
    },
    "free": {"free": "The driver's call for a sample's first `free`, likewise"},
}
SEQUENCE = Section(
    "sequence", SequenceKeys, "For `protocol=sequence`", is_group=True, is_shorthand=True
)


class Sequence(Protocol):
    """What one pass of the user's own host loop costs."""

    position = 6
    section = SEQUENCE
    presentation = Presentation(
        columns={"launches": "launches_per_wait"}, views=[View.COMMANDS, View.ADVICE]
    )
    unused_keys = ("batch", "threads", "queue.count")
    added_keys = strategies.KEYS
    kernels_key = KEY
    has_host_loop = True

    def with_defaults(self, tree: Tree) -> Tree:
        if _moves_data(trees.get(tree, "sequence.steps")):
            tree = strategies.with_direct_default(tree)
        return with_coherent_default(tree)

    def keys_without_effect(self, config: Config) -> list[str]:
        of_copies = () if config.access == "copy" else HOST_COPY_KEYS
        of_the_host = () if config.is_whole else KEYS_OF_THE_HOST
        return [
            *self.unused_keys,
            *of_copies,
            *of_the_host,
            *strategies.keys_without_effect(config),
        ]

    def resolve_section(self, given: Tree, resolve_buffers: ResolveBuffers) -> Tree:
        steps = normalise_steps(given.get("steps"))
        buffers = resolve_buffers(given.get("buffers"), "sequence.buffers")
        before = normalise_steps(given["before"], BEFORE) if given.get("before") else []
        queues = _queues_by_name(given.get("queues") or {})
        return given | {"steps": steps, "buffers": buffers, "before": before, "queues": queues}

    def numbers_named(self, given: Tree) -> set[str]:
        return words_in_formulas(given)

    def kernels_named(self, section: Tree) -> list[str | None]:
        return list(_values_of("launch", [*section["steps"], *section.get("before", [])]))

    def timed_parts(self, settings: Tree) -> dict[str, str]:
        steps = settings["sequence"]["steps"]
        names = _values_of("mark", steps)
        parts = {f"{USERS_MARK}{n}": f"From the sample's start to the mark `{n}`" for n in names}
        for verb in ALLOCATION_PARTS:
            if _allocates(settings) and any(_values_of(verb, steps)):
                parts |= ALLOCATION_PARTS[verb]
        return parts

    def needs_own_process(self, settings: Tree) -> bool:
        return _allocates(settings)

    def amount_of_work(self, settings: Tree) -> object:
        sequence = settings["sequence"]
        lengths = [buffer["length"] for buffer in sequence.get("buffers", [])]
        return lengths, sorted(_amounts(sequence["steps"], ()))

    def check(self, config: Config) -> int:
        return sum(isinstance(step, Command) for step in self.host_loop(config).work())

    def host_loop(self, config: Config) -> Script:
        return translate(config, SEQUENCE.of(config))

    def script(self, config: Config, target: Target) -> Script:
        loop = allocating.rewrite(self.host_loop(config), config)
        if not config.is_whole:
            loop = hindsight.rewrite(loop, config, target)
        return strategies.rewrite_if_asked(loop, config, target)


def _allocates(settings: Tree) -> bool:
    steps = [*settings["sequence"]["steps"], *settings["sequence"].get("before", [])]
    return any(_values_of("alloc", steps)) and settings.get("allocate") != "once"


def _queues_by_name(given: object) -> list[Tree]:
    if not isinstance(given, dict) or not all(isinstance(keys, dict) for keys in given.values()):
        problem = "takes each queue's keys by name. Write `queues: {urgent: {priority: high}}`."
        raise BadKey("sequence.queues", problem)
    return [{**keys, "name": name} for name, keys in given.items()]


def _moves_data(steps: object) -> bool:
    """For steps as they are written, and not yet checked."""
    given = (step for step in steps if isinstance(step, dict)) if isinstance(steps, list) else ()
    return any(
        "write" in step or "read" in step or _moves_data(step.get("steps")) for step in given
    )


def _amounts(steps: list[Tree], repeats: tuple[str, ...]) -> Iterator[str]:
    """What each step moves or launches beyond what the kernels say, and how often."""
    for step in steps:
        yield from _amounts(step.get("steps", []), (*repeats, step.get("what", "")))
        if step["do"] in MOVING:
            yield str((repeats, step.get("length"), *filter(None, [step.get("rows")])))
        elif step.keys() & {"args", "global_size"}:
            yield str((repeats, sorted(step.get("args", {}).values()), step.get("global_size")))


def _values_of(verb: str, steps: list[Tree]) -> Iterator[str | None]:
    for step in steps:
        if step["do"] == verb:
            yield step.get("what")
        yield from _values_of(verb, step.get("steps", []))


PROTOCOL = Sequence
