"""Answers requests from standard input on a descriptor that no driver prints to."""

import json
import os
import sys
import traceback
from dataclasses import replace

from runner import backends
from runner.errors import DriverError, KernelError, LoadError, Overrun, Unsupported, WrongResult
from runner.importing import lasting_imports
from runner.measuring import wire
from runner.measuring.records.requests import (
    Conclude,
    Describe,
    Hold,
    ListDevices,
    Measure,
    Nudge,
    OpenDevice,
    Reply,
    Request,
    SaveEndings,
    SaveOutputs,
    Selection,
    TakeTurns,
    Try,
)
from runner.measuring.worker.kept_simulations import SHELF
from runner.measuring.worker.measure import Bench
from runner.measuring.worker.orphans import die_with
from runner.measuring.worker.outputs import OutputSaver, save_endings
from runner.measuring.worker.start_up import measure_start_up
from runner.measuring.worker.trials import Trials
from runner.programs.sources import sees_its_groups
from runner.settings.inputs.arrays import Content
from runner.settings.keys.reading import read
from runner.settings.schema import Kernel


class Server:
    """A worker's state between requests."""

    def __init__(self) -> None:
        self.inputs: dict[str, Content] = {}
        self.bench: Bench | None = None
        self.trials: Trials | None = None

    def serve(self, request: Request) -> Reply:
        match request:
            case ListDevices(backend):
                with lasting_imports():
                    driver = backends.load(backend)
                listing = driver.find_devices()
                devices = [info for info, _ in listing.usable]
                return Reply(selection=Selection("ok", devices, skipped=listing.skipped))
            case OpenDevice(backend, slot, simulations):
                SHELF.folder = simulations
                with lasting_imports():
                    driver = backends.load(backend)
                self.bench = Bench(driver.open(slot, self.inputs))
            case Describe(backend, slot, kernel, sources):
                described = backends.load(backend).describe(slot, read(Kernel, kernel), sources)
                return Reply(signatures=described)
            case Measure(task, slot, inputs, check_signatures, handshakes, may_hold):
                self.inputs |= inputs
                if self.bench:
                    self.bench.handshakes.learn(handshakes)
                    made = self.bench.measure(task, check_signatures, may_hold)
                    if isinstance(made, Hold):
                        return Reply(hold=made)
                    return Reply(measurement=made, is_tainted=self.bench.backend.is_spent)
                measurement = measure_start_up(task, slot, self.inputs, check_signatures)
                return Reply(measurement=measurement)
            case TakeTurns(seed, part, parts) if self.bench:
                self.bench.take_turns(seed, part, parts)
            case Conclude(cell_id) if self.bench:
                return Reply(measurement=self.bench.conclude(cell_id))
            case Try(task, output, inputs) if self.bench:
                self.inputs |= inputs
                self.trials = self.trials or Trials(task.config, self.bench.backend)
                return self.trials.answer(output)
            case Nudge(output) if self.trials:
                return self.trials.nudge(output)
            case SaveOutputs(inputs=inputs, buffers=buffers) if self.bench:
                self.inputs |= inputs
                return Reply(saved=OutputSaver(request, self.bench.backend).save(buffers))
            case SaveEndings(inputs=inputs) if self.bench:
                self.inputs |= inputs
                save_endings(request, self.bench.backend)
        return Reply()

    def answer(self, request: Request) -> Reply:
        reply = self._attempt(request)
        return replace(reply, handshakes=self.bench.handshakes.known) if self.bench else reply

    def _attempt(self, request: Request) -> Reply:
        driver_errors: tuple[type[Exception], ...] = DriverError, MemoryError
        driver_errors += self.bench.backend.errors if self.bench else ()
        try:
            return self.serve(request)
        except Unsupported as error:
            return Reply("unsupported", str(error))
        except (KernelError, LoadError) as error:
            return Reply("error", str(error))
        except WrongResult as error:
            is_overrun = isinstance(error, Overrun)
            reason = f"{error}{self._about_sizes(request, is_overrun)}"
            return Reply("wrong_result", reason, is_tainted=True, is_overrun=is_overrun)
        except driver_errors as error:
            return Reply("error", str(error) or "out of memory", is_tainted=True)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            reason = f"{type(error).__name__} in {place.name}: {error}"
            return Reply("error", reason, is_tainted=True)

    def _about_sizes(self, request: Request, is_overrun: bool) -> str:
        """A kernel that was written for one size of work-group goes wrong with another."""
        hints = ["Check the buffer's `length` against `global_size`"] if is_overrun else []
        config = request.task.config if isinstance(request, Measure) else None
        for kernel in (config.kernel, *config.kernels) if config else ():
            if not (word := sees_its_groups(kernel, self.inputs)):
                continue
            group = "kernel" if config and kernel is config.kernel else f"kernels.{kernel.name}"
            start, key = f"{kernel.entry} uses {word}", f"{group}.local_size"
            if not kernel.local_size:
                hints.append(
                    f"{start}, and the driver chose its work-groups: set {key} as your program does"
                )
            elif is_overrun:  # a draft's size is a guess
                hints.append(
                    f"{start}: see that {key}, {list(kernel.local_size)}, is your program's"
                )
        return "".join(f". {hint}" for hint in hints)


def main(reply_descriptor: int, parent: int) -> None:
    die_with(parent)
    os.set_inheritable(reply_descriptor, False)
    server = Server()
    with os.fdopen(reply_descriptor, "wb") as replies:
        for line in sys.stdin.buffer:
            request = wire.decode_as(Request, json.loads(line))
            replies.write(wire.to_line(server.answer(request)))
            replies.flush()
