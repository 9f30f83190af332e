"""The command `launchlab`, which is also `python -m runner`."""

import contextlib
import importlib
import os
import signal
import sys

from runner.cli.arguments import COMMANDS
from runner.errors import RunError, UsageError
from runner.importing import lasting_imports

SIGNALLED = 128  # as in a shell, an exit status of this plus the signal's number


def main(words: list[str], has_own_process: bool = False) -> int:
    command, *rest = words if words and words[0] in COMMANDS else ["measure", *words]
    try:
        with lasting_imports() if has_own_process else contextlib.nullcontext():
            module = importlib.import_module(f"runner.cli.{command}")
        status: int = module.main(rest)
        sys.stdout.flush()
    except (UsageError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as stop:
        return SIGNALLED + int(getattr(stop, "number", signal.SIGINT))
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return SIGNALLED + signal.SIGPIPE
    return status


def run() -> None:
    sys.exit(main(sys.argv[1:], has_own_process=True))


if __name__ == "__main__":
    run()
