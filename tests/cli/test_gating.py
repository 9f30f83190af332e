"""What a commit can be gated on: compare --rerun, limits and a precision."""

import fcntl
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import runner
from runner.__main__ import main
from runner.cli.output import show_ending
from runner.measuring.host.lock import host_lock
from runner.runs.schedule import collector, extending, sweep
from runner.runs.store.folder import RunFolder, reopen_folder
from tests.support import COMMAND, ROOT, measure, own_kernel, plan, quickened, table_of, write
from tests.synthetic import made_up_run

SOURCE = """
    kernel void k(global volatile uint *out) {
        for (uint step = 0; step < STEPS; step++)
            out[0] = step;
        out[0] = RESULT;
    }"""
ARGS = "items: 1\nargs: {out: {type: uint, access: write, expect: 7}}"


def edition(tmp_path, intel, name, steps, *words, result=7):
    """A rerun takes only the cells of a run, so that run need not have been measured."""
    source = SOURCE.replace("STEPS", str(steps)).replace("RESULT", str(result))
    _, configs, kernel = own_kernel(tmp_path / "source", source, ARGS)
    words = quickened([*intel, kernel, *words])
    folder = made_up_run(tmp_path / name, words, lambda _: 10, configs=configs)
    shutil.rmtree(configs)  # only what the run has stored can be measured again
    return folder


def rerun(tmp_path, capsys, *words):
    status = main(["compare", *map(str, words), "--rerun", "-o", str(tmp_path / "again")])
    return status, capsys.readouterr().out


def test_an_edit_to_a_kernel_gets_a_verdict(tmp_path, intel, capsys):
    old = edition(tmp_path, intel, "old", 10, "batch=1,2", "label='<b>|'")
    new = edition(tmp_path, intel, "new", 2_000_000, "batch=1,2", "label='<b>|'")
    markdown = tmp_path / "summary.md"
    markdown.write_text("earlier\n")
    status, printed = rerun(
        tmp_path, capsys, old, new, "--where", "batch=1", "--markdown", markdown
    )
    assert status == 1
    assert "At a threshold of 5%: 1 slower\n" in printed
    assert markdown.read_text().startswith("earlier\n\n## At a threshold of 5%: 1 slower")
    again = runner.load(tmp_path / "again")
    assert again.label.tolist() == ["old: <b>|", "new: <b>|"]
    assert again.slices.notna().all()
    assert (again.rounds >= 6).all()
    assert main(["report", str(tmp_path / "again")]) == 0
    report = (tmp_path / "again" / "report.md").read_text()
    assert report.startswith("# Is new slower than old?")
    assert "- At a threshold of 5%: 1 slower" in report
    assert report.index("The old k.cl") < report.index("< 10;") < report.index("The new k.cl")

    # The report alone repeats the comparison.
    script = re.search(r"(?s)```sh\n(.*?)\n```", report)[1]
    (elsewhere := tmp_path / "elsewhere").mkdir()
    program = f'launchlab() {{ {shlex.join(COMMAND)} "$@"; }}\n{script} --max-time-s 0 -o again'
    done = subprocess.run(["sh"], input=program, cwd=elsewhere, capture_output=True, text=True)
    assert "At a threshold of 5%: 1 " in done.stdout
    assert runner.load(elsewhere / "again").cell_id.tolist() == again.cell_id.tolist()


def test_an_interrupted_comparison_gets_its_verdict_from_resume(
    tmp_path, intel, capsys, monkeypatch
):
    old, new = edition(tmp_path, intel, "old", 2_000_000), edition(tmp_path, intel, "new", 10)
    extend = RunFolder.extend

    def interrupted(folder, rounds):
        extend(folder, rounds)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(RunFolder, "extend", interrupted)
    assert rerun(tmp_path, capsys, new, old, "--threshold", "20%")[0] == 130
    assert main(["resume", str(tmp_path / "again")]) == 1
    assert "At a threshold of 20%: 1 slower" in capsys.readouterr().out


def test_each_side_keeps_its_device_and_where_picks_one(tmp_path, intel, pocl, capsys):
    old = measure(tmp_path, *intel).attrs["folder"]
    both = measure(tmp_path, "device.match=Intel(R) OpenCL,Portable")
    name = both.device_name[both.platform_name.str.contains("Portable")].item()
    words = "--where", f"device_name={name}", "--max-time-s", 0
    _, printed = rerun(tmp_path, capsys, old, both.attrs["folder"], *words)
    again = runner.load(tmp_path / "again").set_index("label")
    assert again.platform_name.str[:5].to_dict() == {"old": "Intel", "new": "Porta"}
    assert f"New ran on {name}" in printed


def test_variables_take_turns_in_two_workers(tmp_path, intel, capsys, monkeypatch):
    monkeypatch.setenv("TBB_IN_BOTH", "1/2")
    old = measure(tmp_path, *intel, "+env.OWN=1").attrs["folder"]
    monkeypatch.setenv("TBB_PLANTED", "yes")
    monkeypatch.setenv("TBB_FOLDER", "/somewhere")
    new = measure(tmp_path, *intel, "+env.OWN=2", "batch=2").attrs["folder"]
    monkeypatch.delenv("TBB_IN_BOTH")
    monkeypatch.setenv("TBB_ONLY_NOW", "yes")
    _, printed = rerun(tmp_path, capsys, old, new, "--max-time-s", 0)
    again = runner.load(tmp_path / "again")
    variables = [json.loads(text)["env"] for text in again.settings]
    assert variables == [
        {"OWN": "1", "TBB_IN_BOTH": "1/2"},
        {"OWN": "2", "TBB_IN_BOTH": "1/2", "TBB_PLANTED": "yes"},
    ]
    assert again.slices.notna().all()
    assert again.rounds.tolist() == [3, 3]
    assert "+env.TBB_FOLDER" in printed
    inherited = runner.load(tmp_path / "again", table="provenance").key
    assert inherited[inherited.str.startswith("env.TBB_")].tolist() == ["env.TBB_FOLDER"]
    assert main(["report", new]) == 0
    assert "env TBB_IN_BOTH=1/2 TBB_PLANTED=yes launchlab" in Path(new, "report.md").read_text()


def test_an_edit_that_breaks_a_kernel_fails_only_the_new_side(tmp_path, intel, capsys):
    old, new = edition(tmp_path, intel, "old", 1), edition(tmp_path, intel, "new", 1, result=8)
    status, printed = rerun(tmp_path, capsys, old, new)
    assert status == 1
    assert "1 newly fails" in printed
    assert runner.load(tmp_path / "again").status.tolist() == ["ok", "wrong_result"]


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--max-time-s", "5"], "Add --rerun"),
        (["--rerun", "--drift", "1%"], "Leave it out"),
        (["--rerun", "--max-time-s", "soon"], "--max-time-s: 'soon' is not a number"),
    ],
)
def test_flags_that_do_not_fit(capsys, words, problem):
    assert main(["compare", "old", "new", *words]) == 2
    assert problem in capsys.readouterr().err


def test_a_cell_over_its_limit_fails_the_run_and_its_resume(tmp_path, intel, capsys):
    limits = "batch=1,2", "limit.median_us=0.001,1e9", "sweep.zip=[batch,limit.median_us]"
    words = quickened([*intel, *limits, "limit.p99_us=1e9", f"output={tmp_path / 'run'}"])
    assert main(["-m", *words]) == 1
    assert "Limits: 1 of 4 exceeded" in capsys.readouterr().out
    assert runner.load(tmp_path / "run").over_limit.tolist() == [True, False]
    assert main(["resume", str(tmp_path / "run")]) == 1


def test_a_run_that_keeps_its_limits_passes(tmp_path, capsys):
    folder = made_up_run(tmp_path, ["limit.p99_us=20"], lambda _: 10)
    assert show_ending(sweep.Ending(folder, missing=0, is_detached=False)) == 0
    assert "Limits: 0 of 1 exceeded" in capsys.readouterr().out


def test_a_precision_adds_rounds_until_it_is_reached(tmp_path, intel, capsys):
    summary = measure(tmp_path, *intel, "precision=1000000%")
    assert (summary.rounds[0], summary.rounds_missing[0]) == (6, 0)
    assert "each interval is within" in capsys.readouterr().err
    assert main(["resume", summary.attrs["folder"]]) == 0
    assert len(table_of(summary, "rounds")) == 6


def test_a_precision_adds_no_rounds_once_the_time_is_spent(tmp_path):
    run = made_up_run(tmp_path, ["precision=0.001%", "max_time_s=0", "rounds=1"], lambda _: 10)
    with reopen_folder(run) as folder:
        steering = extending.TowardsPrecision(folder.plan.precision)
        assert steering.more_rounds(folder, extending.Allowance(steering.max_time_s, 0)) == []
    assert "was not reached in 1 of 1 cells: max_time_s=0" in steering.outcome


def test_waiting_for_another_run_spends_none_of_the_time(tmp_path, intel, monkeypatch):
    ticks, waited = itertools.count(), []
    clock = SimpleNamespace(monotonic=lambda: 1 + next(ticks) / 1000 + sum(waited))
    monkeypatch.setattr(collector, "time", clock)
    monkeypatch.setattr(extending, "time", clock)
    words = quickened([*intel, "precision=1000000%", "max_time_s=60", f"output={tmp_path / 'run'}"])
    with host_lock() as lock:

        def release_after_an_hour(text):
            assert "waiting" in text
            waited.append(3600)
            fcntl.flock(lock, fcntl.LOCK_UN)

        fcntl.flock(lock, fcntl.LOCK_EX)
        progress = SimpleNamespace(say=release_after_an_hour, show=lambda *_: None)
        ending = sweep.start(plan(*words), progress)
    assert waited
    assert ending.precision.startswith("After 6 rounds")


def test_these_keys_are_no_part_of_a_cell_and_cannot_be_swept():
    (plain,) = plan().tasks
    (gated,) = plan("precision=2", "limit.median_us=5", "slice_ms=2").tasks
    assert gated.cell_id == plain.cell_id
    for word in ("precision=0.02", "precision=0%", "precision=1%,2%", "slice_ms=0,1"):
        with pytest.raises(ValueError, match=word.partition("=")[0]):
            plan(word)


@pytest.mark.parametrize("name", ["precision", "limit", "max_time_s", "slice_ms", "question"])
def test_a_users_variable_of_such_a_name_stays_one(name):
    words = f"+{name}=float,double", f"kernel.options='-DT=${{{name}}}'", "dry_run=true"
    cells = runner.run(words)
    assert cells[name].tolist() == ["float", "double"]
    assert cells.kernel_options.tolist() == ["-DT=float", "-DT=double"]


@pytest.mark.slow
def test_the_manuals_job_compares_a_merge_with_its_first_parent(tmp_path, intel):
    (text,) = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs" / "gating.md").read_text())
    commands = [
        own["run"] for own in yaml.safe_load(text)["jobs"]["latency"]["steps"] if "run" in own
    ]
    history = """
        git init -qb main . && git config user.name test && git config user.email test@localhost
        git add . && git commit -qm base && git branch proposal
        sed -i s/1000/400000/ bench/experiment/gate.yaml && git commit -qam "another's slowdown"
        git checkout -q proposal && touch notes && git add notes && git commit -qm harmless
        git checkout -q --detach main && git merge -q --no-ff --no-edit proposal
    """
    gate = "kernel: busy\nkernel.loops: 1000\nrounds: 1\ndevice: cpu\ndevice.match: Intel"
    write(tmp_path, {"bench/experiment/gate.yaml": gate})
    script = "\n".join([f'launchlab() {{ {shlex.join(COMMAND)} "$@"; }}', history, *commands])
    script = script.replace("--strict", "--max-time-s 1 --threshold 100%")
    env = os.environ | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=True)
    assert runner.load(tmp_path / "results" / "old").kernel_loops[0] == 400000
    assert "new over old" in (tmp_path / "summary.md").read_text()
