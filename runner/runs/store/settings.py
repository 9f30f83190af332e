"""The columns that depend on the plan: settings, and the protocols' own timed parts."""

import math
from typing import Any, Literal

import pyarrow as pa

from runner.planning.cells.identity import canonical, with_added_defaults
from runner.planning.cells.schema import FIELDS, OUTSIDE_SETTINGS, by_name
from runner.planning.cells.tasks import Plan, Task
from runner.runs.store import columns
from runner.runs.store.columns import FLAG, INT, REAL, TEXT, column
from runner.settings.keys import trees
from runner.settings.keys.numerals import define_number, to_number
from runner.settings.keys.trees import Tree

TYPES = {str: TEXT, int: INT, float: REAL, bool: FLAG}
RESERVED = {f.name for table in (columns.SUMMARY, columns.SAMPLES) for f in table}
RESERVED -= {f.name for f in columns.OF_THE_RUN}  # these give way to a user's swept variable


def column_name(key: str) -> str:
    name = key.removesuffix(".name").replace(".", "_")
    return f"{name}_setting" if name in RESERVED else name


def built_in_keys() -> dict[str, pa.Field]:
    keys = {
        key: column(
            column_name(key), TEXT if f.container else TYPES[f.kind], f.rules["doc"], "setting"
        )
        for key, f in FIELDS.items()
        if key.partition(".")[0] not in OUTSIDE_SETTINGS
        and (not f.container or key.endswith(("_size", "_offset")))
    }
    keys["work_items"] = column("work_items", INT, "The global size's product", "setting")
    keys["experiment"] = column("experiment", TEXT, "The experiment that declared it", "setting")
    return keys


def _described(task: Task, swept: set[str]) -> Tree:
    settings = by_name(with_added_defaults(task.settings))
    tree: Tree = trees.merge(settings, {"device": task.device})
    tree |= {name: value for name, value in task.variables.items() if name in swept}
    if "kernel" in tree:
        tree["work_items"] = math.prod(tree["kernel"]["global_size"])
    return tree | {"experiment": task.experiment}


def _cell(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(size, int) for size in value):
        return "x".join(map(str, value))
    return canonical(value) if isinstance(value, list | dict) else value


def _swept(key: str, values: list[Any]) -> tuple[pa.Field, list[Any]]:
    present = {value for value in values if value is not None}
    numbers = {value: to_number(value) for value in present}
    if ".defines." in key:  # the compiler reads 010 as 8
        numbers = {text: number and define_number(text) for text, number in numbers.items()}
    fit = (number is not None and abs(number) < 2**63 for number in numbers.values())
    kind: type = str
    if present and all(isinstance(value, bool) for value in present):
        kind = bool
    elif present and all(fit) and not key.startswith("env."):
        kind = int if all(isinstance(number, int) for number in numbers.values()) else float
        values = [numbers.get(value) for value in values]
    field = column(column_name(key), TYPES[kind], f"The setting `{key}`", "setting")
    return field, [None if value is None else kind(value) for value in values]


def settings_table(plan: Plan) -> pa.Table:
    """A row for each task."""
    variables = {name for task in plan.tasks for name in task.variables}
    swept = variables.intersection(axis.partition(".")[0] for axis in plan.axes)
    described = [_described(task, swept) for task in plan.tasks]
    # A variable that has a key's name takes its column too.
    built_in = {key: field for key, field in built_in_keys().items() if key not in swept}
    names = {field.name for field in built_in.values()}
    open_ended = ("env", "kernel.defines")
    named = [
        f"{section}.{name}"
        for section in open_ended
        for t in described
        for name in trees.get(t, section, {})
    ]
    outside = set(OUTSIDE_SETTINGS) - variables
    further = [
        key
        for key in dict.fromkeys([*plan.axes, *named])
        if column_name(key) not in names
        and key.partition(".")[0] not in outside
        and key not in open_ended
    ]
    fields, arrays = [], []
    for key in [*built_in, *further]:
        values = [_cell(trees.get(tree, key)) for tree in described]
        field, values = (built_in[key], values) if key in built_in else _swept(key, values)
        fields.append(field)
        arrays.append(pa.array(values, field.type))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def timed_columns(plan: Plan, unit: Literal["us", "ns"]) -> list[pa.Field]:
    """The durations that only some protocols have."""
    parts: dict[str, str] = {}
    for task in plan.tasks:
        parts |= task.protocol.timed_parts(task.settings)
    kind = REAL if unit == "us" else INT
    return [column(f"{name}_{unit}", kind, meaning) for name, meaning in parts.items()]
