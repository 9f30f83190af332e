"""Real faulty kernels. Each must harm only its own cell."""

from tests.support import cli, measure, patched, planted, quickened, table_of, write

SOURCE = """\
    kernel void fault(global volatile uint *out, uint mode) {
        out[0] = 1;
        if (mode == 1) { printf("about to fall\\n"); out[1UL << 44] = 1; }
        if (mode == 2) while (out[0]) {}
        if (mode == 3) out[1] = 1;
        if (mode == 4) printf("{\\"status\\": \\"noise\\"}\\n");
    }
    """
KERNEL = """\
    file: fault.cl
    items: 1
    args: {out: {type: uint, access: write, expect: 1}, mode: {type: uint, value: 0}}
    """
ON_LABEL = """
    import os
    from runner.measuring.worker.measure import Bench
    seen = []
    def measure(self, task, *rest, honest=Bench.measure):
        seen.append(task.settings["label"])
        {action}
        return honest(self, task, *rest)
    Bench.measure = measure
    """


def faulty(tmp_path):
    return (
        "--config-dir",
        write(tmp_path / "conf", {"kernel/fault.cl": SOURCE, "kernel/fault.yaml": KERNEL}),
        "kernel=fault",
    )


def test_a_segfault_a_hang_an_overrun_and_printing(tmp_path, intel):
    summary = measure(
        tmp_path,
        *intel,
        *faulty(tmp_path),
        "kernel.args.mode.value=range(5)",
        "rounds=2",
        "timeout_s=4",
    )
    assert summary.status.tolist() == ["ok", "crashed", "timeout", "wrong_result", "ok"]
    assert "SIGSEGV" in summary.reason[1]
    assert "past the 1 elements of buffer out" in summary.reason[3]
    assert table_of(summary, "rounds").groupby("task").size().tolist() == [2, 1, 1, 1, 2]
    assert set(table_of(summary, "samples").kernel_args_mode_value) == {0, 4}


def test_an_abort_and_a_kill_keep_the_last_output(tmp_path, intel):
    action = (
        'seen[-1] != "fine" and (print("last words", flush=True), os.abort() if "ABRT" in '
        "seen[-1] else os.kill(os.getpid(), 9))"
    )
    summary = measure(
        tmp_path,
        *intel,
        "label=fine,SIGABRT,SIGKILL",
        planted(tmp_path, ON_LABEL.format(action=action)),
    )
    assert summary.status.tolist() == ["ok", "crashed", "crashed"]
    assert all(
        row.label in row.reason and "last words" in row.reason for row in summary[1:].itertuples()
    )


def test_damage_that_kills_later_is_blamed_on_its_cause(tmp_path, intel):
    action = (
        'seen[-1] == "vandal" and __import__("atexit").register(os.abort); "vandal" in seen[:-1] '
        "and os.abort()"
    )
    summary = measure(
        tmp_path, *intel, "label=a,vandal,b", patched(tmp_path, ON_LABEL.format(action=action))
    )
    assert summary.status.tolist() == ["ok", "crashed", "ok"]
    assert table_of(summary, "rounds").shape[0] == 3


def test_a_failed_cell_exits_with_1_and_can_be_retried(tmp_path, intel):
    broken = write(tmp_path, {"broken": ""}) / "broken"
    fault = planted(
        tmp_path,
        ON_LABEL.format(action=f'seen[-1] == "b" and os.path.exists("{broken}") and os.abort()'),
    )
    done = cli("-m", *quickened([*intel, "label=a,b", fault, f"output={tmp_path / 'run'}"]))
    assert done.returncode == 1
    assert "crashed: the worker was killed by SIGABRT" in done.stdout
    broken.unlink()
    assert cli("resume", tmp_path / "run").returncode == 1
    assert cli("resume", tmp_path / "run", "--retry-failed").returncode == 0
