"""A SYCL device. dpctl serves a cell where it can, and the C++ part where it cannot."""

from runner.backends.base import Backend
from runner.backends.sycl.sources import Compiled
from runner.backends.sycl.through_cpp import ThroughCpp
from runner.backends.sycl.through_dpctl import ThroughDpctl
from runner.errors import Unsupported
from runner.script.buffers import Call
from runner.script.script import Script
from runner.script.steps import (
    Callback,
    Copy,
    Fill,
    HostTask,
    Launch,
    Map,
    Prefetch,
    Replay,
    Rows,
    Step,
    calls_of,
)
from runner.settings.inputs.files import SYCLS_SUFFIX
from runner.settings.schema import Queue

DPCTLS_LONGEST_PATTERN = 16  # bytes


class Sycl(ThroughDpctl):
    """One open device."""

    def serving(self, script: Script, queue: Queue) -> Backend:
        self.require("device", "USM, which the SYCL backend needs")
        steps = [*script.prologue, *script.work()]
        for step in (step for step in steps if isinstance(step, Map)):
            if not script.buffers[step.buffer].has_accessors:
                remedy = "use memory=accessor, access=copy or access=direct, or a read and a write"
                raise Unsupported(f"SYCL's USM is not mapped: {remedy}")
            if any(isinstance(other, Replay) for other in steps):
                remedy = "use access=copy, or dispatch=enqueue"
                raise Unsupported(f"a buffer in a SYCL graph takes no host accessor: {remedy}")
            if not step.blocking:
                raise Unsupported(
                    "a host accessor always blocks: use sync=finish, or a blocking map"
                )
        for other in steps:
            self._check_memory(other, script)
        if queue.profiling and queue.skips_events:
            raise Unsupported("timestamps come from events: set queue.profiling=false")
        if purpose := self._beyond_dpctl(script, steps, queue):
            return ThroughCpp(self, purpose, with_events=not queue.skips_events)
        return self

    def _check_memory(self, step: Step, script: Script) -> None:
        is_rectangle = isinstance(step, Rows) and step.pitch
        if (is_rectangle or isinstance(step, Prefetch)) and script.has_accessors:
            raise Unsupported("SYCL's rectangles and prefetches are of USM: use another `memory`")
        if isinstance(step, Prefetch) and "shared" not in script.buffers[step.buffer].memory:
            raise Unsupported("SYCL prefetches only shared USM: use memory=shared")
        if is_rectangle and isinstance(step, Copy) and self._is_opencl:
            raise Unsupported(
                "on OpenCL devices, SYCL copies a rectangle with a kernel that only its own "
                "compiler can build: use backend=opencl"
            )

    def _beyond_dpctl(self, script: Script, steps: list[Step], queue: Queue) -> str | None:
        if script.has_accessors:
            return "memory=accessor"
        if queue.skips_events:
            return "queue.events=false"
        if purpose := next(filter(None, map(_purpose_of, steps)), None):
            return purpose
        for call in (call for step in steps for call in calls_of(step)):
            if call.kernel.source.endswith(SYCLS_SUFFIX):
                program: Compiled = self.program(call.kernel)
                if not program.takes_only_values_and_pointers:
                    return "a kernel that takes accessors or local memory"
        return None


def _purpose_of(step: Step) -> str | None:
    if isinstance(step, Fill) and (step.after or len(step.pattern) > DPCTLS_LONGEST_PATTERN):
        return f"a fill that has `after`, or over {DPCTLS_LONGEST_PATTERN} bytes in its pattern,"
    if isinstance(step, Prefetch) and (step.after or step.to_host):
        return "a prefetch that has `after`, or goes to the host,"
    if isinstance(step, Rows) and step.pitch:
        return "a rectangle"
    if isinstance(step, Launch) and _computes_a_field(step.call):
        return "a struct with a field from `compute`"
    return {Replay: "a SYCL graph", Callback: "a host task", HostTask: "a host task"}.get(
        type(step)
    )


def _computes_a_field(call: Call) -> bool:
    return any("." in part for part in call.computed)


BACKEND = Sycl
