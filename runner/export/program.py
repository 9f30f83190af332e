"""All the files of an exported program."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import resources

from runner import backends
from runner.backends.spec import DeviceInfo
from runner.backends.writing import MeasuredCell, Writer
from runner.errors import Unsupported
from runner.export.functions import Functions
from runner.export.verifying import Verifier
from runner.measuring.worker.measure import idle_step, script_of
from runner.planning.cells.tasks import Task
from runner.programs import c_text
from runner.script.outline import Outline, outline_of
from runner.script.round_trips import Post
from runner.settings.inputs.files import StoredFiles
from runner.strategies.base import Target

WIDTH = 100


@dataclass(frozen=True)
class Origin:
    """What a run knows of the cell that is exported."""

    task: Task
    inputs: StoredFiles
    device: DeviceInfo
    allocation: str
    replies_differ: bool
    launches: int  # in a sample
    env: Mapping[str, str]  # the cell's variables, but for any that are secret
    description: Sequence[str]  # sentences for the head of the program
    cache_bytes: int = 0  # of the device, if the cell evicted that


@dataclass(frozen=True)
class Program:
    """Its files by their paths, and the ways in which it differs from its cell."""

    files: dict[str, bytes]
    main_file: str
    notes: list[str]


def write_program(origin: Origin) -> Program:
    """Raises Unsupported."""
    task, config = origin.task, origin.task.config
    if not (writer_type := backends.writer(config.backend)):
        raise Unsupported(f"backend={config.backend} has no program to export")
    if task.protocol.times_start_up:  # the program times only the first launch
        config = replace(config, cache="warm")
    target = Target(origin.device, task.backend, origin.inputs, lambda: origin.cache_bytes)
    script = script_of(config, target)
    outline = outline_of(script, config.queue.profiling, idle_step(config))
    writer = writer_type(
        MeasuredCell(config, script, origin.inputs, origin.device, origin.allocation)
    )
    variables = {**_cache_variables(task), **origin.env}
    writer.set_up += [
        f"setenv({c_text.string(k)}, {c_text.string(v)}, 1);" for k, v in variables.items()
    ]
    writer.begin()
    verifier = Verifier(writer, origin.replies_differ)
    writer.set_up += verifier.set_up()
    functions = Functions(writer, verifier.untimed)
    work = list(_work(functions, verifier, outline))
    notes = list(_notes(origin, verifier))
    has_slots = any(isinstance(step, Post) for step in script.work())
    headers = ["support.h", "device.h", "checks.h", *(["slots.h"] if has_slots else [])]
    lines = [
        *_head([*origin.description, *notes]),
        *(f'#include "{name}"' for name in headers),
        "",
        *_settings(origin),
        "",
        *writer.constants,
        "",
        *writer.declarations,
        *functions.variables,
        *_function("void set_up", writer.set_up),
        *work,
        "",
        '#include "timing.h"',
    ]
    main = "".join(f"{piece}\n" for line in lines for piece in _folded(line))
    return Program(
        {writer.main_file: main.encode(), **_files(writer, has_slots)}, writer.main_file, notes
    )


def _files(writer: Writer, has_slots: bool) -> dict[str, bytes]:
    engines = resources.files("runner.measuring.engines")
    shared = [*(resources.files(__package__) / "files").iterdir()]
    shared += [engines / "comparison.h", engines / "operations.h"]
    shared += [engines / "slots.h"] if has_slots else []
    return writer.files | {file.name: file.read_bytes() for file in shared}


def _cache_variables(task: Task) -> Mapping[str, str]:
    if not task.protocol.times_start_up:
        return {}
    return (
        task.backend.caches_on
        if task.protocol.starts_warm(task.settings)
        else task.backend.caches_off
    )


def _function(head: str, body: Iterable[str], about: str = "") -> list[str]:
    head, statements = f"static {head}(void)", list(body)
    text = c_text.block(head, statements) if statements else f"{head} {{}}"
    return ["", *([f"/* {about} */"] if about else []), *text.split("\n")]


def _work(functions: Functions, verifier: Verifier, outline: Outline) -> Iterator[str]:
    first, *others = outline.lanes
    about = "What is timed lies between the two readings of the clock."
    yield from _function("int64_t sample", functions.body(first, is_timed=True), about)
    names = [f"thread_{number}" for number in range(1, len(outline.lanes))]
    for number, (name, steps) in enumerate(zip(names, others, strict=True), 1):
        yield from _function(f"void {name}", functions.body(steps, number))
    yield from (
        "",
        f"static void (*const other_threads[])(void) = {{{c_text.listed([*names, 'NULL'])}}};",
    )
    yield from _function("void begin_samples", functions.body(outline.prologue))
    yield from _function("void end_samples", functions.body(outline.epilogue))
    if verifier.once:
        yield from _function("void one_pass", functions.body(outline_of(verifier.once).lanes[0]))
    yield from _function("void restore_all", verifier.restore_all())
    yield from _function(
        "void verify", list(verifier.verify()), "From the initial data, before any sample is timed."
    )


def _settings(origin: Origin) -> Iterator[str]:
    task, affinity = origin.task, origin.task.config.affinity
    is_per_launch = task.protocol.presentation.is_per_launch
    for name, value, about in (
        ("ROUNDS", task.rounds, ""),
        ("WARMUP_MS", task.warmup_ms, ""),
        ("BUDGET_MS", task.budget_ms, "for a round's samples, unless SAMPLES gives their number"),
        ("SAMPLES", task.samples or 0, ""),
        ("TIMEOUT_S", math.ceil(task.timeout_s), "for a round"),
        (
            "DIVISOR",
            origin.launches if is_per_launch else 1,
            "the launches in a sample" if is_per_launch else "",
        ),
        ("CORE", "(-1)" if affinity is None else affinity, "to pin the timing thread to, or -1"),
        ("TIMES_START_UP", int(task.protocol.times_start_up), ""),
    ):
        yield f"#define {name} {value} /* {about} */" if about else f"#define {name} {value}"


def _notes(origin: Origin, verifier: Verifier) -> Iterator[str]:
    task, config = origin.task, origin.task.config
    if not verifier.has_checks:
        yield "No `expect` says what the results should be, so the program cannot verify them."
    if known := verifier.script.foreknowledge:
        yield f"In this loop, {known}. A program that learns them as it runs cannot do that."
    if config.engine != "native":
        yield "The cell made its calls from Python, so the program will be faster."
    if task.protocol.times_start_up:
        yield "The cell's time includes importing Python's bindings, so the program will be faster."
    if config.load != "none":
        yield f"The cell had load={config.load} beside it, which the program does not start."
    if config.device.clock_mhz:
        yield f"The cell pinned the clock to {config.device.clock_mhz} MHz; the program does not."
    for name in task.env.keys() - origin.env.keys():
        yield f"The variable {name} looks like a secret, and is left out: set it yourself."


def _head(sentences: Iterable[str]) -> list[str]:
    paragraphs = (textwrap.wrap(c_text.comment(text), WIDTH - 3) for text in sentences)
    lines = [f" * {line}".rstrip() for wrapped in paragraphs for line in (*wrapped, "")]
    return ["/*", *lines[:-1], " */"]


def _folded(line: str) -> Iterator[str]:
    """Breaks a long statement after commas that are in no string."""
    indent = " " * (len(line) - len(line.lstrip()) + 8)
    while len(line) > WIDTH and not line.lstrip().startswith(("*", "/*", "#")):
        commas = [
            i
            for i in range(len(indent), WIDTH)
            if line[i : i + 2] == ", " and line[:i].count('"') % 2 == 0
        ]
        if not commas:
            break
        yield line[: commas[-1] + 1]
        line = indent + line[commas[-1] + 2 :]
    yield line
