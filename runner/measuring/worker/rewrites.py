"""Holds a rewritten loop to the loop as it is written, which is itself held to its `expect`.

The loop as written runs first, in a workspace of its own, once for each version of the inputs. That
gives the replies which are due, so a strategy is checked even for a kernel that has no `expect`.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from runner.backends.base import Backend
from runner.backends.workspace import QueuePool, Workspace
from runner.errors import Unsupported, WrongResult
from runner.measuring.engines.engine import Engine
from runner.measuring.records.measurements import Checks
from runner.measuring.records.phases import Phase, announced
from runner.measuring.worker import counting
from runner.measuring.worker.checking import Checker, GuardChecker
from runner.measuring.worker.prediction import Prediction, poison
from runner.programs.sources import (
    is_compiled,
    leaves_groups_open,
    may_keep_state,
    may_vary,
    users_kernels,
)
from runner.script import state
from runner.script.buffers import Array, Life
from runner.script.layout import lay_out
from runner.script.paths import LAUNCH_COUNT
from runner.script.requests import VERSIONS, Expectation, checked_replies, inputs_of, replies_of
from runner.script.round_trips import Gather, NextRequest
from runner.script.script import Script
from runner.script.thin import ThinWrapper
from runner.script.wrapper import Wrapper
from runner.settings.schema import Config


def _launch_counts(rows: Array, engine: Engine) -> list[int]:
    column = engine.layout.columns.get(LAUNCH_COUNT)
    return [] if column is None else list(rows[:, column].tolist())


class Reference:
    """What the loop as written leaves, after a request of each version from the initial data."""

    @announced(Phase.REFERENCE)
    def __init__(
        self,
        rewritten: Script,
        config: Config,
        backend: Backend,
        engine_type: type[Engine],
        check_signatures: bool,
        pool: QueuePool | None = None,
    ) -> None:
        script = rewritten.as_written
        assert script
        self.script = script = state.with_reset(script) if config.reset else script
        with announced(Phase.SET_UP):
            workspace = Workspace(backend, script, config.queue, check_signatures, pool)
        self.workspace = workspace
        prediction = Prediction(script, backend.inputs)
        self.outputs = prediction.outputs if state.is_repeatable(script) else set()
        self.written = {name for name, access in state.uses(script) if access != "read"}
        self.has_versions = bool(checked_replies(rewritten))  # or else only the last is kept
        self.carried = [] if config.reset else state.carried(script)
        self.start_afresh(workspace)
        engine = engine_type(workspace, lay_out(script))
        replies = (name for name in replies_of(script) if name not in rewritten.unread)
        arrived: dict[str, list[Array]] = {name: [] for name in replies}
        self.launch_counts: list[int] = []  # of each request, where the device ends a loop
        for version in range(VERSIONS):
            self.launch_counts += _launch_counts(self._request(engine, version), engine)
            for name, versions in arrived.items():
                if not self.has_versions:
                    versions.clear()
                versions.append(workspace.incoming(name).view(np.uint8).copy())
        workspace.check_guards()
        self.replies = {
            name: Expectation(np.array(versions), prediction.steady_numbers(name, on_host=True))
            for name, versions in arrived.items()
        }
        self.buffers = {
            name: Expectation(
                workspace.read(name).view(np.uint8)[None], prediction.steady_numbers(name)
            )
            for name in self.written
        }
        kernels = users_kernels(script, backend.inputs)
        self.may_vary = any(may_vary(kernel, backend.inputs) for kernel in kernels)
        readable = (kernel for kernel in kernels if not is_compiled(kernel))
        has_variables = any(may_keep_state(kernel, backend.inputs) for kernel in readable)
        if self.has_versions and not self.carried and (has_variables or not config.reset):
            self._check_for_leftovers(engine, has_variables)

    def _request(self, engine: Engine, version: int) -> Array:
        for name in (name for name, buffer in self.script.buffers.items() if buffer.variation):
            self.workspace.varied_bytes(name)[:] = self.workspace.versions(name)[version]
        return engine.run(1)

    def _check_for_leftovers(self, engine: Engine, has_variables: bool) -> None:
        """A reply that keeps parts of the last one cannot be told from a stale one."""
        for version in range(1, VERSIONS):
            self.start_afresh(self.workspace)
            self._request(engine, version)
            for name, reply in self.replies.items():
                received = self.workspace.incoming(name)
                if not reply.difference(received, version):
                    continue
                if has_variables:
                    raise Unsupported(
                        f"the reply in {name} depends on more than the request, and the source has "
                        "variables that no reset restores: pass those as a buffer"
                    )
                if name in self.outputs:
                    raise Unsupported(
                        f"the reply in {name} depends on more than the request, as it does when a "
                        "kernel writes only some elements: use reset=true. If that is only "
                        "rounding, raise its rtol or atol"
                    )

    def start_afresh(self, workspace: Workspace) -> None:
        for name in self.script.buffers:
            workspace.reset(name)
            if (incoming := workspace.memories[name].incoming) is not None:
                incoming[:] = 0
        for name in self.outputs:
            poison(workspace, name)


class LaterChecker:
    """Makes its checker only once the samples are over.

    A reference has buffers of its own, with which an allocation would cost less than it does alone.
    """

    def __init__(self, make: Callable[[], "RewriteChecker"]) -> None:
        self._make = make

    @functools.cached_property
    def made(self) -> "RewriteChecker":
        return self._make()

    def poison_outputs(self) -> None:
        """The check runs the loop again, from fresh data."""

    def check(self, samples: int) -> Checks:
        return self.made.check(samples)


class RewriteChecker:
    """Does for a rewritten script what a Checker does for any other. Raises WrongResult."""

    def __init__(
        self,
        config: Config,
        script: Script,
        reference: Reference,
        workspace: Workspace,
        engine_type: type[Engine],
    ) -> None:
        self.config = config
        self.script = script
        self.reference = reference
        self.workspace = workspace
        self.engine_type = engine_type
        if script.allocates:  # its samples are over, and what they left is yet to be looked at
            return
        self._try_open_groups()
        reference.start_afresh(workspace)
        # A reply that depends on all earlier requests is checked only in the run from fresh data.
        if reference.has_versions and not reference.carried:
            workspace.replies = reference.replies

    def _try_open_groups(self) -> None:
        """A kernel that can tell its work-groups may rightly compute something else in one."""
        kernels = (call.kernel for call in self.script.calls())
        wrappers = (k for k in kernels if isinstance(k, Wrapper) and not isinstance(k, ThinWrapper))
        calls = (call for wrapper in wrappers for call in wrapper.calls)
        inputs = self.workspace.backend.inputs
        if call := next((c for c in calls if leaves_groups_open(c.kernel, inputs)), None):
            try:
                self._check_from_fresh_data()
            except WrongResult:
                raise Unsupported(
                    f"{call.place} gives other results in one work-group than in those that the "
                    f"driver chose: set its local_size to {list(call.kernel.global_size)}"
                ) from None

    def poison_outputs(self) -> None:
        for name in self.reference.outputs:
            poison(self.workspace, name)

    def check(self, samples: int) -> Checks:
        reference, workspace = self.reference, self.workspace
        workspace.check_guards()
        checks = self._check_as_written()
        self._check_from_fresh_data()
        if self.script.launches and not any(isinstance(s, Gather) for s in self.script.work()):
            in_order = self.config.queue.name == "in_order"
            counting.check_count(
                self.script, self.script.launches, in_order, workspace, self.engine_type
            )
        fresh = any(reply.shows_stale_replies for reply in workspace.replies.values())
        checks = replace(checks, foreknowledge=self.script.foreknowledge)
        if not reference.replies or not any(isinstance(s, NextRequest) for s in self.script.work()):
            return checks
        why = None if fresh else self._why_replies_alike()
        return replace(checks, replies_differ=fresh, why_replies_alike=why)

    def _why_replies_alike(self) -> str:
        reference, buffers = self.reference, self.script.buffers
        replies = " and ".join(reference.replies)
        varied = " and ".join(name for name, buffer in buffers.items() if buffer.variation)
        if self.script.allocates:
            return "the loop allocates, so its reply is checked only after the samples"
        if not reference.has_versions:
            return (
                "the request and its reply are past 256 MiB, so the inputs do not vary, and "
                f"{replies} is checked only after the samples"
            )
        if carried := " and ".join(reference.carried):
            return (
                f"{carried} may keep data from one request to the next. Set reset=true, or give "
                "`access: write` to a buffer that the kernels write before they read it"
            )
        if not any(reply.comparisons for reply in reference.replies.values()):
            return (
                f"atomics or compiled code may rightly leave other numbers in {replies} each time. "
                "Give it an `expect`"
            )
        if varied:
            return f"the reply in {replies} is the same for other data in {varied}"
        if reference.script.has_jumps:
            return "the inputs of a loop that the device ends do not vary"
        if any(buffer.life == Life.NEVER for buffer in buffers.values()):
            return "each of them sends the same `data`, and so is due the same reply"
        if not (sent := " or ".join(inputs_of(reference.script))):
            return "the host sends no input. Begin with a write of one that has `init: random`"
        return f"no input varies. Give {sent} `init: random`"

    def _check_as_written(self) -> Checks:
        """On the data that the samples left, so that it shows whether they used it up."""
        script, workspace = self.reference.script, self.reference.workspace
        for name, buffer in script.buffers.items():
            workspace.reset(name)
            if name in self.reference.written and not buffer.variation:
                workspace.write(name, self.workspace.read(name))
        return Checker(
            self.config, script, script.launches, workspace, self.engine_type
        ).check_work()

    def _check_from_fresh_data(self) -> None:
        reference, workspace = self.reference, self.workspace
        reference.start_afresh(workspace)
        workspace.requests += -workspace.requests % VERSIONS
        engine = self.engine_type(workspace, lay_out(self.script))
        counts = _launch_counts(engine.run(VERSIONS), engine)
        workspace.check_guards()
        for made, due in zip(counts, reference.launch_counts, strict=True):
            if made != due and not reference.may_vary:
                raise WrongResult(
                    f"the loop ended after {made:,} launches, and as it is written after {due:,}"
                )
        lasting = {n: due for n, due in reference.buffers.items() if self.script.buffers[n].lasts}
        original = "as it is written"
        remedy = "If that may vary, as rounding can, raise its rtol or atol"
        if self.script.allocates:
            original = "with no `alloc` in it"
            remedy = f"Fill a new buffer first if kernels write only some of it. {remedy}"
        for text, expectations, fetch in (
            ("the host's copy of", reference.replies, workspace.incoming),
            ("buffer", lasting, workspace.read),
        ):
            for name, expected in expectations.items():
                if difference := expected.difference(fetch(name), -1):
                    raise WrongResult(
                        f"{text} {name} {difference}, which the loop {original} gives. {remedy}"
                    )


AnyChecker = Checker | GuardChecker | RewriteChecker | LaterChecker
