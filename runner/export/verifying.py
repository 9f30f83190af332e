"""An exported program's data, and its checks. NumPy works out beforehand what is due."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runner.backends.writing import Writer
from runner.measuring.worker.comparing import poisoned
from runner.measuring.worker.model import Model
from runner.measuring.worker.prediction import Prediction
from runner.programs import c_text
from runner.programs.c_text import plus
from runner.script import state
from runner.script.data import initial_data
from runner.script.paths import touches
from runner.script.requests import VERSIONS, Comparison, checked_replies, versions_of
from runner.script.round_trips import CheckReply, Produce
from runner.script.script import Lane, Script
from runner.script.steps import Launch, Read, Step
from runner.settings.arguments.buffer import all_expecting
from runner.settings.inputs.files import STORED_NAME

THIS_VERSION = f"(requests - 1) % {VERSIONS}"
ONE_SAMPLE = ["begin_samples();", "sample();", "end_samples();"]


def _launch_by_launch(script: Script) -> Script:
    """A simulation takes a repeated launch for one."""
    steps: list[Step] = []
    for step in script.work():
        if isinstance(step, Launch) and step.count > 1:
            steps += [_without_files(step)] * step.count
        else:
            steps.append(step)
    return replace(script, lanes=[Lane(steps)], once=None, before=())


def _read_and_freed(script: Script) -> list[str]:
    """The buffers whose last contents only the host's copy still has."""
    last = {t.buffer: step for step in script.work() for t in touches(step, script.buffers)}
    return [
        name
        for name, step in last.items()
        if isinstance(step, Read) and not script.buffers[name].lasts
        if step.host in (None, name) and step.nbytes in (None, script.buffers[name].nbytes)
    ]


def _without_files(step: Launch) -> Launch:
    """A data file gives what the first launch leaves, and not what the later ones make of that."""
    kernel = step.call.kernel
    parts = ((b, part) for b in kernel.buffers for part in b.parts)
    files = {p.dotted(b.name): None for b, p in parts if STORED_NAME.match(b.expect_of(p) or "")}
    kernel = replace(kernel, args=all_expecting(kernel.args, files))
    return replace(step, call=replace(step.call, kernel=kernel))


class Verifier:
    """Writes what restores the buffers and checks them. `replies_differ` is the cell's column."""

    def __init__(self, writer: Writer, replies_differ: bool) -> None:
        self.writer = writer
        self.replies_differ = replies_differ
        script = self.script = writer.cell.script
        written = script.as_written or script
        # Where one sample is many passes over data that changes, one pass is checked by itself.
        is_sample_foreseen = not script.check and state.is_repeatable(written)
        self.once = script.single_pass if script.once and not is_sample_foreseen else None
        foreseen = self.once or (written if is_sample_foreseen else _launch_by_launch(written))
        self.prediction = Prediction(foreseen, writer.cell.inputs)
        self.has_checks = bool(script.check)  # whether anything is compared at all
        self.untimed: dict[Step, list[str]] = {}
        self._due: dict[str, str] = {}  # for each reply, where its versions are kept
        for name in (name for name, buffer in script.buffers.items() if buffer.variation):
            self.untimed[Produce(name)] = [self._produce(name)]
        if script.as_written and (writer.cell.config.reset or not state.carried(written)):
            self.untimed |= {
                CheckReply(name): self._check_reply(name) for name in checked_replies(script)
            }

    def _file(self, name: str, role: str, data: bytes) -> str:
        return self.writer.add_file("data", f"{name} {role}", ".bin", data)

    def set_up(self) -> Iterator[str]:
        for name, buffer in self.script.buffers.items():
            if buffer.has_host_copies:
                how = f"{buffer.host_memory}_bytes, {buffer.host_offset}"
                yield f"add_host_copies(&{self.writer.buffers[name]}, {how});"
            if self._keeps_its_value(name):
                yield self._restore(name)

    def _keeps_its_value(self, name: str) -> bool:
        """A signal's word counts its thread's samples, from the first to the last."""
        return self.script.buffers[name].carries_token and not self.script.check

    def _restore(self, name: str) -> str:
        data = initial_data(self.script.buffers[name], self.writer.cell.inputs).view(np.uint8)
        file = self._file(name, "initial", data.tobytes()) if data.any() else "NULL"
        return f"restore(&{self.writer.buffers[name]}, {file});"

    def restore_all(self) -> Iterator[str]:
        yield from (
            self._restore(name) for name in self.script.buffers if not self._keeps_its_value(name)
        )
        yield from ["token = 0;"] if self.script.check else []

    def _produce(self, name: str) -> str:
        writer, buffer = self.writer, self.script.buffers[name]
        assert buffer.variation
        versions = versions_of(buffer, writer.cell.inputs)
        made = f"read_data({self._file(name, 'versions', versions.tobytes())}, {versions.size})"
        kept, size = (
            writer.declare("char *", writer.name(name, "_versions"), made),
            versions.shape[1],
        )
        start = plus(f"{writer.buffers[name]}.outgoing", buffer.variation.part.start)
        return f"memcpy({start}, {kept} + {THIS_VERSION} * {size}, {size});"

    def _how(self, name: str, comparison: Comparison) -> str:
        """A variable with its `struct comparison`."""
        count, writer = len(comparison.mask), self.writer
        mask = "NULL"
        if not comparison.mask.all():
            mask = f"read_mask({self._file(name, 'mask', comparison.mask.tobytes())}, {count})"
        fields = {"mask": mask, "start": comparison.start, "count": count}
        fields |= {"size": comparison.dtype.itemsize, "kind": f"'{comparison.dtype.kind}'"}
        fields |= {key: float(getattr(comparison, key)) for key in ("rtol", "atol", "period")}
        given = c_text.listed(
            f".{key} = {value}" for key, value in fields.items() if value not in (0, "NULL")
        )
        return writer.declare_once(
            "struct comparison", name, "_tolerance", f"(struct comparison){{{given}}}"
        )

    def _check_reply(self, name: str) -> list[str]:
        writer, size = self.writer, self.script.buffers[name].nbytes
        made = f"pageable_bytes({VERSIONS * size})"
        due = self._due[name] = writer.declare("char *", writer.name(name, "_replies"), made)
        what = c_text.string(f"the reply in {name}")
        arguments = f"{what}, {writer.buffers[name]}.incoming, {due} + {THIS_VERSION} * {size}"
        comparisons = self.prediction.steady_numbers(name, on_host=True)
        return [
            f"if (knows_replies)\n    expect({arguments}, {self._how(name, how)});"
            for how in comparisons
        ]

    def verify(self) -> Iterator[str]:
        prediction, script = self.prediction, self.script
        yield "restore_all();"
        for name in sorted(prediction.outputs):
            byte = poisoned(replace(script.buffers[name].argument, length=1))[0]
            yield f"poison(&{self.writer.buffers[name]}, {byte:#x});"
        yield from ["one_pass();"] if self.once else ONE_SAMPLE
        if not (script.check and not self.once):  # or else its own steps change what kernels read
            for name, model in prediction.models.items():
                yield from self._expect(name, model, on_host=False)
            for name, model in prediction.fetched.items():
                yield from self._expect(name, model, on_host=True)
        yield from self._finals()
        yield from self._learn_replies()

    def _finals(self) -> Iterator[str]:
        script = self.prediction.script
        read_last = {*script.outputs, *_read_and_freed(self.script)}
        for ending in range(len(script.endings)) if script.finals else ():
            lines: list[str] = []
            for name, model in self.prediction.finals_after(ending).items():
                lines += self._expect(name, model, on_host=False)
                lines += self._expect(name, model, on_host=True) if name in read_last else ()
            if len(script.endings) > 1:
                lines = [f"if (ending == {ending}) {{", *c_text.indented(lines), "}"]
            yield from lines

    def _expect(self, name: str, model: Model, on_host: bool) -> Sequence[str]:
        buffer, identifier = self.script.buffers[name], self.writer.buffers[name]
        if name in self.script.unread if on_host else not buffer.lasts:
            return []
        if not any(model.regions.values()) or not (
            comparisons := model.comparisons(buffer.argument, True)
        ):
            return []
        self.has_checks = True
        due = f"read_data({self._file(name, 'due', model.data.tobytes())}, {buffer.nbytes})"
        head = f"expect_on_device({c_text.string(f'buffer {name}')}, &{identifier}"
        if on_host:
            head = (
                f"""expect({c_text.string(f"the host's copy of {name}")}, {identifier}.incoming"""
            )
        return [f"{head}, {due}, {self._how(name, how)});" for how in comparisons]

    def _learn_replies(self) -> Iterator[str]:
        if not self._due:
            return
        self.writer.declarations.append("static int knows_replies;")
        keeps, alike = [], []
        for name, due in self._due.items():
            size, buffer = self.script.buffers[name].nbytes, self.writer.buffers[name]
            keeps.append(f"memcpy({due} + {THIS_VERSION} * {size}, {buffer}.incoming, {size});")
            alike.append(f"!memcmp({due}, {due} + {size}, {size})")
        twice = [*ONE_SAMPLE, f"requests += {VERSIONS - 1};", *ONE_SAMPLE]
        yield ""
        yield "/* Each timed reply is held to the second of two to the same request. */"
        yield f"for (int version = 0; version < {VERSIONS}; version++) {{"
        yield from c_text.indented([*twice, *keeps])
        yield "}"
        if self.replies_differ:
            yield f"if ({' && '.join(alike)})"
            yield '    fail("wrong result: different requests get the same reply");'
        yield "knows_replies = 1;"
