"""The program runs as it would without the layer, and the recording keeps to its limits."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from runner.capture import loops as finding
from runner.capture import recording
from runner.capture.trace import traces_in
from tests.capture.conftest import VERIFIED
from tests.support import COMMAND

ROOMY = recording.Limits(after_s=0, for_s=None, most_bytes=10**9)


def recorded(tmp_path, *command, limits=ROOMY):
    (folder := tmp_path / "trace").mkdir()
    notes = []
    status = recording.record(list(map(str, command)), folder, limits, notes.append)
    return status, traces_in(folder), notes


def test_its_input_output_and_status_pass_through(on_intel, loops, tmp_path):
    script = f"cat; {loops} nested; {loops} straight; echo said >&2; exit 3"
    program, options = (
        [*on_intel, "sh", "-c", script],
        {"input": b"heard\n", "capture_output": True},
    )
    alone = subprocess.run(program, **options)
    env = os.environ | {"SOME_TOKEN": "s3cr3t-of-the-user"}
    words = [*COMMAND, "capture", "-o", "my work", "--", *program]
    done = subprocess.run(words, cwd=tmp_path, env=env, **options)
    assert (done.returncode, done.stdout) == (3, alone.stdout)
    assert done.stderr.startswith(b"said\n\nThe program ended with status 3.")
    assert VERIFIED.encode() in done.stderr
    assert b"--config-dir 'my work' experiment=captured" in done.stderr
    kept = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    for secret in ("s3cr3t-of-the-user", str(tmp_path), loops):
        assert secret.encode() not in kept
        assert secret.encode().hex().encode() not in kept


def test_a_crash_keeps_what_was_recorded_and_so_does_an_empty_recording(capture, on_intel, loops):
    captured = capture(*on_intel, loops, "crashing")
    assert captured.status == 128 + signal.SIGKILL
    assert "ended by signal 9" in captured.told
    assert VERIFIED in captured.told
    files = sorted(captured.folder.rglob("*"))
    assert capture("true", flags=["--replace"]).status == 1  # and with nothing to put in its place:
    assert sorted(captured.folder.rglob("*")) == files


RECORDS = """
import sys, pathlib
from runner.capture import recording
limits = recording.Limits(0, None, 10**9)
sys.exit(recording.record(sys.argv[2:], pathlib.Path(sys.argv[1]), limits, print))
"""


@pytest.mark.parametrize("send", [os.killpg, os.kill])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_program_once(on_intel, loops, tmp_path, send, number):
    words = sys.executable, "-c", RECORDS, tmp_path, *on_intel, loops, "endless"
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"running\n"
        send(process.pid, number)
        assert process.wait(60) == 11
    assert finding.loops_of(traces_in(tmp_path))[0].passes > 40


def test_each_thread_has_its_loop(on_each, loops, tmp_path):
    status, traces, _ = recorded(tmp_path, *on_each, loops, "threads", 300)
    streams = [finding.Stream(traces[0], thread) for thread in (1, 2)]
    assert (status, [len(stream) for stream in streams]) == (0, [601, 601])
    assert any(loop.passes == 300 for loop in finding.loops_of(traces))


@pytest.mark.slow
def test_a_kernel_that_waits_for_the_host_gets_its_answer(on_intel, loops, tmp_path):
    assert recorded(tmp_path, *on_intel, loops, "awaiting")[0] == 0


def test_a_small_limit_is_kept_and_explained(capture, on_intel, loops):
    captured = capture(*on_intel, loops, "atomics", flags=["--max-gb", "0.0005"])
    assert (captured.status, bool(captured.printed)) == (1, True)
    assert "raise --max-gb" in captured.told
    assert sum(file.stat().st_size for file in captured.folder.glob("trace/contents/*")) < 500_000


def test_a_limit_on_the_size_of_files_does_not_end_it(on_intel, loops, tmp_path):
    command = "sh", "-c", f"ulimit -f 1024; exec {loops} atomics"
    assert recorded(tmp_path, *on_intel, *command)[0] == 0


def test_only_the_time_that_is_asked_for_is_recorded(on_intel, loops, tmp_path):
    late = recording.Limits(after_s=600, for_s=1, most_bytes=10**9)
    status, (trace,), _ = recorded(tmp_path, *on_intel, loops, "nested", limits=late)
    assert (status, len(trace.records), trace.notes.states) == (0, 0, set())


def test_a_loader_without_layers_is_replaced(on_intel, loops, tmp_path):
    own = recording._systems_loader().read_bytes().replace(b"OPENCL_LAYERS", b"UNHEARD_NAMES")
    (tmp_path / recording.LOADER).write_bytes(own)
    words = sys.executable, "-c", RECORDS, tmp_path, *on_intel, loops, "nested"
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run(words, env=env, capture_output=True, text=True, check=True)
    assert "takes no layers" in done.stdout
    assert finding.loops_of(traces_in(tmp_path))[0].passes == 4


def test_a_program_with_no_opencl_call_leaves_nothing(capture):
    captured = capture("true")
    assert (captured.status, captured.folder.exists()) == (1, False)
    assert "CUDA programs cannot be captured yet" in captured.told


@pytest.mark.parametrize(
    ("command", "flags", "problem"),
    [
        (["no-such-program"], [], "there is no program no-such-program"),
        ([], [], "holds no recording"),
        (["true"], ["--after", "soon"], "--after: takes a number"),
        (["true"], ["--passes", "0"], "--passes takes"),
    ],
)
def test_bad_words_are_refused(capture, command, flags, problem):
    captured = capture(*command, flags=flags)
    assert (captured.status, problem in captured.told) == (2, True)


def test_a_users_own_folder_is_never_replaced(capture):
    (own := Path("mine/kernel/own.cl")).parent.mkdir(parents=True)
    own.touch()
    assert capture("true", flags=["--replace"]).status == 2
    assert own.exists()
