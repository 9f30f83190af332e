"""The way from a fresh process to its first result, phase by phase."""

from dataclasses import dataclass

from runner.protocols.base import (
    HOST_COPY_KEYS,
    START_UP_PHASES,
    Presentation,
    Protocol,
    Section,
    View,
)
from runner.script.buffers import Buffer
from runner.script.parts import bind, launch_once
from runner.script.script import Lane, Script
from runner.script.steps import SUBMITTED, Finish, Launch, Mark
from runner.settings.keys.fields import key
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config
from runner.strategies.base import Target

PARTS = START_UP_PHASES | {"steady": "a later launch and wait; not part of the total"}


@dataclass(frozen=True)
class ColdstartKeys:
    """The keys under `coldstart`."""

    cache: str = key("cold", "The state of the build caches", choices=("cold", "warm"))


class Coldstart(Protocol):
    """Where the time to a process's first result goes."""

    position = 5
    section = Section("coldstart", ColdstartKeys, "For `protocol=coldstart`")
    presentation = Presentation(
        unit="start",
        columns={f"{part.replace('_', ' ')} µs": f"{part}_us" for part in PARTS},
        views=[View.START_UP],
    )
    unused_keys = (
        "part",
        *("access", "batch", "sync", "dispatch", "queue"),
        *("idle_us", "idle_mode", "engine", "affinity", "threads", *HOST_COPY_KEYS),
    )
    times_start_up = True

    def starts_warm(self, settings: Tree) -> bool:
        return bool(settings["coldstart"]["cache"] == "warm")

    def timed_parts(self, settings: Tree) -> dict[str, str]:
        return {part: f"`coldstart`: {meaning}" for part, meaning in PARTS.items()}

    def script(self, config: Config, target: Target) -> Script:
        buffers: dict[str, Buffer] = {}
        call = bind(config.kernel, {}, config.memory, buffers)
        timed = [Launch(call, name=config.kernel.name), Mark(SUBMITTED), Finish()]
        return Script(buffers, [Lane(timed)], once=launch_once(call))


PROTOCOL = Coldstart
