"""Which cells of different runs are the same one to their user, although it was edited."""

import re
from collections.abc import Hashable, Mapping, Sequence

from runner.planning.cells.identity import canonical, id_of_text
from runner.planning.cells.schema import SECTIONS, by_name
from runner.planning.cells.work import problem_size
from runner.settings.inputs.files import STORED_NAME
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree

# What an edit between two runs may change. The first of these have a file, whose name stays.
NAMED_BY_A_FILE = ("kernel", *(section.key for section in SECTIONS if section.is_group))
EDITABLE = (*NAMED_BY_A_FILE, "kernels", "env")
# Of those keys, the ones that are swept rather than derived from what is, the likeliest first.
OFTEN_SWEPT = [re.compile(text) for text in (r"^env\.", r"\.file$", r"\.defines\.", r"\.options$")]


def outline(settings: Tree) -> Hashable:
    """All of a cell that an edit leaves as it is."""
    fixed = {key: value for key, value in settings.items() if key not in EDITABLE}
    names = [trees.get(settings, f"{key}.name") for key in NAMED_BY_A_FILE]
    return canonical([fixed, names, problem_size(settings)])


def series_ids(cells: Mapping[str, Tree]) -> dict[str, str]:
    """For all the cells of one run, by their ids. Among equal outlines, what is swept counts."""
    alike: dict[Hashable, list[str]] = {}
    for cell_id, settings in cells.items():
        alike.setdefault(outline(settings), []).append(cell_id)
    ids: dict[str, str] = {}
    for shared, group in alike.items():
        marks = _telling([cells[cell_id] for cell_id in group])
        ids |= {
            cell: id_of_text(f"{shared}{mark}") for cell, mark in zip(group, marks, strict=True)
        }
    return ids


def _telling(cells: Sequence[Tree]) -> list[str]:
    """For each, the values of as few keys as tell it from the others."""
    marks = [""] * len(cells)
    if len(cells) == 1:
        return marks
    leaves = [{k: canonical(v) for k, v in trees.leaves(by_name(settings))} for settings in cells]
    files = {key for cell in leaves for key, value in cell.items() if STORED_NAME.search(value)}

    def preference(key: str) -> tuple[object, ...]:
        kinds = [not pattern.search(key) for pattern in OFTEN_SWEPT]
        return key in files, kinds, not key.endswith(".local_size"), key

    for key in sorted({key for cell in leaves for key in cell}, key=preference):
        finer = [f"{mark} {key}={cell.get(key)}" for mark, cell in zip(marks, leaves, strict=True)]
        if len(set(finer)) > len(set(marks)):
            marks = finer
    return marks
