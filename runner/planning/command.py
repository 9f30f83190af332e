"""The overrides of a command line, checked against each other."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.errors import BadKey, suggest
from runner.kernel_source.options import CHARACTER
from runner.planning.cells.schema import EFFORT_KEYS, RUN_KEYS
from runner.planning.folders import Folders
from runner.planning.overrides import Axis, parse_override
from runner.planning.sweep import PARAMS, unused_hydra_key
from runner.settings.keys import trees

MULTIRUN, SINGLE_RUN = "hydra.mode=MULTIRUN", "hydra.mode=RUN"


@dataclass(frozen=True)
class Command:
    """What the command line asks for."""

    experiments: list[str | None]  # None stands for a sweep without one
    axes: list[Axis]
    is_multirun: bool


def read_command(overrides: Sequence[str], multirun: bool, folders: Folders) -> Command:
    try:
        axes = _read_axes(overrides, folders)
        experiments = axes.pop("experiment").values if "experiment" in axes else [None]
        for name in filter(None, experiments):
            folders.check_option("experiment", name)
    except BadKey as error:
        raise error.found_in(None) from None
    is_multirun = multirun or any(text.lstrip("+") == MULTIRUN for text in overrides)
    return Command(list(dict.fromkeys(experiments)), list(axes.values()), is_multirun)


def _read_axes(overrides: Sequence[str], folders: Folders) -> dict[str, Axis]:
    axes: dict[str, Axis] = {}
    given: set[str] = set()
    for text in overrides:
        if text.lstrip("+") in (MULTIRUN, SINGLE_RUN):
            continue
        axis = parse_override(text.replace(PARAMS + ".", "", 1), folders)
        if axis.key.startswith(("hydra.", "hydra/")):
            raise unused_hydra_key(axis.key)
        if repeated := axis.keys & given:
            key = min(repeated)
            raise BadKey(key, f"is given twice. {_remedy_for_repeat(key, overrides)}")
        if trees.within(axis.key, "sweep") and len(axis.values) > 1:
            raise BadKey(axis.key, "takes a list. Put it in brackets, as in [batch,idle_us].")
        if folders.is_group(axis.key) and None in axis.values:
            raise BadKey(axis.key, f"cannot be unset. {suggest('', folders.options(axis.key))}")
        given |= axis.keys
        axes[axis.key] = axis
    return axes


def _remedy_for_repeat(key: str, overrides: Sequence[str]) -> str:
    repeats = [(name, value) for name, value in _pairs(overrides) if name.lstrip("+") == key]
    if len(repeats) < 2 or key.partition(".")[0] in (*EFFORT_KEYS, *RUN_KEYS, "sweep"):
        return "Keep one."
    names, values = zip(*repeats, strict=True)
    swept = f"{names[0]}={','.join(values)}"
    return f"Keep one, or sweep it with -m {shlex.quote(swept)}"


def quoted_character_notes(overrides: Sequence[str]) -> Iterator[str]:
    """In Hydra's grammar the quotes only enclose a value, though in C they make a character."""
    for key, value in _pairs(overrides):
        if ".defines." in key and CHARACTER.fullmatch(value):
            word = f'"{key}=\\"{value}\\""'
            remedy = f"For the character, type {word}"
            yield f"{key.lstrip('+')}: {value} is read as {value[1:-1]}. {remedy}"


def _pairs(overrides: Sequence[str]) -> Iterator[tuple[str, str]]:
    for text in overrides:
        key, _, value = text.partition("=")
        yield key, value
