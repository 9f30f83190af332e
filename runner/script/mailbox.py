"""The host's side of the mailbox in kernels/resident.cl."""

import functools
from collections.abc import Callable

from runner.errors import WrongResult
from runner.script.buffers import Buffer, Call, Polling
from runner.script.helpers import Role, helper_kernel, scalar, words
from runner.script.parts import nanoseconds
from runner.script.round_trips import (
    TOKEN_STEP,
    WORD_MASK,
    Await,
    Send,
    SkipIfEqual,
    Store,
    WhileEqual,
    Word,
)
from runner.script.script import Lane, Outcome, Script
from runner.script.steps import SUBMITTED, Finish, Flush, Launch, Mark, Sleep, Step
from runner.settings.arguments.scalar import ScalarArgument
from runner.settings.schema import HOLDOFF

BOX_WORDS = 64
REQUEST, REPLY, ALIVE = Word("box", 0), Word("box", 32), Word("box", 33)
QUIT, NO_REQUEST = 0, 2  # values of REQUEST; real requests are odd
RUNNING, STARTING = 1, 2  # values of ALIVE
SPIN_LIMIT_NS = 2 * 10**9
# The host then ends a kernel that stays, since a display's watchdog allows only a second or two.
LIFE_NS = 4 * 10**8
# Polls without a request before the kernel leaves: tens of milliseconds on either kind of device.
GPU_PATIENCE, CPU_PATIENCE = 50_000, 50_000_000
BOX = words("box", BOX_WORDS)


def limits(patience: int, holdoff: int) -> tuple[ScalarArgument, ...]:
    """The last arguments of a kernel that stays."""
    return scalar("patience", patience), scalar("most_holdoff", holdoff)


def usual_patience(is_gpu: bool) -> int:
    return GPU_PATIENCE if is_gpu else CPU_PATIENCE


def serve(patience: int, holdoff: int = HOLDOFF) -> Launch:
    kernel = helper_kernel(Role.RESIDENT, BOX, *limits(patience, holdoff))
    return Launch(Call(kernel, {"box": "box"}, helper=True))


def start_if_gone(launch: Launch, alive: Word, tell: Callable[[int], Step]) -> list[Step]:
    """Starts a kernel that stays, untimed, whenever it has left or has run for long."""
    start = [
        tell(QUIT),
        Finish(),
        tell(NO_REQUEST),
        Store(alive, STARTING),
        launch,
        Flush(),
        WhileEqual(alive, STARTING, SPIN_LIMIT_NS),
    ]
    return [SkipIfEqual(alive, RUNNING, len(start), LIFE_NS), *start]


def resident_script(
    memory: str, patience: int, holdoff: int = HOLDOFF, sleep_us: float = 0
) -> Script:
    """A round trip through a kernel that stays."""
    start = start_if_gone(serve(patience, holdoff), ALIVE, functools.partial(Store, REQUEST))
    sleep = [Sleep(nanoseconds(sleep_us))] if sleep_us else []
    timed = [Send(REQUEST), Mark(SUBMITTED), *sleep, Await(REPLY, SPIN_LIMIT_NS, ALIVE.index)]
    halt = [Store(REQUEST, QUIT), Finish()]
    return Script(
        {"box": Buffer(BOX, memory, direct=True, carries_token=True, polling=Polling.BY_BOTH)},
        [Lane(timed, before=start)],
        # Some drivers compile at the first launch, which must not count against the spin's limit.
        prologue=[serve(0, holdoff), Finish()],
        epilogue=halt,
        halt=halt,
        check=functools.partial(check_token, word=REPLY),
    )


def check_token(outcome: Outcome, word: Word) -> None:
    """The engine checks each reply. This also catches samples in which neither side moved."""
    expected = outcome.samples * (TOKEN_STEP + 1) & WORD_MASK
    on_device = int(outcome.read(word.buffer)[word.index]) & WORD_MASK
    if on_device != expected or outcome.token != expected:
        raise WrongResult(
            f"after {outcome.samples} round trips the value should be {expected}, but the device "
            f"has {on_device} and the host {outcome.token}: a request or a reply was skipped"
        )
