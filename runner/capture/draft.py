"""The files of one captured loop, which checking.py may still change before they are final."""

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from runner.capture.buffers import Buffer, Buffers, unique
from runner.capture.elements import image_keys
from runner.capture.folding import fold
from runner.capture.kernels import KernelFile, Kernels
from runner.capture.operations import Manner, Translator
from runner.capture.programs import Library, Program
from runner.capture.repeats import Numbers
from runner.capture.steps import REACHED_BY_THE_HOST, StepWriter
from runner.capture.stretches import Stretch
from runner.capture.trace import ZEROS, Family, Memory
from runner.capture.values import plain
from runner.settings.arguments.data_types import Part
from runner.settings.keys.flow import flow
from runner.settings.keys.trees import Tree

NAME = "captured"  # of the experiment and of its sequence
PARTS = ("kernel", "sequence", "experiment", "data")  # the folders
CL_MEM_USE_HOST_PTR, CL_MEM_ALLOC_HOST_PTR = 8, 16
MEMORIES = {Family.SVM: "shared", Family.FINE_SVM: "coherent"}
MEMORIES |= {f: f.name.lower() for f in (Family.USM_DEVICE, Family.USM_HOST, Family.USM_SHARED)}
S_FOR_A_PROGRAM, USUAL_TIMEOUT_S = 30, 60


def _memory_key(memory: Memory) -> str:
    if memory.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR):
        return "host_ptr" if memory.flags & CL_MEM_USE_HOST_PTR else "host"
    return MEMORIES.get(memory.family, "device")


def _mapping(keys: Tree, indent: str = "") -> Iterator[str]:
    """A struct gets a line for each field. Hydra must not take any text for an interpolation."""
    for key, value in keys.items():
        if isinstance(value, dict) and value and (key in ("args", "fields") or "fields" in value):
            yield f"{indent}{flow(key)}:"
            yield from _mapping(value, f"{indent}  ")
        else:
            yield f"{indent}{flow(key)}: {flow(value)}".replace("${", "\\${")


class Draft:
    """One stretch, described in one manner."""

    def __init__(
        self, stretch: Stretch, library: Library, manner: Manner, keeps_host_time: bool
    ) -> None:
        self.stretch, self.library, self.manner = stretch, library, manner
        translator = Translator(stretch, library, manner)
        self.work, self.is_in_order = translator.translated(), translator.is_in_order
        self.folded = fold(self.work.operations)
        self.buffers = Buffers(self.work, self.folded, library)
        self.kernels = Kernels(library, self.buffers)
        # Outside a loop, that time is mostly set-up.
        self.keeps_host_time = keeps_host_time and stretch.stint.passes > 1
        self.steps = StepWriter(
            self.work, self.folded, self.kernels, self.keeps_host_time
        ).written()
        self.reference = "the program's own results"
        taken: set[str] = set()
        self.sources: dict[Program, str] = {}  # each is named after its first kernel
        for file in (file for file in self.kernels.files if file.program not in self.sources):
            self.sources[file.program] = unique(file.name, taken) + file.program.suffix

    @property
    def memories(self) -> Counter[str]:
        """Its bytes in each."""
        sizes = Counter[str]()
        for memory in (
            slot.memory for slot in self.work.slots if slot.memory.family != Family.IMAGE
        ):
            sizes[_memory_key(memory)] += memory.nbytes
        return sizes

    @property
    def memory(self) -> str:
        return max(self.memories, key=self.memories.__getitem__, default="device")

    @property
    def access(self) -> str:
        """Unless every transfer was a map, or none was a call, they all become copies."""
        moves = sum(operation.verb in ("write", "read") for operation in self.work.operations)
        if not (moves and self.manner.reaches_memory_alike):
            return "copy"
        is_reached = all(slot.memory.family in REACHED_BY_THE_HOST for slot in self.work.slots)
        if is_reached and self.work.in_place + self.work.maps == moves:
            return "direct"
        return "map" if self.work.maps == moves else "copy"

    def initial(self, buffer: Buffer) -> Numbers:
        return self.stretch.trace.store.bytes_of(buffer.initial, buffer.slot.memory.nbytes)

    def write(self, folder: Path, program: str) -> None:
        for name in PARTS:
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / name).mkdir()
        for source, name in self.sources.items():
            (folder / "kernel" / name).write_bytes(source.code)
        texts = {f"kernel/{file.name}": self._kernel(file) for file in self.kernels.files}
        texts[f"sequence/{NAME}"] = self._sequence(folder / "data")
        texts[f"experiment/{NAME}"] = self._experiment(program)
        for name, lines in texts.items():
            (folder / f"{name}.yaml").write_text("\n".join([*lines, ""]), "utf-8")
        store = self.stretch.trace.store
        for name, feed in self.steps.feeds.items():
            rows = (
                feed.buffer.element.numbers(store.bytes_of(row, feed.row_bytes))
                for row in feed.rows
            )
            numbers = [feed.buffer.element.parts[0].of(row).ravel() for row in rows]
            np.save(folder / "data" / name, np.array(numbers))

    def _kernel(self, file: KernelFile) -> Iterator[str]:
        keys = {"file": self.sources[file.program], "entry": file.entry}
        keys |= {"options": file.program.options, **file.keys}
        return _mapping({key: value for key, value in keys.items() if value})

    def _experiment(self, program: str) -> Iterator[str]:
        transfers = [op.command for op in self.work.operations if op.verb in ("write", "read")]
        pinned = sum(c.nbytes * (1 if c.is_pinned else -1) for c in transfers)
        queues = self.stretch.trace.notes.queues
        used = [queues[c.queue] for c in self.stretch.commands if c.queue in queues]
        queue: Tree = {} if self.is_in_order else {"name": "out_of_order"}
        queue |= {"profiling": True} if any(one.is_profiled for one in used) else {}
        timeout_s = S_FOR_A_PROGRAM * len(self.sources)
        keys = {
            "question": f"Where does the time of {program} go?",
            "protocol": "sequence",
            "sequence": NAME,
            "kernel": self.kernels.files[0].name if self.kernels.files else None,
            "device": self.library.chosen.keys,
            "memory": self.memory if self.memory != "device" else None,
            "access": self.access if self.access != "copy" else None,
            "host_memory": "pinned" if pinned > 0 else None,
            "queue": queue,
            "timeout_s": timeout_s if timeout_s > USUAL_TIMEOUT_S else None,
        }
        yield from _mapping({key: value for key, value in keys.items() if value})
        if not all(self.buffers.is_an_input(slot) for slot in self.work.slots):
            yield "reset: true  # each sample starts from the program's own data"

    def _sequence(self, data: Path) -> Iterator[str]:
        stretch = self.stretch
        if stretch.stint.passes > 1:
            last = stretch.first_pass + stretch.passes - 1
            yield f"# The passes {stretch.first_pass:,} to {last:,} of {stretch.stint.passes:,}."
        yield from (f"# Left out: {remark}." for remark in self.work.remarks)
        buffers = {buffer.name: self._buffer(buffer, data) for buffer in self.buffers}
        if buffers:
            yield "buffers:"
            yield from _mapping(buffers, "  ")
        if self.steps.before:
            yield f"before: {flow(self.steps.before)}  # what an earlier pass has left"
        yield "steps:"
        yield from (f"  {line}" for line in self.steps.lines)
        expects = {
            buffer.name: self._file(
                data, buffer, buffer.element.parts[0], buffer.expected, ".expected"
            )
            for buffer in self.buffers
            if buffer.expected is not None and not buffer.element.members
        }
        if expects:
            yield f"expect:  # {self.reference}"
            yield from _mapping(expects, "  ")

    def _buffer(self, buffer: Buffer, data: Path) -> Tree:
        keys: dict[Part, Tree] = {part: {} for part in buffer.element.parts}
        for part, own in keys.items():
            numbers = part.of(buffer.element.numbers(self.initial(buffer)))
            if buffer.is_random:
                own["init"] = "random"
            elif buffer.initial != ZEROS and numbers.any():
                is_uniform = np.isfinite(first := numbers.flat[0]) and (numbers == first).all()
                own["init"] = (
                    plain(first)
                    if is_uniform
                    else self._file(data, buffer, part, self.initial(buffer))
                )
            if buffer.expected is not None and buffer.element.members:
                own["expect"] = self._file(data, buffer, part, buffer.expected, ".expected")
            if buffer.expected is not None and part in buffer.tolerances:
                own["rtol"], own["atol"] = buffer.tolerances[part]
        size = image_keys(buffer.slot.memory) if buffer.is_image else {"length": buffer.length}
        tree = buffer.element.tree(keys)
        return {key: tree[key] for key in ("type",) if key in tree} | size | tree

    def _file(
        self, data: Path, buffer: Buffer, part: Part, contents: Numbers, suffix: str = ""
    ) -> str:
        name = f"{part.dotted(buffer.name)}{suffix}.npy"
        np.save(data / name, part.of(buffer.element.numbers(contents)))
        return f"../data/{name}"
