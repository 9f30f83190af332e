"""`launchlab advise` as a user runs it."""

import json
import re
import shlex

import pytest

import runner
from runner.__main__ import main
from runner.runs.store.folder import RunFolder
from tests.support import ROOT, own_kernel

EXAMPLES = "--config-dir", str(ROOT / "examples")
QUICK = "rounds=3", "budget_ms=2", "warmup_ms=1", "max_time_s=600"
STAGES = *EXAMPLES, "protocol=sequence", "sequence=ten_stages", "kernel=stage"


def run(capsys, *words):
    status = main(list(map(str, words)))
    printed = capsys.readouterr()
    return status, printed.out + printed.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("experiment=tuning", "give 15. Give one value for each of kernel.items, kernel.defines"),
        ("sync=finish,poll", "one value for each of sync"),
        ("protocol=transfer", "protocol: advise is for your own kernel or loop"),
        ("backend=numpy", "backend: numpy is a baseline"),
        ("protocol=pingpong dispatch=resident", "dispatch: advise starts from the work as you"),
        ("part=commands", "part: advise starts from"),
        ("device=all", "device: advise takes one device"),
        ("precision=2%", "precision: advise decides"),
        ("launcher=slurm", "srun launchlab advise"),
        ("launcher=ssh launcher.hosts=[a,b]", "launcher.hosts: advise takes one host"),
        ("max_time_s=soon", "'soon' is not a number"),
        ("kernel=stag", "Did you mean stage"),
    ],
)
def test_refusals(words, message, capsys, tmp_path):
    status, printed = run(capsys, "advise", *EXAMPLES, *words.split(), f"output={tmp_path / 'run'}")
    assert status == 2
    assert message in printed
    assert not (tmp_path / "run").exists()


def test_it_survives_a_stop_and_leaves_an_ordinary_run(tmp_path, device, capsys, monkeypatch):
    folder, extend = tmp_path / "run", RunFolder.extend

    def stopping(self, tasks):
        extend(self, tasks)
        if self.plan.extensions == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "extend", stopping)
        status, _ = run(
            capsys, "advise", *STAGES, *device, *QUICK, f"output={folder}", "label=mine"
        )
    assert status == 130
    status, printed = run(capsys, "resume", folder)
    assert status == 0
    assert len(printed.splitlines()) <= 40
    assert re.search(r"(?s)\nwaiting for the host .*\nAnswer\n.*\n- The floor is ", printed), (
        printed
    )

    summary = runner.load(folder)
    finalists = summary[(summary.label == "mine") & (summary.part == "whole")]
    assert finalists.verified.all()
    assert finalists.rounds.max() == 3
    assert set(summary.rounds_missing) == {0}

    assert run(capsys, "resume", folder) == (0, printed)
    assert run(capsys, "report", folder)[0] == 0
    report = (folder / "report.md").read_text()
    assert re.search(r"The floor is .*", printed)[0].replace("_", "") in re.sub(r"\\?_", "", report)
    assert "launchlab advise --config-dir examples" in report

    assert "search" not in run(capsys, "compare", folder, folder)[1]
    assert "`advise` made it" in run(capsys, "history", tmp_path)[1]

    assert run(capsys, "export", folder, "-o", tmp_path / "plain")[0] == 0
    # On a busy host no way may be clearly faster, and then the answer has no command.
    for command in re.findall(r"Its code: launchlab (.*) -o program", printed)[-1:]:
        assert run(capsys, *shlex.split(command), "-o", tmp_path / "named")[0] == 0
        assert len({(tmp_path / name / "main.c").read_text() for name in ("plain", "named")}) == 1
    status, printed = run(
        capsys, "export", folder, "--where", "part=transfers", "-o", tmp_path / "p"
    )
    assert status == 2
    assert "has no program" in printed


@pytest.mark.slow
def test_on_a_lab_host(tmp_path, intel, ssh, capsys):
    host = [word for word in ssh.overrides() if not word.startswith("launcher.hosts=")]
    words = *EXAMPLES, "experiment=blur", *intel, *host, "launcher.hosts=[alpha]"
    status, printed = run(capsys, "advise", *words, "rounds=1", f"output={tmp_path / 'run'}")
    assert status == 0
    assert "is bound by its kernels" in printed
    assert set(runner.load(tmp_path / "run").host) == {"alpha"}


def test_wrong_work_gets_no_advice(tmp_path, intel, capsys):
    source = "kernel void k(global int *y) { y[get_global_id(0)] = 1; }"
    words = own_kernel(tmp_path, source, "items: 8\nargs: {y: {type: int, expect: 2}}")
    status, printed = run(capsys, "advise", *words, *intel, f"output={tmp_path / 'run'}")
    assert status == 1
    assert "wrong_result" in printed
    plan = json.loads((tmp_path / "run" / "plan.json").read_text())
    assert (len(plan["tasks"]), plan["advising"]["max_time_s"]) == (1, 60)


@pytest.mark.gpu
def test_on_a_card_the_host_leaves_a_loop_that_the_device_ends(tmp_path, cuda, capsys):
    """Other tests share the card, so which way wins is left to the benchmark."""
    words = *EXAMPLES, "experiment=cooling", "max_time_s=300", f"output={tmp_path / 'run'}"
    status, printed = run(capsys, "advise", *words, "device=gpu")
    assert status == 0
    steered = runner.load(tmp_path / "run").query("control == 'device' and status == 'ok'")
    assert steered.verified.all()
    tried = set(zip(steered.backend, steered.dispatch, strict=True))
    assert {("opencl", "enqueue"), ("cuda", "recorded")} <= tried, printed
