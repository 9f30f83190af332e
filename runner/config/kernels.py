"""A kernel as YAML describes it, to one with numbers for formulas and hashes for files."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from runner import formulas
from runner.arguments.base import Scope
from runner.arguments.resolving import by_name, resolve_arguments
from runner.config.schema import Kernel
from runner.errors import BadKey
from runner.inputs import sources
from runner.inputs.files import InputFiles, Locate
from runner.keys import trees
from runner.keys.reading import read
from runner.keys.trees import Tree

MAX_DIMENSIONS, MAX_SIZE = 3, 2**32


def resolve_kernel(
    tree: Any, key: str, locate: Locate, inputs: InputFiles, named_files: Sequence[str]
) -> tuple[Tree, set[str]]:
    """The resolved tree, and those of `items` and `loops` that it has no use for.

    `named_files` are what the YAML files have for `file`, the one that counts most first.
    """
    derived = ("args", "global_size", "local_size")
    if not isinstance(tree, dict):
        raise BadKey(key, f"{tree!r} stands where a kernel's keys belong.")
    head = read(Kernel, {name: tree[name] for name in tree if name not in derived}, key + ".")
    if not head.file:
        raise BadKey(f"{key}.file", "is missing. Name an OpenCL C or SPIR-V file.")
    file = locate(f"{key}.file", head.file)
    folders = _header_folders(head, key, locate)
    source = inputs.add_source(file, folders, head.defines, f"{key}.file")
    entry = head.entry or _default_entry([head.file, *named_files], inputs.contents[source])
    _check_build_settings(head, source, key)

    names = head.numbers
    sizes = {name: tree.get(name) for name in ("global_size", "local_size")}
    if sizes["global_size"] is None and head.items is None:
        raise BadKey(f"{key}.global_size", "is missing. Set it, or set items.")
    sizes["global_size"] = "items" if sizes["global_size"] is None else sizes["global_size"]
    global_size, local_size = (_sizes(sizes[name], names, f"{key}.{name}") for name in sizes)
    _check_sizes(global_size, local_size, key)
    scope = Scope(locate, inputs, head.defines, names, math.prod(global_size))
    arguments = resolve_arguments(tree.get("args"), f"{key}.args", scope)
    mentioned = re.findall(r"\w+", str([sizes, _values(tree.get("args"))]))
    unused = (names.keys() & {"items", "loops"}) - set(mentioned)
    resolved = {name: value for name, value in tree.items() if name not in unused}
    resolved |= {"file": file.path.name, "source": source, "entry": entry}
    resolved |= {"global_size": global_size, "local_size": local_size, "args": arguments}
    return resolved, unused


def _header_folders(kernel: Kernel, key: str, locate: Locate) -> list[Path]:
    """Each -I folder from the file that names it, and then from where a driver would look."""
    names = sources.include_folders(kernel.options)
    own = [locate(f"{key}.options", name).path for name in names]
    return [*own, *(Path.cwd() / name for name in names), Path.cwd()]


def _default_entry(files: list[str], source: bytes) -> str:
    """The name of the first file that the source has a kernel for."""
    stems = list(dict.fromkeys(Path(file).stem for file in files))
    if len(stems) > 1:
        code = source.decode(errors="replace")
        is_spirv = "\0" in code
        code = code if is_spirv else sources.without_comments(code)
        pattern = r"{}\x00" if is_spirv else r"kernel\b[^;{{}}]*?\b{}\s*\("
        for stem in stems:
            if re.search(pattern.format(re.escape(stem)), code):
                return stem
    return stems[0]


def _values(arguments: Any) -> list[Any]:
    return [value for _, value in trees.leaves(by_name(arguments, ""))]


def _check_build_settings(kernel: Kernel, source: str, key: str) -> None:
    if source.endswith(".spv") and kernel.defines:
        raise BadKey(f"{key}.defines", "cannot change SPIR-V. Remove them, or name the source.")
    for name, value in kernel.defines.items():
        if not name.isidentifier() or re.search(r"\s", value):
            raise BadKey(f"{key}.defines.{name}", "must be a C name, and its value have no spaces.")


def _sizes(value: Any, names: Mapping[str, float], key: str) -> list[int]:
    given = [] if value is None else value if isinstance(value, list) else [value]
    sizes = [formulas.number_or_formula(size, names, key) for size in given]
    valid = (isinstance(n, int | float) and 1 <= n <= MAX_SIZE and n % 1 == 0 for n in sizes)
    if len(sizes) > MAX_DIMENSIONS or not all(valid):
        raise BadKey(key, f"is {sizes}. Give 1 to 3 whole numbers from 1 to 2**32.")
    return [int(size) for size in sizes]


def _check_sizes(global_size: list[int], local_size: list[int], key: str) -> None:
    if not global_size:
        raise BadKey(f"{key}.global_size", "is empty. Give 1 to 3 sizes.")
    pairs = zip(global_size, local_size, strict=False)
    if local_size and (len(local_size) != len(global_size) or any(a % b for a, b in pairs)):
        problem = f"{local_size} does not divide the global size {global_size}. Change one of them."
        raise BadKey(f"{key}.local_size", problem)
