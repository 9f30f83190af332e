"""Moves a buffer one way. Both sides touch every word, so lazy memory cannot look free."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from runner.errors import BadKey, WrongResult
from runner.protocols.base import (
    LAUNCH_S,
    Presentation,
    Protocol,
    Section,
    View,
    with_coherent_default,
)
from runner.script.buffers import Buffer, Call
from runner.script.helpers import Role, helper_kernel, scalar, words
from runner.script.parts import chained
from runner.script.round_trips import TOKEN_STEP, WORD_MASK, Receive, Send, Word
from runner.script.script import Lane, Outcome, Script
from runner.script.steps import (
    SUBMITTED,
    CopyFromView,
    CopyToView,
    Finish,
    Launch,
    Map,
    MapFlags,
    Mark,
    Place,
    Read,
    Step,
    Unmap,
    Write,
)
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.keys.fields import key
from runner.settings.keys.limits import MAX_BYTES
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config
from runner.strategies.base import Target

PATTERN = 2654435761  # as in kernels/transfer.cl
GPU_GROUP, CPU_GROUP = 256, 4096
WORD_BYTES = 4
BYTE_S = 2e-10  # for estimates
TO_DEVICE: dict[str, list[Step]] = {
    "copy": [Write("data")],
    "map": [
        Map("data", blocking=True, flags=MapFlags.OVERWRITE),
        CopyToView("data"),
        Unmap("data"),
    ],
    "direct": [CopyToView("data")],
}
TO_HOST: dict[str, list[Step]] = {
    "copy": [Read("data", blocking=True)],
    "map": [
        Map("data", blocking=True, flags=MapFlags.READ),
        CopyFromView("data"),
        Unmap("data"),
        Finish(),
    ],
    "direct": [Finish(), CopyFromView("data")],
}


@dataclass(frozen=True)
class TransferKeys:
    """The keys under `transfer`."""

    bytes: int = key(4096, "Size, a multiple of 4", low=4, high=MAX_BYTES // 2)
    direction: str = key("to_device", "Which way", choices=("to_device", "to_host"))


TRANSFER = Section("transfer", TransferKeys, "For `protocol=transfer`")


class Transfers(Protocol):
    """What it costs to move data to the device, or from it."""

    position = 3
    section = TRANSFER
    presentation = Presentation(
        columns={"p99 µs": "p99_us", "GB/s": "bandwidth_gb_s"}, views=[View.BYTES]
    )
    unused_keys = (
        "part",
        *("kernel", "batch", "threads", "sync", "dispatch"),
        *("queue.count", "reset", "access_flags"),
    )

    def with_defaults(self, tree: Tree) -> Tree:
        return with_coherent_default(tree)

    def check(self, config: Config) -> int:
        if (size := TRANSFER.of(config).bytes) % WORD_BYTES:
            raise BadKey("transfer.bytes", f"{size} is no multiple of 4. Round it up.")
        return super().check(config)

    def bytes_moved(self, settings: Tree) -> int:
        return int(settings["transfer"]["bytes"])

    def sample_seconds(self, settings: Tree) -> float:
        return LAUNCH_S + BYTE_S * self.bytes_moved(settings)

    def problem_size(self, settings: Tree) -> object:
        return settings["transfer"]

    def script(self, config: Config, target: Target) -> Script:
        keys = TRANSFER.of(config)
        length, to_device = keys.bytes // WORD_BYTES, keys.direction == "to_device"
        data = words("data", length, f"uint32(i) * uint32({PATTERN})" if to_device else None)
        totals = words("totals", 2)
        entry = "consume" if to_device else "produce"
        items, group = _work_sizes(length, target.device.is_gpu)
        arguments = data, totals, scalar("length", length)
        kernel = helper_kernel(Role.TRANSFER, *arguments, entry=entry, items=items, group=group)
        launch = Launch(Call(kernel, {"data": "data", "totals": "totals"}), name=entry)
        if to_device:
            send = Send(Word("data", place=Place.OUTGOING))
            timed = [send, *TO_DEVICE[config.access], launch, Mark(SUBMITTED), Finish()]
        else:
            receive = Receive(Word("data", place=Place.INCOMING))
            timed = [launch, Mark(SUBMITTED), *TO_HOST[config.access], receive]
        is_direct = config.access == "direct"
        buffers = {
            "data": Buffer(data, config.memory, direct=is_direct, has_host_copies=True),
            "totals": Buffer(totals, "device"),
        }
        return Script(
            buffers,
            [Lane(chained(config, timed, buffers))],
            check=functools.partial(_check, to_device=to_device),
            outputs=["data"],
            finals=_after_one_sample(data, totals, config.memory, to_device),
        )


def _after_one_sample(
    data: BufferArgument, totals: BufferArgument, memory: str, to_device: bool
) -> dict[str, Buffer]:
    """What `_check` asks of any number of samples, as formulas."""
    total = f"where(i == 0, {TOKEN_STEP if to_device else 1}, 0)"
    finals = {"totals": Buffer(replace(totals, expect=total), "device")}
    produced = replace(data, expect=f"where(i == 0, uint32(1), uint32(i) * uint32({PATTERN}))")
    return finals if to_device else finals | {"data": Buffer(produced, memory)}


def _work_sizes(length: int, is_gpu: bool) -> tuple[int, int]:
    """Work-items and their group's size, such that the kernel's cost does not hang on `length`.

    A prime number of work-items runs in groups of one. A GPU is told the size, as NVIDIA's driver
    takes microseconds to choose one. A CPU's driver picks its own from a round number.
    """
    unit = min(GPU_GROUP if is_gpu else CPU_GROUP, 2 ** (length - 1).bit_length())
    return length + -length % unit, unit if is_gpu else 0


def _check(outcome: Outcome, to_device: bool) -> None:
    count = outcome.samples
    total, damaged = map(int, outcome.read("totals"))
    if not to_device:
        arrived = outcome.incoming("data")
        pattern = np.arange(len(arrived), dtype=np.uint32) * np.uint32(PATTERN)
        damaged = not np.array_equal(arrived[1:], pattern[1:])
    if damaged:
        raise WrongResult("the data arrived damaged or incomplete")
    if total != (TOKEN_STEP * count * (count + 1) // 2 if to_device else count) & WORD_MASK:
        raise WrongResult(f"not each of the {count} transfers arrived")


PROTOCOL = Transfers
