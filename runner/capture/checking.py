"""Runs a draft, holds it to the program's own results, and settles what can be checked."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from runner.capture.buffers import Buffer
from runner.capture.draft import NAME, Draft
from runner.capture.repeats import Numbers
from runner.capture.trace import ZEROS
from runner.capture.words import named
from runner.errors import RunError
from runner.measuring.host.outputs import save_outputs
from runner.measuring.records.requests import SaveEndings
from runner.planning.cells.tasks import Plan
from runner.planning.plan import make_plan
from runner.settings.arguments.data_types import Part

RUNS, MOST_TRIED = 4, 6
# An edit or another API may round otherwise. `atol` is this share of a buffer's large numbers.
RTOL, HALFS_RTOL, ATOL_SHARE = 1e-4, 2e-3, 1e-5
MARGIN, LOOSEST_SHARE = 10, 1e-2  # for results that differ from run to run
Endings = dict[Buffer, list[Numbers]]  # the bytes that each run left


def plan_of(folder: Path, *overrides: str) -> Plan:
    return make_plan([f"experiment={NAME}", *overrides], folder, False)


def _numbers(buffer: Buffer, part: Part, contents: Numbers) -> Numbers:
    return part.of(buffer.element.numbers(contents))


def _reals(buffer: Buffer) -> list[Part]:
    return [part for part in buffer.element.parts if part.dtype.kind == "f"]


def _large(numbers: Numbers) -> float:
    """A size that few of them pass."""
    sizes = np.abs(numbers.ravel()[:: max(numbers.size >> 20, 1)].astype(np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.quantile(sizes, 0.99)) if sizes.size else 0


def _rounded_up(number: float) -> float:
    unit = 10 ** math.floor(math.log10(number)) if number > 1e-300 else 0
    return float(f"{math.ceil(number / unit) * unit:.1g}") if unit else 0


def has_overflowed(draft: Draft) -> bool:
    """Whether it ends with more infinities and NaN than it starts with."""

    def count(buffer: Buffer, contents: Numbers) -> int:
        parts = (_numbers(buffer, part, contents) for part in _reals(buffer))
        return sum(numbers.size - int(np.isfinite(numbers).sum()) for numbers in parts)

    results = [(b, b.expected) for b in draft.buffers if b.expected is not None]
    return sum(count(b, final) - count(b, draft.initial(b)) for b, final in results) > 0


def _names(buffers: list[Buffer]) -> str:
    return named([buffer.name for buffer in buffers])


def _excess(buffer: Buffer, part: Part, got: Numbers, due: Numbers) -> float:
    """The `atol` with which they would agree."""
    ours, theirs = _numbers(buffer, part, got), _numbers(buffer, part, due)
    if part.dtype.kind != "f":
        return 0 if np.array_equal(ours, theirs) else math.inf
    with np.errstate(all="ignore"):
        differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        ours, theirs = ours[differs].astype(np.float64), theirs[differs].astype(np.float64)
        excess = np.abs(ours - theirs) - buffer.tolerances[part][0] * np.abs(theirs)
    return float(np.nan_to_num(excess, nan=math.inf, posinf=math.inf).max(initial=0))


def _are_equal(runs: list[Numbers]) -> bool:
    return all(np.array_equal(run, runs[0]) for run in runs[1:])


def _agree(buffer: Buffer, runs: list[Numbers], due: Numbers | None) -> bool:
    return due is not None and all(
        _excess(buffer, part, got, due) <= buffer.tolerances.get(part, (0, 0))[1]
        for part in buffer.element.parts
        for got in runs
    )


@dataclass
class Checker:
    """Leaves the draft's files in the folder. Raises UsageError or RunError if they cannot run."""

    draft: Draft
    folder: Path
    program: str
    say: Callable[[str], None]
    notes: list[str] = field(default_factory=list)
    is_faithful: bool = True  # whether it leaves what the program did, as far as that can be told

    def settle(self) -> None:
        for buffer in self._results:
            self._set_tolerances(buffer)
        self._judge(self._with_outputs_emptied() or self._replay())
        if self.is_faithful:
            self._give_data_if_blank()
        self.draft.write(self.folder, self.program)

    def _with_outputs_emptied(self) -> Endings | None:
        """Of the buffers that look like results already, those that the loop fills anew."""
        settled = [buffer for buffer in reversed(self._results) if self._is_there_already(buffer)]
        singly = [[buffer] for buffer in settled[:MOST_TRIED]] if settled[1:] else []
        last = None
        for group in filter(None, [settled, *singly]):
            initial = {buffer: buffer.initial for buffer in group}
            for buffer in group:
                buffer.initial = ZEROS
            endings = self._replay()
            if all(_agree(buffer, runs, buffer.expected) for buffer, runs in endings.items()):
                last = endings
                if group is settled:
                    break
            else:
                for buffer in group:
                    buffer.initial = initial[buffer]
        return last

    @property
    def _results(self) -> list[Buffer]:
        return [buffer for buffer in self.draft.buffers if buffer.expected is not None]

    def _set_tolerances(self, buffer: Buffer) -> None:
        assert buffer.expected is not None
        for part in _reals(buffer):
            rtol = HALFS_RTOL if part.scalar == "half" else RTOL
            large = _large(_numbers(buffer, part, buffer.expected))
            buffer.tolerances[part] = rtol, _rounded_up(ATOL_SHARE * large)

    def _is_there_already(self, buffer: Buffer) -> bool:
        """An earlier pass has left this very result, so a kernel that did nothing would pass."""
        slot, buffers = buffer.slot, self.draft.buffers
        is_settled = slot.initial == slot.final != ZEROS and not buffer.is_swapped
        return is_settled and not buffers.is_filled(slot)

    def _replay(self) -> Endings:
        self.draft.write(self.folder, self.program)
        plan, results = plan_of(self.folder), self._results
        (task,) = plan.tasks
        with tempfile.TemporaryDirectory(prefix=".", dir=self.folder) as scratch:
            names = [buffer.name for buffer in results]
            request = SaveEndings(task.settings, dict(plan.inputs), names, RUNS, scratch)
            waiting = "note: waiting for another run on this host to end"
            reply = save_outputs(
                task, self.draft.library.chosen.device, request, lambda: self.say(waiting)
            )
            if reply.status != "ok":
                raise RunError(f"{reply.status}: {reply.reason}")
            return {
                buffer: [
                    np.memmap(request.path(buffer.name, run), np.uint8, "r") for run in range(RUNS)
                ]
                for buffer in results
            }

    def _judge(self, endings: Endings) -> None:
        files = self.draft.kernels.files
        atomic = list(dict.fromkeys(f.entry for f in files if f.program.has_atomics(f.entry)))
        varies = not all(map(_are_equal, endings.values()))
        differing = [b for b, runs in endings.items() if not _agree(b, runs, b.expected)]
        loosened = [b for b in differing if (varies or atomic) and self._loosen(b, endings[b])]
        dropped = [buffer for buffer in differing if buffer not in loosened]
        for buffer in dropped:
            buffer.expected = None
        steady = [buffer for buffer in dropped if _are_equal(endings[buffer])]
        self.is_faithful = not steady
        self.notes += self._told(loosened, [b for b in dropped if b not in steady], steady, atomic)

    def _told(
        self, loosened: list[Buffer], dropped: list[Buffer], steady: list[Buffer], atomic: list[str]
    ) -> Iterator[str]:
        varies = "from run to run" + (
            f", as the atomics of {named(atomic)} allow" if atomic else ""
        )
        rest = "Nothing is left to check."
        if self._results:
            rest = f"What can still be checked is {_names(self._results)}."
        if loosened:
            yield f"The results differ {varies}, so `atol` is wider for {_names(loosened)}."
        if steady:
            yield (
                f"In each of {RUNS} runs the sequence leaves other numbers in {_names(steady)} "
                "than the program did, so it lacks some of the program's work or data. Those have "
                f"no `expect`. {rest}"
            )
        if dropped:
            yield f"What is left in {_names(dropped)} differs {varies}, and has no `expect`. {rest}"
        elif atomic and not (loosened or steady):
            yield (
                f"There are atomics in {named(atomic)}. The results agreed in {RUNS + 1} runs, but "
                "may not in all. Remove the `expect` of any buffer that depends on their order."
            )

    def _loosen(self, buffer: Buffer, runs: list[Numbers]) -> bool:
        """Only by as much as rounding can explain."""
        due, wider = buffer.expected, dict(buffer.tolerances)
        assert due is not None
        for part in buffer.element.parts:
            needed = MARGIN * max(_excess(buffer, part, got, due) for got in runs)
            if needed > LOOSEST_SHARE * _large(_numbers(buffer, part, due)):
                return False
            if needed:
                wider[part] = wider[part][0], max(wider[part][1], _rounded_up(needed))
        buffer.tolerances = wider
        return True

    def _give_data_if_blank(self) -> None:
        """A benchmark may never fill its inputs, and zeros would pass for any kernel."""
        buffers = self.draft.buffers
        blank = [
            buffer
            for buffer in buffers
            if buffer.initial == ZEROS
            and buffers.is_an_input(buffer.slot)
            and not buffers.is_filled(buffer.slot)
            and len(_reals(buffer)) == len(buffer.element.parts)
        ]
        if not (blank and self._results) or any(np.any(b.expected) for b in self._results):
            return
        for buffer in blank:
            buffer.is_random = True
        for buffer, runs in (endings := self._replay()).items():
            buffer.expected = runs[0]
            self._set_tolerances(buffer)
        self._judge(endings)
        names = _names(blank)
        self.draft.reference = f"what the program's kernels make of random numbers in {names}"
        self.notes.append(
            f"The program has only zeros in {names} and in its results, which any kernel could "
            f"give. So the `expect` is {self.draft.reference}."
        )
