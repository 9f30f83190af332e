"""The command `launchlab`, which is also `python -m runner`."""

import importlib
import os
import signal
import sys

from runner.cli.arguments import COMMANDS
from runner.errors import RunError, UsageError

SIGNALLED = 128  # as in a shell, an exit status of this plus the signal's number


def main(words: list[str]) -> int:
    command, *rest = words if words and words[0] in COMMANDS else ["measure", *words]
    try:
        status: int = importlib.import_module(f"runner.cli.{command}").main(rest)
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
    sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
    run()
