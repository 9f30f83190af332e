"""A kernel as YAML describes it, to one with numbers for formulas and hashes for files."""

import math
import operator
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import BadKey
from runner.kernel_source.options import read_build
from runner.kernel_source.source import read as read_source
from runner.kernel_source.words import names_in, without_comments
from runner.settings import formulas
from runner.settings.arguments.base import Scope
from runner.settings.arguments.resolving import by_name, resolve_arguments
from runner.settings.inputs import sources
from runner.settings.inputs.files import BINARYS_SUFFIX, InputFiles, Locate, Located
from runner.settings.keys import trees
from runner.settings.keys.reading import read
from runner.settings.keys.trees import Tree
from runner.settings.schema import Kernel

MAX_DIMENSIONS, MAX_SIZE = 3, 2**32
SIZES = ("global_size", "local_size", "global_offset")
COMPILED = {".spv": "SPIR-V", ".ptx": "PTX", BINARYS_SUFFIX: "a binary"}
COMPILED_ENTRIES = {".spv": r"(\w+)\x00", ".ptx": r"\.entry\s+([\w$]+)"}
Sizes = tuple[int, ...]


def resolve_kernel(
    tree: Any,
    key: str,
    locate: Locate,
    inputs: InputFiles,
    named_files: Sequence[str],
    used_elsewhere: Collection[str] = (),
) -> tuple[Tree, set[str]]:
    """The resolved tree, and those of `items` and `loops` that nothing has a use for.

    `named_files` are what the YAML files have for `file`, the one that counts most first.
    """
    derived = ("args", *SIZES)
    if not isinstance(tree, dict):
        raise BadKey(key, f"{tree!r} stands where a kernel's keys belong.")
    head = read(Kernel, {name: tree[name] for name in tree if name not in derived}, key + ".")
    if not head.file:
        raise BadKey(f"{key}.file", "is missing. Name a .cl, .cpp, .spv, .cu or .ptx file.")
    file = locate(f"{key}.file", head.file)
    folders = header_folders(head, key, locate)
    header = header_of(head, key, locate)
    source = inputs.add_source(file, folders, head.defines, f"{key}.file", header)
    _check_build_settings(head, source, key)
    head = replace(head, source=source)
    entry = head.entry or _default_entry(head, named_files, inputs.contents[source])

    def is_in_source(name: str) -> bool:
        return name in names_in(inputs.contents[source].decode(errors="replace"))

    written = {name: tree.get(name) for name in SIZES}
    if written["global_size"] is None and head.items is None:
        raise BadKey(f"{key}.global_size", "is missing. Set it, or set items.")
    written["global_size"] = "items" if written["global_size"] is None else written["global_size"]
    sizes = {name: read_sizes(name, written[name], head.numbers, key) for name in SIZES}
    work_items = math.prod(sizes["global_size"])  # those that rounding adds have no element
    scope = Scope(locate, inputs, head.defines, head.numbers, work_items, (), is_in_source)
    sizes["global_size"] = with_sizes(head, sizes, key).global_size
    _refuse_yamls_null(tree.get("args"), f"{key}.args")
    arguments = resolve_arguments(tree.get("args"), f"{key}.args", scope)
    mentioned = re.findall(r"\w+", str([written, _values(tree.get("args"))]))
    unused = (head.numbers.keys() & {"items", "loops"}) - {*mentioned, *used_elsewhere}
    resolved = {name: value for name, value in tree.items() if name not in unused}
    resolved |= {"file": file.path.name, "source": source, "entry": entry, "args": arguments}
    resolved["header"] = header and header.path.name
    return resolved | {name: list(size) for name, size in sizes.items()}, unused


def header_of(kernel: Kernel, key: str, locate: Locate) -> Located | None:
    if not kernel.header:
        return None
    header = locate(key := f"{key}.header", kernel.header)
    if language := COMPILED.get(Path(kernel.file).suffix.lower()):
        raise BadKey(key, f"cannot change {language}. Remove it, or name the source.")
    if not os.path.isfile(header.path):  # noqa: PTH113  (never raises)
        start = "the YAML file that names it" if header.named_in else "the working folder"
        raise BadKey(key, f"there is no file {header.path}. Give its path from {start}.")
    return header


def header_folders(kernel: Kernel, key: str, locate: Locate) -> list[Path]:
    """Each -I folder from the file that names it, and then from where a driver would look."""
    names = sources.include_folders(kernel.options)
    located = [locate(f"{key}.options", name).path for name in names]
    return [*located, *(Path.cwd() / name for name in names), Path.cwd()]


def _default_entry(kernel: Kernel, other_files: Sequence[str], content: bytes) -> str:
    """The name of the first file that the source has a kernel for."""
    stems = list(dict.fromkeys(Path(file).stem for file in (kernel.file, *other_files)))
    entries = _entries(kernel, content) if stems[1:] else []
    return next((stem for stem in stems if stem in entries), stems[0])


def _entries(kernel: Kernel, content: bytes) -> list[str]:
    language, text = Path(kernel.source).suffix, content.decode(errors="replace")
    if language in COMPILED:
        return re.findall(COMPILED_ENTRIES.get(language, r"\w+"), text)
    return read_source(kernel.build.applied_to(text), language).kernels


def _values(arguments: Any) -> list[Any]:
    return [value for _, value in trees.leaves(by_name(arguments, ""))]


def _refuse_yamls_null(arguments: Any, key: str) -> None:
    for name, given in by_name(arguments, key).items():
        if given in (None, {"kind": None}):
            problem = "is empty. Give it keys. For a null pointer, write {kind: null_buffer}."
            raise BadKey(f"{key}.{name}", problem)


def _check_build_settings(kernel: Kernel, source: str, key: str) -> None:
    if (language := COMPILED.get(Path(source).suffix)) and kernel.defines:
        raise BadKey(
            f"{key}.defines", f"cannot change {language}. Remove them, or name the source."
        )
    if source.endswith(".ptx") and kernel.options:
        raise BadKey(f"{key}.options", "cannot change PTX. Remove them, or name the source.")
    try:
        read_build(kernel.options, {})
    except ValueError as error:
        raise BadKey(f"{key}.options", f"{error}. Check its quotes.") from None
    check_defines(kernel, key)


def check_defines(kernel: Kernel, key: str) -> None:
    for name, value in kernel.defines.items():
        if "(" in name:
            remedy = f"Put it among the options, as -D'{name}={value}'."
            raise BadKey(f"{key}.defines.{name}", f"is a macro with parameters. {remedy}")
        if not name.isidentifier():
            raise BadKey(f"{key}.defines.{name}", "is no name in C. Rename it.")
        line = value.rstrip()
        if "\n" in line or line.endswith("\\") or not without_comments(f"{line}\n;").endswith(";"):
            problem = "would not end with its line. Give it one line, and close its comments."
            raise BadKey(f"{key}.defines.{name}", problem)


def read_sizes(name: str, value: Any, numbers: Mapping[str, float], kernel_key: str) -> Sizes:
    """One of SIZES, from numbers and formulas."""
    key, least = f"{kernel_key}.{name}", 0 if name == "global_offset" else 1
    given = [] if value is None else value if isinstance(value, list | tuple) else [value]
    sizes = [formulas.number_or_formula(size, numbers, key) for size in given]
    valid = (isinstance(n, int | float) and least <= n <= MAX_SIZE and n % 1 == 0 for n in sizes)
    if len(sizes) > MAX_DIMENSIONS or not all(valid):
        raise BadKey(key, f"is {sizes}. Give 1 to 3 whole numbers from {least} to 2**32.")
    return tuple(map(int, sizes))


def with_sizes(kernel: Kernel, sizes: Mapping[str, Sizes], key: str) -> Kernel:
    """With these in the place of its own, and rounded up if it asks for that."""
    whole, group, offset = (sizes.get(name, getattr(kernel, name)) for name in SIZES)
    if not whole:
        raise BadKey(f"{key}.global_size", "is empty. Give 1 to 3 sizes.")
    if kernel.round_up and len(group) == len(whole):
        whole = tuple(size + -size % unit for size, unit in zip(whole, group, strict=True))
    if group and (len(group) != len(whole) or any(map(operator.mod, whole, group))):
        problem = f"{list(group)} does not divide the global size {list(whole)}"
        remedy = "Change one of them, set round_up, or leave such cells out with sweep.where"
        raise BadKey(f"{key}.local_size", f"{problem}. {remedy}.")
    if offset and len(offset) != len(whole):
        problem = f"has {len(offset)} numbers, and the global size {len(whole)}. Give as many."
        raise BadKey(f"{key}.global_offset", problem)
    return replace(kernel, global_size=whole, local_size=group, global_offset=offset)
