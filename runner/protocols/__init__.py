"""Each protocol turns a cell into a script. None calls a driver or reads a clock."""

from collections.abc import Callable

from runner.config.schema import Config
from runner.protocols import graph, launch, pingpong, sequence, transfer
from runner.script.steps import Script

SCRIPTS: dict[str, Callable[[Config, bool], Script]] = {
    "launch": launch.script,
    "pingpong": pingpong.script,
    "transfer": transfer.script,
    "graph": graph.script,
    "sequence": sequence.script,
}
