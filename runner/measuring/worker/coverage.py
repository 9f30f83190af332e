"""Finds the kernels whose mistakes a check would have let pass.

Each argument through which a kernel writes must matter to the check: without those writes, the
check must fail. The simulation shows that for a buffer that only this argument writes. Where
kernels write over each other, or through buffers that no formula describes, it cannot, and the
gap is left for a trial on the device (trials.py).
"""

import functools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from runner.backends.workspace import Workspace
from runner.measuring.records import fingerprints
from runner.measuring.records.fingerprints import Fingerprint
from runner.measuring.records.gaps import Gap, Output
from runner.measuring.records.measurements import Checks
from runner.measuring.worker.evidence import Fault, Result, fault_in, shared_fault
from runner.measuring.worker.model import Model
from runner.measuring.worker.prediction import Prediction
from runner.script.arithmetic import buffers_in
from runner.script.buffers import Array
from runner.script.paths import touches
from runner.script.steps import Compute, Copy, Fill, Read, Write, users_calls
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import Part


class Coverage:
    """For a workspace that holds what the predicted sample left."""

    def __init__(self, prediction: Prediction, workspace: Workspace) -> None:
        self.prediction = prediction
        self.workspace = workspace
        self.script = prediction.script
        self.kernels: dict[str, None] = {}  # as a set that keeps its order
        self.arguments: dict[Output, BufferArgument] = {}
        self.buffers: defaultdict[Output, dict[str, None]] = defaultdict(dict)
        self.read_back: set[str] = set()  # the buffers that the host reads
        self.consumed: set[str] = set()  # those that the device reads after it has written them
        self.copied_to: set[str] = set()
        self.covered: set[str] = set()  # those that a fill or an upload was the last to write
        self._follow()
        self._actual = functools.lru_cache(1)(lambda name: workspace.read(name).view(np.uint8))
        self._initial = functools.lru_cache(1)(lambda name: workspace.initial(name).view(np.uint8))
        # By buffer, the parts that have changed and that nothing is compared with.
        self.open = {
            name: parts
            for name, model in prediction.models.items()
            if not workspace.buffers[name].carries_token
            and (parts := list(dict.fromkeys(self._open_parts(name, model))))
        }
        self.outputs = [output for output in self.arguments if self._may_write(output)]

    def _follow(self) -> None:
        written: set[str] = set()
        sources: dict[str, str] = {}  # by its name on the host, the buffer that was last read
        for step in self.script.work():
            if isinstance(step, Read):
                self.read_back.add(step.buffer)
                sources[step.host or step.buffer] = step.buffer
                continue
            if isinstance(step, Compute):  # what the host computes with leads on, as scratch does
                used_up = {sources[name] for name in buffers_in(step.term)}
                self.read_back -= used_up
                self.consumed |= used_up
            used = touches(step, self.script.buffers)
            self.consumed |= written.intersection(t.buffer for t in used if t.access != "write")
            if isinstance(step, Fill | Write):
                self.covered.add(step.buffer)
            elif isinstance(step, Copy):
                self.copied_to.add(step.target)
                written.add(step.target)
            for call in dict.fromkeys(users_calls(step)):
                self.kernels[call.kernel.name] = None
                for argument in (b for b in call.kernel.buffers if b.access != "read"):
                    output = Output(call.kernel.name, argument.name)
                    name = call.buffers[argument.name]
                    self.arguments[output], self.buffers[output][name] = argument, None
                    written.add(name)
                    self.covered.discard(name)

    def _open_parts(self, name: str, model: Model) -> Iterator[Part]:
        final = self.prediction.finals.get(name)
        if not (
            final or any(model.regions.values()) or np.array_equal(self._actual(name), model.data)
        ):
            yield from self.workspace.buffers[name].argument.parts  # described as only read
        for region in filter(None, model.regions.values()):
            for part in region.argument.parts:
                if model.is_compared(region, part) or (final and final.is_compared(region, part)):
                    continue
                if region.argument.access == "write" or not _are_equal(
                    *(
                        part.of(region.elements(side(name)))
                        for side in (self._actual, self._initial)
                    )
                ):
                    yield part

    def _is_declared(self, output: Output) -> bool:
        """A buffer that has no `access` and no `expect` may well be an input."""
        argument = self.arguments[output]
        return argument.access == "write" or any(map(argument.expect_of, argument.parts))

    def _may_write(self, output: Output) -> bool:
        names = [n for n in self.buffers[output] if not self.workspace.buffers[n].carries_token]
        changed = (not np.array_equal(self._actual(n), self._initial(n)) for n in names)
        return bool(names) and (self._is_declared(output) or any(changed))

    def _writers(self, name: str) -> list[Output]:
        return [output for output in self.outputs if name in self.buffers[output]]

    def _is_plainly_checked(self, output: Output) -> bool:
        telling = self.prediction.telling_buffers.intersection(self.buffers[output])
        untouched = telling - self.copied_to - self.covered
        return any(self._writers(name) == [output] for name in untouched)

    def checks(self) -> Checks:
        plain = [output for output in self.outputs if self._is_plainly_checked(output)]
        sure = {out.kernel for out in self.outputs if out in plain or self._is_declared(out)}
        # The host reads other buffers, so this is the kernel's own room to work in.
        private = [
            output
            for output in self.outputs
            if self.read_back
            and self.read_back.isdisjoint(self.buffers[output])
            and output.kernel in sure
            and not self._is_declared(output)
        ]
        scratch = {name for output in private for name in self.buffers[output]} | self.consumed
        unchecked = [name for name in self.open if not self._is_scratch(name, scratch)]
        gaps = [self._without_expect(name) for name in unchecked]
        gaps += [
            self._gap(output, sure)
            for output in self.outputs
            if output not in (*plain, *private) and not set(self.buffers[output]) <= set(unchecked)
        ]
        idle = [name for name in self.kernels if all(out.kernel != name for out in self.outputs)]
        if len(idle) < len(self.kernels) or self.script.finals:
            gaps += [Gap(name, f"{name} changes no buffer, so nothing checks it.") for name in idle]
        is_verified = bool(plain if self.kernels else self.prediction.is_telling)
        return Checks(fingerprints=self._fingerprints()).with_gaps(is_verified, gaps)

    def _is_scratch(self, name: str, scratch: set[str]) -> bool:
        """Whether its effect reaches the check is then a question for the kernels that write it."""
        is_whole = len(self.open[name]) >= len(self.workspace.buffers[name].argument.parts)
        can_reach = self.prediction.is_telling and name in scratch
        return can_reach and is_whole and name not in self.read_back

    def _shown(self, name: str) -> str:
        """Swaps have renamed it, and launches that overlap have numbered copies."""
        last_names = {
            buffer: n for n, buffer in self.script.endings[self.prediction.ending].items()
        }
        return last_names.get(name, name).partition(" #")[0]

    def _without_expect(self, name: str) -> Gap:
        parts = ", ".join(part.dotted(self._shown(name)) for part in self.open[name])
        kernels = " or ".join(dict.fromkeys(output.kernel for output in self._writers(name)))
        written = f"what {kernels} leaves in {parts}" if kernels else f"what is left in {parts}"
        return Gap(parts, f"No `expect` gives {written}. Write one, or use `launchlab approve`.")

    def _gap(self, output: Output, sure: set[str]) -> Gap:
        kernel, names = output.kernel, self.buffers[output]
        shown = ", ".join(dict.fromkeys(map(self._shown, names)))
        # Integers may end as zeros, as a search's frontier does, and still have led the way.
        is_real = any(part.dtype.kind == "f" for part in self.arguments[output].parts)
        is_mixed = any(self._writers(name) != [output] for name in names)
        fault = self.prediction.fault_of(output, list(names))
        if is_real and not fault and (fault := self._fault_found(output)) == Fault.VANISHED:
            fault = None if is_mixed else fault  # another kernel may have cleared it
        partly_covered = self.covered & self.prediction.telling_buffers
        leading_on = self.consumed | self.copied_to | partly_covered
        may_reach = is_mixed or not leading_on.isdisjoint(names)
        can_try = may_reach and self.prediction.is_telling and not (fault and is_real)
        problem = (
            f"The check would pass without what {kernel} writes to {shown}. Use data that it "
            "changes, and let its result reach a buffer that has an `expect`."
        )
        if fault:
            problem = (
                f"What {kernel} writes to {shown} has {fault}, as a wrong kernel's result would. "
                f"Use {REMEDIES[fault]}."
            )
        is_declared = self._is_declared(output)
        return Gap(shown, problem, output if can_try else None, not is_declared, kernel in sure)

    def _fault_found(self, output: Output) -> Fault | None:
        """In what the device left, where no formula gives that."""
        faults = []
        for name in (name for name in self.buffers[output] if name in self.open):
            argument = self.workspace.buffers[name].argument
            elements = self._actual(name).view(argument.dtype)
            results = [
                Result(p.of(elements), *argument.tolerances(p), False) for p in argument.parts
            ]
            faults.append(fault_in(results, self.prediction.expects_infinity))
        return shared_fault(faults)

    def _fingerprints(self) -> str | None:
        """Of what nothing else checks. One round's are enough."""
        if not (self.open and self.workspace.check_signatures) or self.prediction.may_vary:
            return None
        made = []
        for name, parts in self.open.items():
            argument = self.workspace.buffers[name].argument
            elements = self._actual(name).view(argument.dtype)
            for part in (part for part in argument.parts if part in parts):
                how = *argument.tolerances(part), argument.period
                made.append(Fingerprint.of(part.dotted(self._shown(name)), part.of(elements), *how))
        return fingerprints.as_text(made)


REMEDIES = {
    Fault.OVERFLOWED: "fewer passes or smaller numbers",
    Fault.LEVELLED: "fewer passes, or data that does not end as one number all over",
    Fault.VANISHED: "fewer passes, or an `init` that leads to results above `atol` and zero",
}


def _are_equal(first: Array, second: Array) -> bool:
    return np.array_equal(first, second, equal_nan=True)
