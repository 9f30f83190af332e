"""Makes two files in conf/, a row's attributes, tables in docs/ and the SPIR-V.

Run it with `make generated`. A test fails when one of them is out of date.
"""

import dataclasses
import json
import re
from pathlib import Path

import yaml

from runner.planning.cells.schema import FIELDS, GROUPS, SECTIONS, CellConfig
from runner.planning.plan import make_plan
from runner.programs import spirv
from runner.programs.options import atomics_options, source_options
from runner.programs.sources import with_macros
from runner.protocols import PROTOCOLS
from runner.protocols.graph import Node
from runner.protocols.sequence_language.instructions import OPTIONS, VERBS, Instruction
from runner.runs.store import columns
from runner.runs.store.settings import TYPES, built_in_keys
from runner.script.helpers import Role
from runner.settings.arguments.base import Argument
from runner.settings.arguments.data_types import Member
from runner.settings.keys import trees
from runner.settings.keys.fields import fields_of
from runner.settings.schema import Kernel
from tools import figures

ROOT = Path(__file__).parent.parent
SPIRV = ROOT / "kernels" / "spirv"
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", object: "number"}
INTERPOLATION = {"type": "string", "pattern": r"\$\{"}
AXES = {"type": "object", "description": "Keys, each with a value, a list, or text such as 1,8,64"}


def _element(field):
    if field.kind is Instruction:
        return {"$ref": "#/definitions/step"}
    if field.kind is Member:
        return {"$ref": "#/definitions/member"}
    if field.is_section:
        return _section(field.kind)
    if field.kind is str and not field.rules.get("choices"):
        return {"type": ["string", "number", "boolean", *["array"] * ("formula" in field.rules)]}
    rules = {"enum": "choices", "minimum": "low", "maximum": "high"}
    exact = {"type": JSON_TYPES[field.kind]}
    exact |= {name: field.rules[rule] for name, rule in rules.items() if rule in field.rules}
    return {"anyOf": [exact, {"type": "string"} if field.rules.get("formula") else INTERPOLATION]}


def _property(field):
    element = _element(field)
    if field.rules.get("may_be_list"):
        element = {"anyOf": [{"type": "array", "items": element}, element]}
    if field.container is dict or field.rules.get("by_name"):
        element = {"type": "object", "additionalProperties": element}
    elif field.container:
        element = {"anyOf": [{"type": "array", "items": element}, element]}
    return {"description": field.rules["doc"], "anyOf": [element, {"type": "null"}]}


def _section(section):
    public = {n: f for n, f in fields_of(section).items() if not f.rules.get("internal")}
    properties = {name: _property(field) for name, field in public.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _file(section):
    found = _section(section)
    found["properties"]["defaults"] = {"type": "array", "description": "Hydra's defaults list"}
    return found


def json_schema():
    root = _file(CellConfig)
    keys = root["properties"]
    for group in GROUPS:
        choices = fields_of(fields_of(CellConfig)[group].kind)["name"].rules.get("choices", ())
        keys[group]["anyOf"].append({"type": "string", "examples": choices})
    keys |= {key: _property(field) for key, field in FIELDS.items() if "." in key}
    axes = AXES | {
        "properties": {key: {"description": f["description"]} for key, f in keys.items()}
    }
    sweep = {
        "cases": {"type": "array", "items": {"$ref": "#/definitions/axes"}},
        "exclude": {"type": "array", "items": {"$ref": "#/definitions/axes"}},
        "zip": {"type": "array", "description": "Axes that move in step"},
        "also_on": {"type": ["string", "array"], "description": "Backends to add where present"},
        "where": {"type": ["string", "array"], "description": "A formula that each cell meets"},
    }
    keys["sweep"] = {"type": "object", "properties": sweep, "additionalProperties": False}
    keys["hydra"] = {
        "properties": {"sweeper": {"properties": {"params": {"$ref": "#/definitions/axes"}}}}
    }
    step = _section(Instruction)
    step["properties"]["bind"] = step["properties"]["args"] = {"type": "object"}
    step["properties"] |= {
        verb: {"description": f"Options: {', '.join(OPTIONS[verb] or ['none'])}"} for verb in VERBS
    }
    files = {"kernel": Kernel} | {s.key: s.kind for s in SECTIONS if s.is_group}
    definitions = {name: _file(section) for name, section in files.items()}
    definitions |= {"experiment": root | {"patternProperties": {r"^(env|kernel|kernels)\.": {}}}}
    definitions |= {"axes": axes, "step": {"anyOf": [{"enum": VERBS}, step]}}
    definitions["member"] = _section(Member)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A launchlab experiment, kernel, graph or sequence",
        "anyOf": [{"$ref": f"#/definitions/{name}"} for name in ("experiment", *files)],
        "definitions": definitions,
    }


def all_keys():
    tree = {}
    for key, field in FIELDS.items():
        is_unset = field.default in ((), "") or "by default for" in field.rules["doc"]
        tree = trees.put(tree, key, None if is_unset else field.default)
    heading = (
        "# Made by `make generated`. Every key with its default, since stock Hydra overrides only\n"
        "# keys that exist. Null for `memory` or `access` means that other keys decide.\n"
    )
    return heading + yaml.safe_dump(tree, sort_keys=False)


def summary_columns():
    kinds = {arrow: python.__name__ for python, arrow in TYPES.items()}
    kinds[columns.MOMENT] = "datetime"
    fields = (*columns.SUMMARY, *built_in_keys().values())
    # The analysis keeps the whole settings apart, since they are large.
    lines = [f"    {f.name}: {kinds[f.type]} | None\n" for f in fields if f.name != "settings"]
    return (
        '"""Made by `make generated`, from the store\'s columns and the config\'s keys."""\n\n'
        "from datetime import datetime\n\n\n"
        "class SummaryColumns:\n"
        '    """The type of each column that any summary may have."""\n\n'
    ) + "".join(lines)


def _markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _key_table(fields):
    def values(field):
        rules = field.rules
        if rules.get("by_name") or (field.is_section and field.container is not tuple):
            return "mapping"
        if rules.get("formula") and field.kind is str and not field.container:
            return "number or formula"
        if "choices" in rules:
            return ", ".join(f"`{choice}`" for choice in rules["choices"])
        if "high" in rules and not field.container:
            return f"{rules['low']:,} to {rules['high']:,}"
        return (
            {dict: "mapping", tuple: "list"}.get(field.container)
            or {str: "text"}.get(field.kind)
            or JSON_TYPES[field.kind]
        )

    def default(field):
        if (
            field.default in (None, (), {}, "", "custom", "struct", dataclasses.MISSING)
            or "; by default" in field.rules["doc"]
        ):
            return ""
        return f"`{json.dumps(field.default).strip(chr(34)).removesuffix('.0')}`"

    public = ((key, field) for key, field in fields if not field.rules.get("internal"))
    rows = [
        [f"`{key.removesuffix('.name')}`", default(f), values(f), f.rules["doc"]]
        for key, f in public
    ]
    return _markdown(["key", "default", "values", "meaning"], rows)


def _column_table(fields, known=()):
    own = [field for field in fields if field not in known]
    return _markdown(
        ["column", "type", "meaning"],
        [[f"`{f.name}`", str(f.type), f.metadata[b"description"].decode()] for f in own],
    )


def blocks():
    keys = list(FIELDS.items())
    sections = ("kernel.", "launcher.", "graph.", "sequence.")
    return {
        "keys": _key_table(
            (k, f) for k, f in keys if k.endswith(".name") or not k.startswith(sections)
        ),
        **{
            s[:-1]: _key_table((k, f) for k, f in keys if k.startswith(s) and k != f"{s}name")
            for s in sections
        },
        **{name: _markdown(grid[0], grid[1:]) for name, grid in figures.tables().items()},
        "argument": _key_table(fields_of(Argument).items()),
        "member": _key_table(fields_of(Member).items()),
        "node": _key_table(fields_of(Node).items()),
        "step": _key_table(fields_of(Instruction).items()),
        "shared columns": _column_table(columns.KEYS),
        "settings columns": ", ".join(f"`{field.name}`" for field in built_in_keys().values()),
        "summary": _column_table(columns.SUMMARY, columns.KEYS),
        "samples": _column_table(columns.SAMPLES, columns.KEYS),
        "events": _column_table(columns.EVENTS, columns.SAMPLES),
        "rounds": _column_table(columns.ROUNDS, (*columns.SUMMARY, *columns.SAMPLES)),
        "provenance": _column_table(columns.PROVENANCE, columns.KEYS),
        "phases": _markdown(
            ["part", "meaning"],
            [[f"`{n}`", text] for n, text in PROTOCOLS["coldstart"].timed_parts({}).items()],
        ),
    }


def text_files():
    made = blocks()
    files = {ROOT / "conf" / "schema.json": json.dumps(json_schema(), separators=(",", ":")) + "\n"}
    files[ROOT / "conf" / "all_keys.yaml"] = all_keys()
    files[ROOT / "runner" / "analysis" / "summary_columns.py"] = summary_columns()
    for page in sorted(ROOT.glob("docs/*.md")):
        files[page] = re.sub(
            r"(?s)<!-- generated: ([\w ]+) -->.*?<!-- end -->",
            lambda found: f"<!-- generated: {found[1]} -->\n{made[found[1]]}\n<!-- end -->",
            page.read_text(encoding="utf-8"),
        )
    return files


def built_in_programs():
    """The source and options of each, by the name of its SPIR-V file."""
    sweeps = ["kernel=glob(*)"], ["kernel=glob(ray_angles*)", "kernel.defines.REAL=double"]
    programs = [((ROOT / "kernels" / f"{role}.cl").read_bytes(), "") for role in Role]
    programs.append(((ROOT / "kernels" / "resident.cl").read_bytes(), atomics_options()))
    for plan in (make_plan(overrides, None, multirun=True) for overrides in sweeps):
        for kernel in (task.config.kernel for task in plan.tasks):
            source = with_macros(kernel, plan.inputs[kernel.source])
            programs.append((source, source_options(kernel, source)))
    return {spirv.shipped_name(*program): program for program in programs}


def main():
    for path, text in text_files().items():
        path.write_text(text, encoding="utf-8")
    programs = built_in_programs()
    SPIRV.mkdir(exist_ok=True)
    for path in SPIRV.iterdir():
        if path.name not in programs:
            path.unlink()
    for name, program in programs.items():
        if not (SPIRV / name).exists():
            (SPIRV / name).write_bytes(spirv.compile_source(*program, name))


if __name__ == "__main__":
    main()
