"""A cell's script as lines of text, as an engine gets it."""

from runner import protocols
from runner.script import state
from runner.script.layout import lay_out
from runner.script.steps import COMMANDS, Op
from runner.worker.measure import _idle

WORD_OPS = (Op.SEND, Op.RECEIVE, Op.AWAIT, Op.STORE, Op.WHILE_EQUAL, Op.SKIP_IF_EQUAL)
PLACES = {"source": "outgoing", "landing": "incoming", "view": "view"}


def _call(call):
    kernel = call.kernel
    buffers = ",".join(call.buffers.values()).replace("tally", "totals")
    numbers = "".join(f",{a.value}" for a in kernel.args if a.kind == "scalar")
    return f"{kernel.entry}({buffers}{numbers}){list(kernel.global_size)}{list(kernel.local_size)}"


def _step(placed):
    step, op = placed.step, placed.step.op
    words = [op.name.lower().replace("_", "")]
    words += [_call(call) for call in step.calls]
    words += [f"x{step.value}"] * (op is Op.LAUNCH)
    words += [step.buffer] * bool(step.buffer)
    words += [f"{PLACES[step.place]}[{step.word}]"] * (op in WORD_OPS)
    words += [f"value={step.value}"] * (op in (Op.STORE, Op.WHILE_EQUAL, Op.SKIP_IF_EQUAL))
    words += [f"flags={step.value}"] * (op is Op.MAP)
    words += [f"ns={step.value}"] * (op in (Op.SLEEP, Op.PAUSE))
    words += [f"skip={step.other}"] * (op is Op.SKIP_IF_EQUAL)
    words += [f"alive={step.other}"] * (op is Op.AWAIT and step.other >= 0)
    words += [f"limit={step.limit_ns}"] * (op in (Op.AWAIT, Op.WHILE_EQUAL))
    words += [f"queue={step.queue}"] * (op in (*COMMANDS, Op.FLUSH, Op.FINISH))
    words += ["blocking"] * step.blocking
    words += [f"event={placed.event}"] * (placed.event >= 0)
    words += [f"after={list(placed.after)}"] * bool(placed.after)
    words += [repr(step.name)] * bool(step.name)
    return " ".join(words)


def render_cell(config):
    script = protocols.SCRIPTS[config.protocol.name](config, True)
    script = state.with_reset(script) if config.reset else script
    layout = lay_out(script, config.queue.profiling, _idle(config))
    for name, buffer in script.buffers.items():
        flags = ["direct"] * buffer.direct + ["host copies"] * buffer.mirrored
        name = name.replace("tally", "totals")
        yield " ".join(["buffer", name, buffer.memory, f"{buffer.nbytes} bytes", *flags])
    yield from (f"prologue {_step(placed)}" for placed in layout.prologue)
    yield from map(_step, layout.sample)
    yield from (f"epilogue {_step(placed)}" for placed in layout.epilogue)
