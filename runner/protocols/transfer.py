"""Moves a buffer one way. Both sides touch every word, so lazy memory cannot look free."""

import functools

import numpy as np

from runner.config.schema import Config
from runner.errors import WrongResult
from runner.protocols.parts import in_turn
from runner.script.helpers import helper_kernel, scalar, words
from runner.script.steps import (
    HOST_MOVE,
    MAP_OVERWRITE,
    MAP_READ,
    WORD_MASK,
    Buffer,
    Call,
    Op,
    Outcome,
    Script,
    Step,
    mark,
)

PATTERN = 2654435761  # as in kernels/transfer.cl
GPU_GROUP, CPU_GROUP = 256, 4096


def _work_sizes(length: int, is_gpu: bool) -> tuple[int, int]:
    """Work-items and their group's size, such that the kernel's cost does not hang on `length`.

    A prime number of work-items runs in groups of one. A GPU is told the size, as NVIDIA's driver
    takes microseconds to choose one. A CPU's driver picks its own from a round number.
    """
    unit = min(GPU_GROUP if is_gpu else CPU_GROUP, 2 ** (length - 1).bit_length())
    return length + -length % unit, unit if is_gpu else 0


def script(config: Config, is_gpu: bool) -> Script:
    length, to_device = config.transfer.bytes // 4, config.transfer.direction == "to_device"
    data = words("data", length, f"uint32(i) * uint32({PATTERN})" if to_device else None)
    tally = words("tally", 2)
    entry = "consume" if to_device else "produce"
    items, group = _work_sizes(length, is_gpu)
    arguments = data, tally, scalar("length", length)
    kernel = helper_kernel("transfer.cl", entry, *arguments, items=items, group=group)
    launch = Step(Op.LAUNCH, calls=(Call(kernel, {"data": "data", "tally": "tally"}),), name=entry)

    def on_data(op: Op, value: int = 1, place: str = "view") -> Step:
        return Step(op, buffer="data", value=value, place=place, blocking=op in (Op.MAP, Op.READ))

    finish = Step(Op.FINISH)
    if to_device:
        moves = {
            "copy": [on_data(Op.WRITE)],
            "map": [on_data(Op.MAP, MAP_OVERWRITE), on_data(Op.FILL), on_data(Op.UNMAP)],
            "direct": [on_data(Op.FILL)],
        }[config.access]
        timed = [on_data(Op.SEND, place="source"), *moves, launch, mark("submitted"), finish]
    else:
        moves = {
            "copy": [on_data(Op.READ)],
            "map": [on_data(Op.MAP, MAP_READ), on_data(Op.DRAIN), on_data(Op.UNMAP), finish],
            "direct": [finish, on_data(Op.DRAIN)],
        }[config.access]
        timed = [launch, mark("submitted"), *moves, on_data(Op.RECEIVE, place="landing")]
    return Script(
        {
            "data": Buffer(data, config.memory, direct=config.access == "direct", mirrored=True),
            "tally": Buffer(tally, "device"),
        },
        in_turn(config, timed),
        check=functools.partial(_check, to_device=to_device),
        outputs=["data"],
    )


def _check(outcome: Outcome, to_device: bool) -> None:
    count = outcome.samples
    total, damaged = map(int, outcome.read("tally"))
    if not to_device:
        arrived = outcome.landing("data")
        pattern = np.arange(len(arrived), dtype=np.uint32) * np.uint32(PATTERN)
        damaged = not np.array_equal(arrived[1:], pattern[1:])
    if damaged:
        raise WrongResult("the data arrived damaged or incomplete")
    if total != (HOST_MOVE * count * (count + 1) // 2 if to_device else count) & WORD_MASK:
        raise WrongResult(f"not each of the {count} transfers arrived")
