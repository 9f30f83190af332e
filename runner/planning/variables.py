"""Tells the user's own top-level keys from launchlab's.

Any name that a config refers to with ${...} may be its own variable. So that such a config keeps
its meaning, each key that came after the first release gives way to a variable of its name.
"""

from collections.abc import Iterable, Iterator

from runner.errors import BadKey
from runner.planning.cells.schema import OUTSIDE_SETTINGS, YIELDING, CellConfig
from runner.planning.defaults_lists import Layer
from runner.planning.folders import Folders
from runner.planning.overrides import Assignment, Axis
from runner.settings.keys import trees
from runner.settings.keys.reading import read


def meant_as_keys(layers: list[Layer], values: Assignment, folders: Folders) -> frozenset[str]:
    """The yielding keys of a cell that the user has not declared as variables.

    As in Hydra, a variable is declared in one of the user's files, or with a + on the command line.
    """
    users_layers = (layer for layer in layers if not folders.is_built_in(layer.file))
    declared = {name for layer in users_layers for name in layer.tree}
    for axis, _ in values:
        is_declared = not folders.is_built_in(axis.file) if axis.file else axis.adds
        if axis.section in YIELDING and (is_declared or not _suits_the_key(axis)):
            declared.add(axis.section)
    return frozenset(YIELDING - declared - set(OUTSIDE_SETTINGS))


def _suits_the_key(axis: Axis) -> bool:
    try:
        for value in (axis.values[0], axis.values[-1]):  # a range mostly fails at its ends
            read(CellConfig, trees.nest(axis.key, value))
    except BadKey:
        return False
    return True


def ambiguity_notes(referenced: Iterable[str], keys: frozenset[str]) -> Iterator[str]:
    """For the names that are set, and that a config refers to."""
    for name in YIELDING.intersection(referenced):
        if name in keys:
            yield (
                f"${{{name}}} is taken for the key {name}, which has its usual effect. For a "
                f"variable of your own, write +{name}="
            )
        else:
            yield (
                f"{name} is taken for a variable of your own, since ${{{name}}} refers to it, and "
                f"the key {name} keeps its default. To set the key, give the variable another name"
            )
