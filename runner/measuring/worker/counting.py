"""An untimed pass that shows every launch ran, and had ended when the clock stopped.

It runs the cell's own script with a counting kernel in the place of the cell's. The launches that a
faulty script would fail to wait for are made slow, and their status is asked for once the clock has
stopped.
"""

import resource
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from runner.backends.workspace import Workspace
from runner.errors import WrongResult
from runner.measuring.engines.engine import Engine
from runner.script.buffers import Buffer, Call
from runner.script.helpers import Role, helper_kernel, scalar, words
from runner.script.layout import lay_out
from runner.script.parts import each_queue
from runner.script.paths import without_jumps
from runner.script.script import Lane, Script
from runner.script.steps import Command, Finish, Launch, Replay, Status, Step, calls_of, launches_in

COUNTER = "launch counter"
COUNTER_WORDS = words("counter", 2)  # the count, and a word that keeps the delay from being dropped
# Steps that keep a kernel running for about half a millisecond.
CPU_DELAY, GPU_DELAY = 300_000, 60_000
PAST_A_TIME_SLICE = 20 * CPU_DELAY
# So long a pass is costly, and cells that differ only in their kernels need it only once.
_seen_to_wait: set[int] = set()


def check_count(
    script: Script, launches: int, in_order: bool, workspace: Workspace, engine_type: type[Engine]
) -> None:
    workspace.add(COUNTER, Buffer(COUNTER_WORDS, "device"))
    is_gpu = workspace.backend.info.is_gpu

    def counting_lanes(delay: int) -> list[Lane]:
        stand_ins = _StandIns(counting_call(0), counting_call(delay), in_order, script)
        return [stand_ins.lane(lane.flat, number) for number, lane in enumerate(script.lanes)]

    def run_pass(lanes: list[Lane]) -> bool:
        """Returns whether this thread was put off its core while there was a launch to watch."""
        layout = lay_out(replace(script, lanes=lanes))
        engine, preemptions = engine_type(workspace, layout), _preemptions()
        (row,) = engine.run(1)
        was_preempted = _preemptions() > preemptions
        statuses = [step for lane in lanes for step in lane.after if isinstance(step, Status)]
        if unfinished := sum(not row[layout.columns[status.name]] for status in statuses):
            raise WrongResult(
                f"the clock stopped while launches were still running ({unfinished} seen)"
            )
        return was_preempted and bool(statuses)

    was_preempted = run_pass(counting_lanes(GPU_DELAY if is_gpu else CPU_DELAY))
    if (count := int(workspace.read(COUNTER)[0])) != launches:
        raise WrongResult(f"{count} launches ran in a sample of {launches}")
    # On a busy host, a CPU's kernel may take this thread's core, and end before anyone can ask.
    if was_preempted and not is_gpu:
        lanes = counting_lanes(PAST_A_TIME_SLICE)
        steps = hash((type(workspace.backend), engine_type, in_order, repr(lanes)))
        if steps not in _seen_to_wait:
            run_pass(lanes)
            _seen_to_wait.add(steps)


def _preemptions() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw


def counting_call(delay: int) -> Call:
    kernel = helper_kernel(Role.COUNT, COUNTER_WORDS, scalar("delay", delay))
    return Call(kernel, {"counter": COUNTER})


@dataclass(frozen=True)
class _StandIns:
    """Rewrites a script's lanes to count."""

    quick: Call
    slow: Call
    in_order: bool
    script: Script

    def lane(self, lane: Lane, number: int) -> Lane:
        # The stand-ins compute nothing that could end a loop.
        lane = replace(lane, timed=without_jumps(lane.timed))
        steps = [*lane.before, *lane.timed]
        counted = {i: s for i, s in enumerate(steps) if isinstance(s, Command) and launches_in(s)}
        last_in_queue = set({command.queue: index for index, command in counted.items()}.values())
        # Out of order, a wait for the last launch says nothing of the first.
        slow = last_in_queue if self.in_order else last_in_queue | set(list(counted)[:1])
        watched = last_in_queue if self.in_order else set(counted)
        if self.script.polls:  # it sees the kernel's write, which the driver may not have noticed
            watched = set()
        statuses: list[Step] = []

        def rewritten(part: Sequence[Step], first: int) -> Iterator[Step]:
            for index, step in enumerate(part, first):
                if index not in counted:
                    yield step
                    continue
                command = counted[index]
                if index in watched:
                    event = ("watched", index) if command.event is None else command.event
                    command = replace(command, event=event)
                    statuses.append(Status(f"complete {number} {index}", after=(event,)))
                yield from self._counting(command, self.slow if index in slow else self.quick)

        before = list(rewritten(lane.before, 0))
        timed = list(rewritten(lane.timed, len(lane.before)))
        return Lane(timed, before, [*statuses, *each_queue(Finish, self.script.queues)])

    def _counting(self, command: Command, last: Call) -> Iterator[Step]:
        """As many launches, of which only the last may be slow."""
        if isinstance(command, Replay):
            helpers = [call for call in calls_of(command) if call.helper]
            calls = *[self.quick] * (launches_in(command) - 1), last, *helpers
            yield replace(command, body=tuple(map(Launch, calls)), until=None, rounds=1)
        elif isinstance(command, Launch):
            if command.count > 1:
                yield replace(command, call=self.quick, count=command.count - 1, event=None)
            yield replace(command, call=last, count=1)
