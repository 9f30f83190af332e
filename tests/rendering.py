"""A cell's script as lines of text, as an engine gets it."""

from runner.measuring.worker.measure import prepare_script
from runner.script.round_trips import WordStep
from runner.script.steps import (
    Command,
    CopyFromView,
    CopyToView,
    Finish,
    Flush,
    MarkIfAsked,
    Transfer,
    calls_of,
)

VERBS = {CopyToView: "fill", CopyFromView: "drain", MarkIfAsked: "mark"}
NUMBERS = {"value": "value", "flags": "flags", "nanoseconds": "ns", "skip": "skip"}
NUMBERS |= {"alive_index": "alive", "limit_ns": "limit"}


def _call(call):
    kernel, buffers = call.kernel, ",".join(call.buffers.values())
    numbers = "".join(f",{scalar.value}" for scalar in kernel.scalars)
    return f"{kernel.entry}({buffers}{numbers}){list(kernel.global_size)}{list(kernel.local_size)}"


def render_step(placed):
    step, fields = placed.step, vars(placed.step)
    words = [VERBS.get(type(step), type(step).__name__.lower()), *map(_call, calls_of(step))]
    words += [f"x{step.count}"] if "count" in fields else []
    words += [step.buffer] if "buffer" in fields else []
    if isinstance(step, WordStep):
        words += [step.word.buffer, f"{step.word.place.name.lower()}[{step.word.index}]"]
    words += [f"{text}={fields[n]:d}" for n, text in NUMBERS.items() if fields.get(n) is not None]
    words += [f"queue={step.queue}"] if isinstance(step, Command | Flush | Finish) else []
    words += ["blocking"] * (isinstance(step, Transfer) and step.blocking)
    words += [f"event={placed.event}"] * (placed.event is not None)
    words += [f"after={list(placed.after)}"] * bool(placed.after)
    words += [repr(step.name)] if fields.get("name") else []
    return " ".join(words)


def render_cell(config, target):
    script, layout = prepare_script(config, target)
    for name, buffer in script.buffers.items():
        flags = ["direct"] * buffer.direct + ["host copies"] * buffer.has_host_copies
        yield " ".join(["buffer", name, buffer.memory, f"{buffer.nbytes} bytes", *flags])
    yield from (f"prologue {render_step(placed)}" for placed in layout.prologue)
    yield from (render_step(placed) for lane in layout.lanes for placed in lane)
    yield from (f"epilogue {render_step(placed)}" for placed in layout.epilogue)
