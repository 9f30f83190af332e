"""A kernel as YAML describes it, to one with numbers for formulas and hashes for files."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from runner.config import data_files, formulas, sources, trees
from runner.config.inputs import Inputs, Located
from runner.config.numerals import define_number, to_number
from runner.config.schema import DTYPES, MAX_BYTES, Argument, Kernel
from runner.config.typed import Tree, read
from runner.errors import BadKey, suggest

Locate = Callable[[str, str], Located]  # a key's path, from the folder of the file that set the key
BUFFER_KEYS = ("access", "init", "expect", "rtol", "atol", "period", "spot_checks")


def resolve_kernel(
    tree: Any, key: str, locate: Locate, inputs: Inputs, named_files: Sequence[str]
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

    names = numbers_of(head)
    sizes = {name: tree.get(name) for name in ("global_size", "local_size")}
    if sizes["global_size"] is None and head.items is None:
        raise BadKey(f"{key}.global_size", "is missing. Set it, or set items.")
    sizes["global_size"] = "items" if sizes["global_size"] is None else sizes["global_size"]
    global_size, local_size = (_sizes(sizes[name], names, f"{key}.{name}") for name in sizes)
    _check_sizes(global_size, local_size, key)
    arguments = resolve_arguments(
        tree.get("args"), f"{key}.args", head, math.prod(global_size), locate, inputs
    )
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
    return [value for _, value in trees.leaves(_by_name(arguments, ""))]


def _check_build_settings(kernel: Kernel, source: str, key: str) -> None:
    if source.endswith(".spv") and kernel.defines:
        raise BadKey(f"{key}.defines", "cannot change SPIR-V. Remove them, or name the source.")
    for name, value in kernel.defines.items():
        if not name.isidentifier() or re.search(r"\s", value):
            raise BadKey(f"{key}.defines.{name}", "must be a C name, and its value have no spaces.")


def numbers_of(kernel: Kernel) -> dict[str, float]:
    """The names that every formula of a kernel may use."""
    numbers = {name: define_number(value) for name, value in kernel.defines.items()}
    numbers |= {"items": kernel.items, "loops": kernel.loops}
    return {name: number for name, number in numbers.items() if number is not None}


def _number(value: Any, names: dict[str, float], key: str) -> Any:
    number = to_number(value)
    if number is None and isinstance(value, str):
        return formulas.evaluate_number(value, names, key)
    return value if number is None else number


def _sizes(value: Any, names: dict[str, float], key: str) -> list[int]:
    given = [] if value is None else value if isinstance(value, list) else [value]
    sizes = [_number(size, names, key) for size in given]
    valid = (
        isinstance(size, int | float) and 1 <= size <= 2**32 and size % 1 == 0 for size in sizes
    )
    if len(sizes) > 3 or not all(valid):
        raise BadKey(key, f"is {sizes}. Give 1 to 3 whole numbers from 1 to 2**32.")
    return [int(size) for size in sizes]


def _check_sizes(global_size: list[int], local_size: list[int], key: str) -> None:
    if not global_size:
        raise BadKey(f"{key}.global_size", "is empty. Give 1 to 3 sizes.")
    pairs = zip(global_size, local_size, strict=False)
    if local_size and (len(local_size) != len(global_size) or any(a % b for a, b in pairs)):
        problem = f"{local_size} does not divide the global size {global_size}. Change one of them."
        raise BadKey(f"{key}.local_size", problem)


def _by_name(arguments: Any, key: str) -> Tree:
    if isinstance(arguments, dict | None):
        return arguments or {}
    raise BadKey(key, "takes `name: {type: ...}` pairs, in the kernel's order, not a list.")


def resolve_arguments(
    arguments: Any, key: str, kernel: Kernel, work_items: int | None, locate: Locate, inputs: Inputs
) -> list[Tree]:
    named = _by_name(arguments, key)
    numbers = numbers_of(kernel)
    resolved = []
    for name, given in named.items():
        where = f"{key}.{name}"
        if not isinstance(given, dict):
            raise BadKey(where, f"is {given!r}. Give it keys, or set a scalar with {where}.value.")
        tree = {"name": name} | {k: value for k, value in given.items() if value is not None}
        tree["type"] = _type_of(tree, kernel, where)
        tree.setdefault("kind", "scalar" if "value" in tree else "buffer")
        for field in tree.keys() & {"value", "length", "rtol", "atol", "period"}:
            tree[field] = _number(tree[field], numbers, f"{where}.{field}")
        if tree["name"] != name:
            raise BadKey(f"{where}.name", "is the argument's own key. Remove it.")
        if work_items and tree["kind"] != "scalar":
            tree.setdefault("length", work_items)
        for field in ("init", "expect"):
            if field in tree and not _store_data(tree, field, where, locate, inputs):
                readable = (
                    n for n in named if n == name or trees.get(named[n], "access") != "write"
                )
                others = ["i", "random"]
                others += readable if field == "expect" else []
                formulas.check_formula(str(tree[field]), numbers, f"{where}.{field}", others)
        _check_argument(read(Argument, tree, where + "."), tree, where)
        resolved.append(tree)
    return resolved


def _type_of(tree: Tree, kernel: Kernel, where: str) -> str:
    given = str(tree.get("type", ""))
    name = kernel.defines.get(given, given)
    name = {dtype: c_name for c_name, dtype in DTYPES.items()}.get(name, name)
    if name not in DTYPES:
        problem = f"unknown type {name!r}" if name else "is missing"
        raise BadKey(f"{where}.type", f"{problem}. {suggest(name, DTYPES)}")
    return name


def _store_data(tree: Tree, field: str, where: str, locate: Locate, inputs: Inputs) -> bool:
    value, key, dtype = tree[field], f"{where}.{field}", DTYPES[tree["type"]]
    is_file = isinstance(value, str) and data_files.names_a_file(value)
    file = locate(key, value) if is_file else None
    if isinstance(value, list):
        data = inputs.add_data(data_files.read_list(value, dtype, key), dtype, key)
    elif file:
        data = inputs.add_data_file(file, dtype, key)
    else:
        return False
    tree[field], count = data.name, math.prod(data.shape)
    if (length := tree.setdefault("length", count)) != count:
        read(Argument, tree, where + ".")  # refuses a length that is no length
        problem = f"has {count} elements, but the length is {length}"
        if not file:
            raise BadKey(key, f"{problem}. Set length.")
        remedy = data_files.explain_length(file.path, data.shape, length)
        raise BadKey(key, f"{file.path} {problem}. {remedy}")
    return True


def _check_argument(argument: Argument, tree: Tree, where: str) -> None:
    dtype = np.dtype(DTYPES[argument.type])
    unfit = {"buffer": ("value",), "scalar": ("length", *BUFFER_KEYS)}
    for field in unfit.get(argument.kind, ("value", *BUFFER_KEYS)):
        if field in tree:
            raise BadKey(f"{where}.{field}", f"does not apply to a {argument.kind}. Remove it.")
    if argument.kind == "scalar":
        if argument.value is None:
            raise BadKey(f"{where}.value", "is missing. A scalar needs one.")
        if not _holds(dtype, argument.value):
            problem = f"{argument.value} is no {argument.type}. Change the value or the type."
            raise BadKey(f"{where}.value", problem)
    if argument.length * dtype.itemsize > MAX_BYTES:
        raise BadKey(f"{where}.length", "is past the limit of 16 GiB a buffer. Use fewer items.")
    if argument.expect and argument.access == "read":
        raise BadKey(f"{where}.expect", "is set on a buffer that is only read. Change its access.")


def _holds(dtype: np.dtype[Any], value: float) -> bool:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return bool(np.isfinite(dtype.type(float(value))))
    return value % 1 == 0 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
