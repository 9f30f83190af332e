"""Reads a YAML file into a tree whose scalars are still text."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from runner.errors import UsageError
from runner.planning.cells.schema import GROUPS
from runner.settings.keys.trees import MAX_DEPTH, Tree, leaves

MAX_FILE_BYTES = 256 * 1024
MAX_NODES = 200_000


def read_yaml(path: Path) -> tuple[Tree, str]:
    """The file's tree and its text."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path}: is larger than 256 KiB. Use range(), repeat or a data file.")
        text = path.read_text(encoding="utf-8-sig")
        root = yaml.compose(text, yaml.SafeLoader)
        tree = {} if root is None else _convert(root, path, itertools.count())
    except UnicodeDecodeError:
        raise UsageError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the file's permissions.") from None
    except RecursionError:
        raise UsageError(f"{path}: is nested too deeply. Remove aliases that loop.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path}{_explain(error, text)}") from None
    if not isinstance(tree, dict | None):
        raise UsageError(f"{path}: holds no `key: value` pairs. Put a space after each colon.")
    return tree or {}, text


def _explain(error: yaml.YAMLError, text: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return ": holds control characters. Save it as plain UTF-8 text."
    number = error.problem_mark.line
    line = "".join(text.split("\n")[max(number - 1, 0) : number + 1])
    remedy = "Check the indentation, brackets and quotes there and just above."
    if "\t" in line:
        remedy = "Replace its tabs with spaces."
    elif "\u00a0" in line:
        remedy = "Replace its no-break spaces with plain ones."
    elif "${" in line:
        remedy = "Inside {...} or [...], put quotes around ${...}."
    problem = ", ".join(filter(None, [error.context, error.problem]))
    return f", line {error.problem_mark.line + 1}: broken YAML ({problem}). {remedy}"


def _convert(node: yaml.Node, path: Path, seen: Iterator[int], depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        problem = f"is nested too deeply, past the limit of {MAX_DEPTH} levels or parts of a key"
        raise UsageError(f"{path}: {problem}. Remove aliases that loop, and check the keys' dots.")
    if next(seen) > MAX_NODES:
        raise UsageError(f"{path}: expands to over {MAX_NODES:,} values. Use fewer aliases.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, path, seen, depth + 1) for item in node.value]
    mapping: Tree = {}
    taken: set[str] = set()
    for name, value in node.value:
        where = f"{path}, line {name.start_mark.line + 1}"
        if not isinstance(name.value, str):
            raise UsageError(f"{where}: a key must be a plain name. Quote text with braces in it.")
        converted = _convert(value, path, seen, depth + 1 + name.value.count("."))
        keys = _keys_set(name.value, converted)
        if keys & taken or name.value in mapping:
            repeated = min(keys & taken, default=name.value)
            raise UsageError(f"{where}: {repeated} is set twice. Keep one.")
        mapping[name.value] = converted
        taken |= keys
    inherited = mapping.pop("<<", [])
    for parent in inherited if isinstance(inherited, list) else [inherited]:
        if not isinstance(parent, dict):
            raise UsageError(f"{path}: << takes `key: value` pairs. Point it at a mapping.")
        mapping = parent | mapping
    return mapping


def _keys_set(name: str, value: Any) -> set[str]:
    """In one spelling, since `a.b`, `a: {b: ...}` and `+a.b` are the same key."""
    keys = (key.lstrip("+") for key, _ in leaves({name: value}))
    return {
        key.removesuffix(".name") if key.removesuffix(".name") in GROUPS else key for key in keys
    }
