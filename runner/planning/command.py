"""The overrides of a command line, checked against each other."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from runner.errors import BadKey, UsageError, suggest
from runner.kernel_source.options import CHARACTER
from runner.planning import grammar
from runner.planning.cells.schema import EFFORT_KEYS, FIELDS, RUN_KEYS
from runner.planning.defaults_lists import Layer
from runner.planning.folders import Folders
from runner.planning.hydra_keys import ENV_SET, MODE, MULTIRUN, PARAMS, Given, HydraKeys, keys_in
from runner.planning.overrides import Axis, first_choices, parse_override
from runner.planning.values import read_values
from runner.settings.keys import trees


@dataclass(frozen=True)
class Command:
    """What the command line asks for."""

    experiments: list[str | None]  # None stands for a sweep without one
    axes: list[Axis] = field(default_factory=list)
    is_multirun: bool = False
    words: list[str] = field(default_factory=list)  # the overrides, less those of Hydra's keys
    hydra: dict[str, Given] = field(default_factory=dict)

    def hydra_keys(self, layers: list[Layer]) -> HydraKeys:
        given: dict[str, Given] = {}
        for layer in layers:
            given |= {key: Given(option, layer.file) for key, option in layer.hydra_choices.items()}
            given |= keys_in(layer.tree, layer.file)
        return HydraKeys(given | self.hydra)

    def first_layers(self, folders: Folders) -> list[Layer]:
        with contextlib.suppress(UsageError):  # reading the sweep reports it, with its place
            return folders.layers(first_choices(self.experiments[0], self.axes, folders))
        return []


def read_command(overrides: Sequence[str], multirun: bool, folders: Folders) -> Command:
    words = [text for text in overrides if not _sets_hydras_key(text)]
    hydra: dict[str, Given] = {}
    try:
        for text in filter(_sets_hydras_key, overrides):
            hydra |= _read_hydras_key(text, folders)
        axes = _read_axes(words, folders)
        experiments = axes.pop("experiment").values if "experiment" in axes else []
        for name in filter(None, experiments):
            folders.check_option("experiment", name)
    except BadKey as error:
        raise error.found_in(None) from None
    is_multirun = multirun or any(text.lstrip("+") == f"{MODE}={MULTIRUN}" for text in overrides)
    distinct = list(dict.fromkeys(experiments)) or [_default_experiment(folders)]
    return Command(distinct, list(axes.values()), is_multirun, words, hydra)


def _default_experiment(folders: Folders) -> str | None:
    primary = folders.primary
    if primary is None or primary.experiment is None:
        return None
    try:
        folders.check_option("experiment", primary.experiment)
    except BadKey as error:
        raise error.found_in(primary.files[primary.name]) from None
    return str(primary.experiment)


def _sets_hydras_key(text: str) -> bool:
    """And is no other way to write an axis."""
    word = text.lstrip("+~")
    is_axis = word.startswith((f"{PARAMS}.", f"{ENV_SET}.", f"{ENV_SET}="))
    return word.startswith(("hydra.", "hydra/", "hydra={")) and not is_axis


def _read_hydras_key(text: str, folders: Folders) -> dict[str, Given]:
    key, equals, written = text.lstrip("+~").partition("=")
    trees.check_depth(key)
    if text.startswith("~"):
        return {key: Given(None)}
    if not equals:
        raise BadKey(key, "has no value. Write KEY=VALUE, with no space around the =.")
    if written.startswith(("[", "{")):
        values = grammar.parse_values(key, written, ())
    else:
        values = read_values(key, written, FIELDS["output"], folders)  # as text
    if len(values) != 1:
        raise BadKey(key, "cannot be swept. Give one value, and quote text with a comma.")
    given = {name: Given(value) for name, value in trees.leaves({key: values[0]})}
    if any(trees.within(name, PARAMS) or trees.within(name, ENV_SET) for name in given):
        raise BadKey(key, "cannot be set whole. Give each of its keys as a word of its own.")
    return given


def _read_axes(overrides: Sequence[str], folders: Folders) -> dict[str, Axis]:
    axes: dict[str, Axis] = {}
    given: set[str] = set()
    for text in overrides:
        axis = parse_override(text.replace(PARAMS + ".", "", 1), folders)
        if repeated := axis.keys & given:
            key = min(repeated)
            raise BadKey(key, f"is given twice. {_remedy_for_repeat(key, overrides)}")
        if axis.key.startswith("sweep.") and len(axis.values) > 1:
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
