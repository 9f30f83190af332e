"""Answers requests from standard input on a descriptor that no driver prints to."""

import ctypes
import dataclasses
import json
import os
import signal
import sys
import traceback

from runner import backends
from runner.config.cells import Task
from runner.errors import DriverError, KernelError, Overrun, Unsupported, WrongResult
from runner.worker.coldstart import measure_cold_start
from runner.worker.measure import Bench
from runner.worker.records import Record, to_line, unpack_files

PR_SET_PDEATHSIG = 1


class Server:
    def __init__(self) -> None:
        self.inputs: dict[str, bytes] = {}
        self.bench: Bench | None = None

    def serve(self, request: Record) -> Record:
        self.inputs |= unpack_files(request.get("inputs", {}))
        if request["do"] == "start":
            return {}
        if request["do"] == "list":
            found = backends.load(request["backend"]).find_devices()
            devices = [dataclasses.asdict(info) for info, _ in found.usable]
            return {"devices": devices, "skipped": found.skipped}
        if request["do"] == "open":
            module = backends.load(request["backend"])
            self.bench = Bench(module.open_device(request["slot"], self.inputs))
            return {}
        task = Task(**request["task"])
        if self.bench is None:
            return measure_cold_start(
                task, request["slot"], self.inputs, request["check_signatures"]
            )
        return self.bench.measure(task, request["check_signatures"])

    def answer(self, request: Record) -> Record:
        """`tainted` says that this process should measure nothing more."""
        driver_errors: tuple[type[Exception], ...] = DriverError, MemoryError
        driver_errors += self.bench.backend.errors if self.bench else ()
        try:
            return {"status": "ok"} | self.serve(request)
        except Unsupported as error:
            return {"status": "unsupported", "reason": str(error)}
        except KernelError as error:
            return {"status": "error", "reason": str(error)}
        except WrongResult as error:
            overrun = isinstance(error, Overrun)
            return {
                "status": "wrong_result",
                "reason": str(error),
                "tainted": True,
                "overrun": overrun,
            }
        except driver_errors as error:
            return {"status": "error", "reason": str(error) or "out of memory", "tainted": True}
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            reason = f"{type(error).__name__} in {place.name}: {error}"
            return {"status": "error", "reason": reason, "tainted": True}


def main(reply_descriptor: int, parent: int) -> None:
    # Inside an endless kernel no Python code runs, so the OS must end us when the parent dies.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        return
    os.set_inheritable(reply_descriptor, False)
    server = Server()
    with os.fdopen(reply_descriptor, "wb") as replies:
        for line in sys.stdin.buffer:
            replies.write(to_line(server.answer(json.loads(line))))
            replies.flush()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
