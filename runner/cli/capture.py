"""launchlab capture -o DIR -- PROGRAM ARGS..."""

import argparse
import contextlib
import math
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.capture import recording
from runner.cli.arguments import Parser
from runner.errors import RunError, UsageError

TRACE, NAME_FILE = "trace", "program"  # in the folder, and in that
OWN_NAMES = (TRACE, "kernel", "sequence", "experiment", "data")
USUAL_GB, SIGNALLED = 4, 128
USAGE = "launchlab capture -o DIR [FLAGS] -- PROGRAM ARGS..."


@dataclass(frozen=True)
class _Given:
    """The command's words."""

    output: Path
    loop: int | None
    passes: int | None
    no_host_time: bool
    after: float
    seconds: float | None
    max_gb: float
    replace: bool
    command: list[str]


def _number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(text)) < 1e9 and math.isfinite(number):
            return number
    raise argparse.ArgumentTypeError(f"takes a number from 0, not {text!r}")


def _parse(words: list[str]) -> _Given:
    parser = Parser(
        "launchlab capture",
        USAGE,
        "Run an OpenCL program as it is, find its loop, and describe that in DIR. With no program, "
        "describe the one that was recorded there again.",
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    add(
        "--loop",
        type=int,
        metavar="N",
        help="take that one of the list; 0 is all calls as they came",
    )
    add("--passes", type=int, metavar="N", help="as near to so many in a sample as were saved")
    add("--no-host-time", action="store_true", help="leave out the host's own time between calls")
    add("--after", type=_number, default=0, metavar="S", help="record only after so many seconds")
    add("--for", type=_number, dest="seconds", metavar="S", help="and only for so many")
    add("--max-gb", type=_number, default=USUAL_GB, metavar="GB", help="the most data to save")
    add(
        "--replace", action="store_true", help="replace an earlier capture's files, with your edits"
    )
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    given = vars(parser.parse_args(words))
    command = given["command"][given["command"][:1] == ["--"] :]
    if given["passes"] is not None and given["passes"] < 1:
        raise UsageError("--passes takes a whole number from 1.")
    return _Given(**given | {"command": command})


def _check_folder(given: _Given) -> None:
    folder, has_trace = given.output, (given.output / TRACE / NAME_FILE).exists()
    if not given.command and not has_trace:
        raise UsageError(f"{folder} holds no recording. Name a program, as in: {USAGE}")
    if given.command and not shutil.which(given.command[0]):
        remedy = "Check its name, and write ./NAME for one in this folder"
        raise UsageError(f"there is no program {given.command[0]} that can be run. {remedy}.")
    _check_room(given, OWN_NAMES if given.command else OWN_NAMES[1:])


def _check_room(given: _Given, names: tuple[str, ...]) -> None:
    folder, has_trace = given.output, (given.output / TRACE / NAME_FILE).exists()
    if taken := [folder / name for name in names if os.path.lexists(folder / name)]:
        is_a_capture = has_trace or (folder / "experiment" / "captured.yaml").exists()
        if not (given.replace and is_a_capture):
            more = (
                ", or add --replace to give up the earlier capture and any edits"
                if is_a_capture
                else ""
            )
            raise UsageError(f"{taken[0]} is there already. Name a new folder with -o{more}.")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _name_in(command: list[str]) -> str:
    names = [Path(word).name for word in command if "=" not in word]
    return next((name for name in names if name != "env"), "the program")


def _record(given: _Given, trace: Path) -> int:
    """Returns the program's status, as a shell has it."""
    trace.mkdir(parents=True)
    (trace / NAME_FILE).write_bytes(os.fsencode(_name_in(given.command)))
    (trace / ".gitignore").write_text("*\n")
    limits = recording.Limits(given.after, given.seconds, round(given.max_gb * 1e9))
    status = recording.record(given.command, trace, limits, _say)
    if status >= 0:
        _say(f"\nThe program ended with status {status}.")
        return status
    _say(f"\nThe program was ended by signal {-status} ({signal.strsignal(-status)}).")
    return SIGNALLED - status


@contextlib.contextmanager
def _keeping_the_earlier(given: _Given) -> Iterator[None]:
    """A recording gives way only to one in which there is something."""
    trace, earlier = given.output / TRACE, given.output / f".earlier {TRACE}"
    if not (given.command and trace.exists()):
        yield
        return
    shutil.rmtree(earlier, ignore_errors=True)
    trace.rename(earlier)
    try:
        yield
    finally:
        if trace.exists():
            shutil.rmtree(earlier)
        else:
            earlier.rename(trace)


def main(words: list[str]) -> int:
    given = _parse(words)
    _check_folder(given)
    status = 0
    try:
        with _keeping_the_earlier(given):
            status = _record(given, given.output / TRACE) if given.command else 0
            _check_room(given, OWN_NAMES[1:])  # the program may have made one of them
            with contextlib.redirect_stdout(sys.stderr):  # the program's output stays its own
                is_done = _describe(given)
    except OSError as error:
        raise RunError(
            f"cannot write {given.output} ({error.strerror}). Name another folder with -o."
        ) from None
    except RunError as error:
        if not status:
            raise
        _say(f"error: {error}")
        return status
    return status or int(not is_done)


def _nothing_recorded(given: _Given, was_loaded: bool) -> RunError:
    shutil.rmtree(given.output / TRACE)
    with contextlib.suppress(OSError):
        given.output.rmdir()
    if was_loaded and (given.after or given.seconds is not None):
        return RunError("the program launched no kernel in that time. Change --after or --for.")
    if was_loaded:
        return RunError("the program found OpenCL, but launched no kernel. Check its flags.")
    loader = shlex.quote(str(recording.loader_with_layers() or "a_newer/libOpenCL.so.1"))
    return RunError(
        "the program made no OpenCL call that the layer saw. CUDA programs cannot be captured yet. "
        "A SYCL program needs ONEAPI_DEVICE_SELECTOR='opencl:*'. If the program brings an OpenCL "
        f"loader of its own that takes no layers, write `-- env LD_PRELOAD={loader} PROGRAM`."
    )


def _describe(given: _Given) -> bool:
    from runner.analysis.contrasts import shown
    from runner.capture import builds, loops, telling
    from runner.capture.describing import Wishes, describe
    from runner.capture.draft import NAME
    from runner.capture.trace import Verb, traces_in
    from runner.cli import output
    from runner.cli.progress import progress_display

    folder, trace = given.output, given.output / TRACE
    traces = traces_in(trace)
    builds.gather(traces)
    found = loops.loops_of(traces)
    if not (found or any((each.records["verb"] == Verb.LAUNCH).any() for each in traces)):
        raise _nothing_recorded(given, was_loaded=bool(traces))
    choices = [*found, loops.all_calls(traces)]
    if given.loop is not None and not 0 <= given.loop <= len(found):
        again = f"`launchlab capture -o {shlex.quote(str(folder))} --loop N`"
        raise RunError(f"--loop: the program has {len(found)}. Run {again}, with N from 0 to that.")
    name = (trace / NAME_FILE).read_text("utf-8", "replace")
    wishes = Wishes(name, given.passes, not given.no_host_time)
    with progress_display(logs_counts=False) as progress:
        for loop in choices if given.loop is None else [choices[given.loop - 1]]:
            if described := describe(traces, loop, folder, wishes, progress):
                break
            if loop.repeats:
                progress.say(f"note: no whole pass of loop {choices.index(loop) + 1} was saved.")
    if found:
        output.show_table(telling.loops_table(found, loop))
    if not described:
        raise RunError(
            "no pass was saved with its data. A pass may have 4,096 commands and a buffer 2 GiB, "
            "and the device must fall idle between two passes. If that holds, raise --max-gb, or "
            "leave out what comes before the loop with --after."
        )
    output.show_list("Warnings", [shown(text) for text in telling.warnings(described)])
    lines = [shown(text) for text in telling.answer(described)]
    if given.passes and given.passes != described.draft.stretch.passes:
        lines.insert(1, "No number of passes that is nearer to --passes was saved.")
    megabytes = sum(file.stat().st_size for file in trace.rglob("*")) / 1e6
    others = "another loop with `--loop N --replace`" if found[1:] else "it anew with `--replace`"
    lines.append(
        f"{folder} holds the program's sources and data, so share it only as you would those. "
        f"{trace} ({megabytes:,.0f} MB) is needed only to describe {others}."
    )
    output.show_list("Answer", lines)
    print(f"\nNext: launchlab advise --config-dir {shlex.quote(str(folder))} experiment={NAME}")
    return bool(
        described.row
        and described.row.status == "ok"
        and described.checker
        and described.checker.is_faithful
    )
