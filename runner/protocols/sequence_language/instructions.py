"""A sequence's steps as users write them. Here they are instructions, since a script has steps."""

import re
from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from typing import Any

from runner.errors import BadKey, suggest
from runner.settings.keys import trees
from runner.settings.keys.fields import key
from runner.settings.keys.reading import read
from runner.settings.keys.trees import Tree

KEY = "sequence.steps"
BEFORE = "before."  # starts the position of each step under that key
COMMAND, PART, RECTANGLE = (
    ("queue", "event", "after"),
    ("offset", "length"),
    ("rows", "pitch", "to_pitch"),
)
# Each verb, with the options that it takes.
OPTIONS: dict[str, tuple[str, ...]] = {
    "write": (*COMMAND, "blocking", *PART, *RECTANGLE, "data"),
    "read": (*COMMAND, "blocking", *PART, *RECTANGLE),
    "map": (*COMMAND, "blocking"),
    "unmap": COMMAND,
    "fill": (*COMMAND, "value", *PART, "depends_on"),
    "copy": (*COMMAND, "to", "to_offset", *PART, *RECTANGLE, "depends_on"),
    "prefetch": (*COMMAND, "to"),
    "host_task": COMMAND,
    **dict.fromkeys(("alloc", "free"), ("queue",)),
    "launch": (
        *COMMAND,
        "bind",
        "args",
        "global_size",
        "local_size",
        "global_offset",
        "depends_on",
    ),
    "barrier": COMMAND,
    "busy": ("depends_on",),
    **dict.fromkeys(("flush", "finish", "wait", "poll", "idle", "mark", "swap", "compute"), ()),
    "repeat": ("steps", "index", "until"),
}
VERBS = tuple(OPTIONS)
FORMULA_KEYS = (
    *("repeat", "idle", "args", "global_size", "local_size", "global_offset", "value", *PART),
    *("to_offset", "equals", "below", "init", "expect", "shape", "rtol", "atol"),
    *("compute", "host_task", "busy", "data", *RECTANGLE),
)


@dataclass(frozen=True)
class Until:
    """Ends a loop after the pass in which a number meets the condition."""

    buffer: str | None = key(None, "The buffer whose first element it is, as the host last read it")
    value: str | None = key(None, "Or else a scalar from `compute`, or a formula", formula=True)
    equals: str | None = key(None, "The value that ends the loop", formula=True)
    below: str | None = key(None, "Any value below this ends the loop", formula=True)


@dataclass(frozen=True)
class Assignment:
    """One of the scalars that a `compute` works out."""

    name: str = key(MISSING, "For later formulas")
    formula: str = key(MISSING, "Its value", formula=True)


@dataclass(frozen=True)
class Instruction:
    """One entry of `sequence.steps`: a verb, its value and its options."""

    do: str = key(MISSING, "The verb", choices=VERBS, internal=True)
    what: str | None = key(None, "The verb's value", internal=True)
    queue: str = key("main", "Any name; each name is a queue")
    blocking: bool | None = key(None, "By default `read` and `map` block, and `write` does not")
    event: str | None = key(None, "A name for this command, for `wait`, `poll` and `after`")
    after: tuple[str, ...] = key((), "Events that this command waits for")
    offset: str | None = key(None, "The first element to move or fill", formula=True)
    length: str | None = key(None, "How many elements; by default all the rest", formula=True)
    value: str | None = key(None, "For `fill`: a number, or a list for a vector", formula=True)
    to: str | None = key(None, "For `copy`: the target. For `prefetch`: `device` or `host`")
    to_offset: str | None = key(None, "For `copy`: where in it; by default `offset`", formula=True)
    rows: str | None = key(None, "Makes a rectangle, with `length` elements in a row", formula=True)
    pitch: str | None = key(
        None, "The elements from one row to the next at the source", formula=True
    )
    to_pitch: str | None = key(None, "The same where they go; by default `pitch`", formula=True)
    data: str | None = key(
        None, "For `write`: a formula, or a file with a row for each pass", formula=True
    )
    data_shape: tuple[int, ...] = key((), "That of the file which `data` names", internal=True)
    assignments: tuple[Assignment, ...] = key((), "Those of `compute`, in order", internal=True)
    bind: dict[str, str] = key(dict, "For `launch`: argument to buffer, or to `{buffer, offset}`")
    windows: dict[str, str] = key(dict, "The offsets that `bind` gives", internal=True)
    args: dict[str, str] = key(dict, "For `launch`: values to set inside the sample", formula=True)
    global_size: tuple[str, ...] = key((), "For `launch`: in place of the kernel's", formula=True)
    local_size: tuple[str, ...] = key((), "For `launch`: in place of the kernel's", formula=True)
    global_offset: tuple[str, ...] = key((), "For `launch`: in place of the kernel's", formula=True)
    depends_on: str | None = key(None, "A buffer from whose contents the host gets its values")
    steps: tuple["Instruction", ...] = key((), "For `repeat`: the steps of one pass")
    index: str | None = key(None, "For `repeat`: a name for the pass, from 0, in formulas")
    until: Until | None = key(None, "For `repeat`: `buffer` or `value`, and `equals` or `below`")

    @property
    def is_blocking(self) -> bool:
        return self.do in ("read", "map") if self.blocking is None else self.blocking

    @property
    def is_queued(self) -> bool:
        return "queue" in OPTIONS[self.do]


def key_of(position: str) -> str:
    return "sequence.before" if position.startswith(BEFORE) else KEY


def refuse(position: str, problem: str) -> BadKey:
    return BadKey(key_of(position), f"step {position.removeprefix(BEFORE)}: {problem}")


def walk(steps: tuple[Instruction, ...], parent: str = "") -> Iterator[tuple[str, Instruction]]:
    """Each instruction once, with its position."""
    for number, step in enumerate(steps, 1):
        yield f"{parent}{number}", step
        yield from walk(step.steps, f"{parent}{number}.")


def words_in_formulas(given: Any, is_formula: bool = False) -> set[str]:
    """For a sequence as it is written."""
    if isinstance(given, dict):
        by_key = (words_in_formulas(v, is_formula or k in FORMULA_KEYS) for k, v in given.items())
        return set().union(*by_key)
    if isinstance(given, list):
        return set().union(*(words_in_formulas(item, is_formula) for item in given))
    return set(re.findall(r"\w+", str(given))) if is_formula else set()


def normalise_steps(steps: Any, parent: str = "") -> list[Tree]:
    """`- read: out` becomes `{do: read, what: out}`."""
    if not isinstance(steps, list) or not steps:
        if parent == BEFORE:
            raise BadKey(key_of(parent), "takes a list of steps. Start each with `- `.")
        if parent:
            raise refuse(parent[:-1], "has no steps. Write `{repeat: 3, steps: [launch, finish]}`.")
        raise BadKey(KEY, "takes a list with at least one step. Start each with `- `.")
    normal = []
    for number, given in enumerate(steps, 1):
        tree = _normalised(given, position := f"{parent}{number}")
        try:  # here a refusal can name the position, which counts from 1
            read(Instruction, trees.without(tree, "steps"), "step.")
        except BadKey as error:
            raise refuse(position, f"{error.key.removeprefix('step.')}: {error.problem}") from None
        normal.append(tree)
    return normal


def _normalised(given: Any, position: str) -> Tree:
    step = given if isinstance(given, dict) and given else {str(given): None}
    verb = next((name for name in step if name in VERBS), next(iter(step)))
    if verb not in VERBS:
        raise refuse(position, f"unknown step {verb!r}. {suggest(verb, VERBS)}")
    what, options = step[verb], trees.without(step, verb)
    if strays := options.keys() - OPTIONS[verb]:
        name = strays.pop()
        raise refuse(position, f"{verb} takes no {name}. {suggest(name, OPTIONS[verb])}")
    if verb == "swap":
        if not isinstance(what, list) or len(what) != 2 or what[0] == what[1]:
            raise refuse(position, "swap takes two buffers. Write `swap: [a, b]`.")
        what, options["to"] = what
    if verb == "compute":
        what, options["assignments"] = None, _assignments(what, position)
    if isinstance(what, dict | list):
        raise refuse(position, f"{verb} takes one value. Put options beside it, not under it.")
    if verb == "barrier" and what:
        what, options["queue"] = None, what
    if verb == "repeat":
        options["steps"] = normalise_steps(options.get("steps"), position + ".")
    if isinstance(options.get("data"), list):
        raise refuse(position, "data takes a formula or a file. Save those numbers as a .csv.")
    if "value" in options:
        options["value"] = _one_formula(options["value"])
    if isinstance(options.get("args"), dict):
        options["args"] = {name: _one_formula(v) for name, v in trees.leaves(options["args"])}
    if isinstance(options.get("bind"), dict):
        options |= _bind_and_windows(options["bind"], position)
    return {"do": verb, "what": what, **options}


def _assignments(given: Any, position: str) -> list[Tree]:
    """As a list, since a cell's settings do not keep the order of a mapping."""
    if not isinstance(given, dict) or not given:
        raise refuse(position, "compute takes names with formulas. Write `compute: {rr: sum(x)}`.")
    for name, formula in given.items():
        if not str(name).isidentifier() or formula is None or isinstance(formula, dict | list):
            problem = f"compute: {name} is no name with one formula"
            remedy = "Inside {...}, put a formula that has a comma or [ ] in quotes"
            raise refuse(position, f"{problem}. {remedy}.")
    return [{"name": name, "formula": formula} for name, formula in given.items()]


def _one_formula(value: Any) -> Any:
    return f"({', '.join(map(str, value))},)" if isinstance(value, list) else value


def _bind_and_windows(given: Tree, position: str) -> Tree:
    bind, windows = dict(given), {}
    for argument, window in given.items():
        if isinstance(window, dict):
            if not {"buffer"} <= window.keys() <= {"buffer", "offset"}:
                problem = f"bind.{argument} is no window. Write {{buffer: NAME, offset: 0}}."
                raise refuse(position, problem)
            if isinstance(window.get("offset"), dict | list):
                raise refuse(position, f"bind.{argument}.offset takes one number or formula.")
            bind[argument], windows[argument] = window["buffer"], window.get("offset") or "0"
    return {"bind": bind, "windows": windows}
