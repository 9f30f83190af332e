"""Nested dictionaries with dotted keys. Inputs are never changed, so subtrees can be shared."""

from collections.abc import Iterator
from typing import Any

from runner.errors import BadKey

Tree = dict[str, Any]  # settings as YAML or JSON holds them, before they are given types
MAX_DEPTH = 64


def check_depth(key: str) -> None:
    if key.count(".") >= MAX_DEPTH:
        problem = f"is past the limit of {MAX_DEPTH} parts in a key. Check its dots."
        raise BadKey(f"{key[:20]}...", problem)


def merge(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {name: merge(below.get(name), value) for name, value in above.items()}


def nest(key: str, value: Any) -> Any:
    for part in reversed(key.split(".") if key else []):
        value = {part: value}
    return value


def get(tree: Any, key: str, default: Any = None) -> Any:
    for part in key.split("."):
        if isinstance(tree, dict) and part in tree:
            tree = tree[part]
        elif isinstance(tree, list) and part.isdecimal() and int(part) < len(tree):
            tree = tree[int(part)]
        else:
            return default
    return tree


def put(tree: Any, key: str, value: Any, done: str = "") -> Any:
    part, _, rest = key.partition(".")
    changed: Any
    if isinstance(tree, list):
        if not (part.isdecimal() and int(part) < len(tree)):
            raise BadKey(done + key, f"is in a list. Use a position from 0 to {len(tree) - 1}.")
        changed = list(tree)
        place: Any = int(part)
    else:
        changed = dict(tree) if isinstance(tree, dict) else {}
        changed.setdefault(part, None)
        place = part
    old = changed[place]
    changed[place] = put(old, rest, value, f"{done}{part}.") if rest else merge(old, value)
    return changed


def without(tree: Tree, key: str) -> Tree:
    part, _, rest = key.partition(".")
    if not rest:
        return {name: value for name, value in tree.items() if name != part}
    return tree | {part: without(tree[part], rest)} if isinstance(tree.get(part), dict) else tree


def leaves(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def within(key: str, section: str) -> bool:
    return key == section or key.startswith(section + ".")
