"""Tests shared memory for what a script needs of it, where no standard promises that."""

from collections.abc import Iterable
from dataclasses import replace

from runner.backends.base import Backend
from runner.backends.workspace import Workspace
from runner.errors import Unsupported, WrongResult
from runner.measuring.engines import engine_for
from runner.measuring.engines.engine import Engine
from runner.measuring.records.requests import Handshake
from runner.script import mailbox
from runner.script.buffers import Buffer, Call, Polling
from runner.script.helpers import Role, helper_kernel
from runner.script.layout import lay_out
from runner.script.round_trips import Await, Receive, Send, Word
from runner.script.script import Lane, Script
from runner.script.steps import Finish, Flush, Launch, Step
from runner.settings.schema import Queue

EXCHANGES, TIMINGS = 3, 3
PATIENCE_NS = 2 * 10**7  # how long the resident kernel of a slow device waits for a request
WORD = Word("box")
INCREMENT = Launch(Call(helper_kernel(Role.INCREMENT, mailbox.BOX, group=1), {"box": "box"}))
FAILURES = {
    Polling.NONE: "the host and a kernel do not share {} here, even after a wait",
    Polling.BY_HOST: "without a wait, the host does not see a kernel's writes to {} here",
    Polling.BY_BOTH: "a running kernel and the host do not see each other's writes to {} here",
}


class Handshakes:
    """Each test runs once for a device. Its answer goes, through the host, to later workers."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._passed: dict[tuple[str, str], bool] = {}

    @property
    def known(self) -> list[Handshake]:
        return [Handshake(*test, passed) for test, passed in self._passed.items()]

    def learn(self, earlier: Iterable[Handshake]) -> None:
        self._passed |= {(known.allocation, known.polling): known.passed for known in earlier}

    def require(self, workspace: Workspace) -> None:
        """Raises Unsupported unless each buffer can be used as its script will use it."""
        for name, buffer in workspace.buffers.items():
            memory = workspace.memories[name]
            if not buffer.direct or (memory.promised and buffer.polling == Polling.NONE):
                continue
            if (test := (memory.kind, buffer.polling.value)) not in self._passed:
                self._passed[test] = self._passes(buffer)
            if not self._passed[test]:
                remedy = "" if buffer.memory == "coherent" else ": try memory=coherent"
                raise Unsupported(FAILURES[buffer.polling].format(memory.kind) + remedy)

    def _passes(self, like: Buffer) -> bool:
        box = Buffer(mailbox.BOX, like.memory, direct=True, polling=like.polling)
        box = replace(box, needs_map_or_flags=like.needs_map_or_flags)
        if like.polling == Polling.BY_BOTH:
            script = mailbox.resident_script(like.memory, self._patience(box))
        else:
            script = _round_trip(like.polling)
        try:
            self._engine(replace(script, buffers={"box": box})).run(EXCHANGES)
        except WrongResult:
            self._require_that_kernels_run()
            return False
        return True

    def _patience(self, box: Buffer) -> int:
        """The usual number of polls, unless those would take this device long."""
        usual = mailbox.usual_patience(self.backend.info.is_gpu)
        for polls in (usual // 10**power for power in (4, 3, 2, 1)):
            engine = self._engine(Script({"box": box}, [Lane([mailbox.serve(polls), Finish()])]))
            if (spent_ns := min(engine.times(1)[0] for _ in range(TIMINGS))) > PATIENCE_NS:
                return max(int(polls * PATIENCE_NS // spent_ns), 1)
        return usual

    def _require_that_kernels_run(self) -> None:
        """Or else it is not the memory that is at fault."""
        buffers = {"box": Buffer(mailbox.BOX, "device")}
        engine = self._engine(Script(buffers, [Lane([INCREMENT, Finish()])]))
        engine.run(1)
        if engine.workspace.read("box")[0] != 1:
            raise WrongResult("the device accepted a kernel, and did not run it")

    def _engine(self, script: Script) -> Engine:
        workspace = Workspace(self.backend, script, Queue(), check_signatures=False)
        return engine_for(self.backend.spec, "native")(workspace, lay_out(script))


def _round_trip(polling: Polling) -> Script:
    reply: list[Step] = [Finish(), Receive(WORD)]
    if polling == Polling.BY_HOST:
        reply = [Flush(), Await(WORD, mailbox.SPIN_LIMIT_NS), Finish()]
    # Some drivers compile at the first launch, which must not count against the spin's limit.
    first = [INCREMENT, Finish()]
    return Script({}, [Lane([Send(WORD), INCREMENT, *reply])], prologue=first, epilogue=[Finish()])
