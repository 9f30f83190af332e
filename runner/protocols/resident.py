"""The host's side of the mailbox in kernels/resident.cl."""

import functools
from dataclasses import replace

from runner.config.schema import Config
from runner.errors import WrongResult
from runner.script.helpers import helper_kernel, scalar, words
from runner.script.steps import HOST_MOVE, WORD_MASK, Buffer, Call, Op, Outcome, Script, Step, mark

REQUEST, REPLY, ALIVE = 0, 32, 33
QUIT, RUNNING, STARTING = 0, 1, 2
NO_REQUEST = 2  # requests are odd
SPIN_LIMIT_NS = 2 * 10**9
# Polls without a request before the kernel leaves: tens of milliseconds on either kind of device.
GPU_PATIENCE, CPU_PATIENCE = 50_000, 50_000_000


def script(config: Config, is_gpu: bool) -> Script:
    box = words("box", 64)

    def serve(patience: int) -> Step:
        limits = scalar("patience", patience), scalar("most_holdoff", config.resident.holdoff)
        kernel = helper_kernel("resident.cl", "resident", box, *limits)
        return Step(Op.LAUNCH, calls=(Call(kernel, {"box": "box"}, helper=True),))

    def at(op: Op, word: int, value: int = 0) -> Step:
        return Step(op, buffer="box", word=word, value=value, limit_ns=SPIN_LIMIT_NS)

    relaunch = [
        Step(Op.FINISH),
        at(Op.STORE, REQUEST, NO_REQUEST),
        at(Op.STORE, ALIVE, STARTING),
        serve(GPU_PATIENCE if is_gpu else CPU_PATIENCE),
        Step(Op.FLUSH),
        at(Op.WHILE_EQUAL, ALIVE, STARTING),
    ]
    sleep = [Step(Op.SLEEP, value=round(config.sync.sleep_us * 1000))]
    return Script(
        {"box": Buffer(box, config.memory, direct=True, carries_turns=True)},
        [
            at(Op.SEND, REQUEST),
            mark("submitted"),
            *(sleep if config.sync.sleep_us else []),
            replace(at(Op.AWAIT, REPLY), other=ALIVE),
        ],
        before=[replace(at(Op.SKIP_IF_EQUAL, ALIVE, RUNNING), other=len(relaunch)), *relaunch],
        # Some drivers compile at the first launch, which must not count against the spin's limit.
        prologue=[serve(0), Step(Op.FINISH)],
        epilogue=[at(Op.STORE, REQUEST, QUIT), Step(Op.FINISH)],
        needs_coherence=True,
        check=functools.partial(check_turns, buffer="box", word=REPLY),
    )


def check_turns(outcome: Outcome, buffer: str, word: int) -> None:
    """The engine checks each reply. This also catches samples in which neither side moved."""
    expected = outcome.samples * (HOST_MOVE + 1) & WORD_MASK
    found = int(outcome.read(buffer)[word]) & WORD_MASK
    if found != expected or outcome.turn != expected:
        raise WrongResult(
            f"after {outcome.samples} round trips the value should be {expected}, but the device "
            f"has {found} and the host {outcome.turn}: a turn was skipped"
        )
