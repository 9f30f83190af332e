"""A sequence's steps, as a cell's settings have them."""

from collections.abc import Iterator

from runner.settings.keys import trees
from runner.settings.keys.trees import Tree


def steps_of(settings: Tree) -> dict[str, Tree]:
    """By their positions, such as `2.1`. Other protocols have none."""
    return dict(_positioned(trees.get(settings, "sequence.steps") or [], ""))


def _positioned(steps: list[Tree], parent: str) -> Iterator[tuple[str, Tree]]:
    for number, step in enumerate(steps, 1):
        yield f"{parent}{number}", step
        yield from _positioned(step.get("steps", []), f"{parent}{number}.")
