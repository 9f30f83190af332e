"""Hydra projects as their users write them."""

import re
import shlex
import subprocess
from datetime import datetime
from pathlib import Path

import hydra
import pytest
from omegaconf import OmegaConf

import runner
from runner.__main__ import main
from runner.cli.arguments import parse
from runner.cli.completion import complete
from runner.errors import UsageError
from runner.planning.folders import built_in_folder
from runner.planning.plan import make_plan
from runner.planning.primary import Primary
from runner.settings.keys import trees
from tests.support import QUICK, ROOT, assert_complete, write

GLOBAL = "# @package _global_\n"
USUAL = """\
    # @package _global_
    defaults:
      - override /sync: poll
      - override /hydra/job_logging: disabled
      - _self_
    hydra:
      mode: MULTIRUN
      run:
        dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}
      sweep:
        dir: multirun/${now:%Y}
        subdir: ${hydra.job.num}
      sweeper:
        params:
          batch: 1,8
    """
SWEEPING_GROUPS = {
    "sizes/small.yaml": GLOBAL + "hydra.sweeper.params: {batch: '1,2'}",
    "sizes/large.yaml": GLOBAL + "hydra.sweeper.params: {batch: '10,20,30'}",
    "sizes/one.yaml": GLOBAL + "batch: 7",
    "pauses/short.yaml": GLOBAL + "hydra.sweeper.params: {idle_us: '5,6'}",
    "pauses/cases.yaml": GLOBAL + "sweep: {cases: [{idle_us: 3}, {idle_us: 4}]}",
    "sweep/cases.yaml": GLOBAL + "sweep: {cases: [{batch: 3}, {batch: 4}], where: batch+idle_us>6}",
    "experiment/sized.yaml": "hydra.sweeper.params: {+sizes: 'small,one'}",
    "experiment/cases.yaml": "sweep: {cases: [{batch: 8, idle_us: 1}, {idle_us: 2}]}",
}


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(line, files=None):
    write(Path("conf"), files or {})
    given = parse(shlex.split(line))
    primary = Primary(given.config_path, given.config_name)
    return make_plan(given.overrides, given.config_dir, given.multirun, primary)


def cells(plan, *keys):
    return [tuple(trees.get(task.settings, key) for key in keys) for task in plan.tasks]


def ids(plan):
    return [task.cell_id for task in plan.tasks]


def test_a_usual_experiment_has_the_cells_of_its_command_line():
    plan = planned("-cd conf experiment=usual", {"experiment/usual.yaml": USUAL})
    assert ids(plan) == ids(planned("-m sync=poll batch=1,8"))
    assert plan.output == f"multirun/{datetime.now():%Y}"
    (note,) = plan.notes
    assert re.match(r"hydra.sweep.subdir, hydra/job_logging in .*usual.yaml have no effect", note)


def test_a_run_can_be_made_twice_resumed_and_repeated(intel, tmp_path, monkeypatch):
    primary = "defaults: [kernel: short, override hydra/launcher: basic]\nhydra.job.name: nightly"
    write(Path("conf"), {"main.yaml": primary, "experiment/usual.yaml": USUAL})
    write(Path("shared"), {"kernel/short.yaml": "defaults: [busy]\nloops: 3"})
    words = ["-cp", "conf", "-cn", "main", "-cd", "shared", "experiment=usual", *QUICK, *intel]
    words += [f"hydra.sweep.dir={tmp_path}/runs/${{hydra.job.name}}"]
    first, second = runner.run(words), runner.run(words)
    folder = tmp_path / "runs" / "nightly"
    assert (first.attrs["folder"], second.attrs["folder"]) == (str(folder), f"{folder}-2")
    assert main(["resume", str(folder)]) == 0
    assert_complete(folder, cells=2, rounds=1)
    assert (folder / "inputs/conf/main.yaml").read_text() == primary
    assert (folder / "inputs/conf/kernel/short.yaml").exists()

    assert main(["report", str(folder)]) == 0
    script = re.search(r"(?ms)^```sh\n(set -eC.*?)^```$", (folder / "report.md").read_text())[1]
    assert str(tmp_path) not in script
    monkeypatch.chdir(write(tmp_path / "empty", {"repeat.sh": script}))
    echoing = "launchlab() { printf '%s\\0' \"$@\"; }; . ./repeat.sh"
    done = subprocess.run(["sh", "-c", echoing], capture_output=True, text=True, check=True)
    again = planned(shlex.join(done.stdout.split("\0")[:-1]))
    assert (sorted(ids(again)), again.output) == (sorted(first.cell_id), "outputs/nightly")


BOTH_DIRS = "hydra: {run: {dir: one}, sweep: {dir: many}}\n"


@pytest.mark.parametrize(
    ("text", "line", "folder"),
    [
        (BOTH_DIRS, "", "one"),
        (BOTH_DIRS, "-m", "many"),
        (BOTH_DIRS, "hydra.mode=MULTIRUN", "many"),
        (BOTH_DIRS + "hydra.mode: MULTIRUN", "batch=1,2", "many"),
        (BOTH_DIRS + "hydra.mode: MULTIRUN", "hydra.mode=RUN", "one"),
        (BOTH_DIRS + "hydra.mode: RUN", "-m batch=1,2", "many"),
        (BOTH_DIRS, "~hydra.run.dir", None),
        (BOTH_DIRS + "output: filed", "", "filed"),
        (BOTH_DIRS + "output: filed", "hydra.run.dir=typed", "typed"),
        (BOTH_DIRS, "output=out hydra.run.dir=typed", "out"),
        (BOTH_DIRS + "output: ${hydra:run.dir}/inner", "", "one/inner"),
        ("hydra.run.dir: one", "-m", None),
        ("name: a\nhydra.run.dir: ${name}/${kernel.name}", "", "a/vector_add"),
        ("hydra.sweep.dir: ${batch}", "-m batch=1,2 output=out", "out"),
        (
            "hydra.sweep.dir: m/${hydra.job.override_dirname}\n"
            "hydra.job.config.override_dirname: {kv_sep: '-', exclude_keys: [seed]}",
            "-m sync=poll batch=1,2 seed=3 hydra.verbose=true",
            "m/batch-1,2,sync-poll",
        ),
    ],
)
def test_which_key_names_the_folder(text, line, folder):
    assert planned(f"-cp conf {line}", {"config.yaml": text}).output == folder


@pytest.mark.parametrize(
    ("asked", "pattern"),
    [(".", r"[\d-]+"), ("notes", r"notes/[\d-]+"), ("run", "run-3"), ("run/", "run-3")],
)
def test_a_folder_that_is_in_use_is_left_alone(asked, pattern):
    write(Path(), {"notes/config.yaml": "", "run/plan.json": "", "run-2/plan.json": ""})
    plan = planned(f"hydra.run.dir={asked}")
    assert re.fullmatch(pattern, plan.output)
    assert f"the run goes to {plan.output}" in plan.notes[0]


@pytest.mark.parametrize(
    ("reference", "line", "expected"),
    [
        ("${hydra:job.name} ${hydra.job.name}", "", "launchlab launchlab"),
        ("${hydra:job.name}", "'hydra.job.name=b${batch}'", "b1"),
        ("${hydra:job.config_name} ${hydra:mode}", "", "main RUN"),
        ("${hydra:runtime.cwd}", "", "{cwd}"),
        ("${hydra:runtime.output_dir}", "hydra.run.dir=one", "{cwd}/one"),
        ("${hydra:runtime.output_dir}", "output=out", "{cwd}/out"),
        ("${hydra:runtime.output_dir}", "", "{cwd}/{output}"),
        ("${hydra:runtime.choices.kernel}", "protocol=pingpong", "increment"),
        ("${hydra:runtime.choices.sync}", "-m sync=poll,event", "poll"),
        ("${hydra:job.override_dirname}", "-m sync=poll batch=2,3 rounds=2", "batch=2,sync=poll"),
        ("${oc.select:hydra.job.num,0}", "", "0"),
        ("\\${hydra:job.num}", "", "${{hydra:job.num}}"),
    ],
)
def test_hydras_values(reference, line, expected):
    plan = planned(f"-cp conf -cn main.yaml {line}", {"main.yaml": f"label: {reference}"})
    assert plan.tasks[0].settings["label"] == expected.format(cwd=Path.cwd(), output=plan.output)


def test_hydras_values_reach_the_other_kernels_of_a_sequence():
    files = {
        "kernel/other.yaml": "defaults: [vector_add]\noptions: -DBY=${hydra:job.name}",
        "sequence/two.yaml": "steps: [launch, {launch: other}, finish]",
    }
    plan = planned("-cd conf protocol=sequence sequence=two", files)
    assert cells(plan, "kernels.0.options") == [("-DBY=launchlab",)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("defaults: [config, _self_]\nbatch: 4", "sync=poll"),
        ("defaults: [config, override sync: poll, _self_]", ""),
        ("defaults: [config, _self_]\nbatch: 4", "experiment=e"),
        ("defaults: [config, override experiment: e, _self_]", "sync=finish"),
        ("defaults: [all_keys, _self_, sync: wide]\nsync: {window: 3}", ""),
        ("defaults: [all_keys, sync: wide, _self_]\nsync: {window: 3}", ""),
        ("defaults: [all_keys, sync: poll, _self_]\nbatch: 4", "+experiment=e"),
        ("defaults: [all_keys, sync: poll, _self_, experiment: e]\nbatch: 4", ""),
        ("defaults: [all_keys, sync: poll, experiment: e, _self_]\nbatch: 4", ""),
        ("defaults: [all_keys, sync: '???', _self_]", "sync=poll"),
        ("defaults: [base, _self_]", "experiment=e"),
        ("defaults: [all_keys, kernel: vector_add, protocol: launch, _self_]", "protocol=pingpong"),
    ],
)
def test_a_primary_config_composes_as_in_stock_hydra(text, words):
    files = {
        "main.yaml": text,
        "base.yaml": "defaults: [all_keys, sync: poll, experiment: null, _self_]\nbatch: 5",
        "experiment/e.yaml": GLOBAL + "defaults: [override /sync: event]\nbatch: 9",
        "sync/wide.yaml": "name: flush\nwindow: 32",
    }
    config = planned(f"-cp conf -cn main {words}", files).tasks[0].config
    overrides = [*words.split(), f"hydra.searchpath=['{built_in_folder()}']"]
    with hydra.initialize_config_dir(str(Path("conf").resolve()), version_base="1.3"):
        stock = OmegaConf.to_container(hydra.compose("main", overrides))
    assert (config.batch, config.sync.name) == (stock["batch"], stock["sync"]["name"])
    assert config.sync.window == stock["sync"]["window"]
    assert config.kernel.file == Path(stock["kernel"]["file"] or "vector_add.cl").name


@pytest.mark.parametrize(
    ("text", "line", "same"),
    [
        ("", "", ""),
        ("sync: poll\nbatch: 2", "", "sync=poll batch=2"),
        ("defaults: [config, _self_]\nbatch: 2", "batch=3", "batch=3"),
        ("defaults: [kernel: busy]", "protocol=pingpong", "kernel=busy protocol=pingpong"),
        ("defaults: [protocol: pingpong, kernel: busy]", "", "kernel=busy protocol=pingpong"),
        ("defaults: [experiment: coldstart]", "", "experiment=coldstart"),
        ("defaults: [experiment: coldstart]", "experiment=null", ""),
        ("hydra.job.env_set: {A: 1}", "+hydra.job.env_set.B=2", "+env.A=1 +env.B=2"),
        ("hydra.sweeper.params: {batch: '2,3'}", "", ""),
        ("hydra.sweeper.params: {batch: '2,3'}", "-m", "-m batch=2,3"),
        (
            "defaults: [sync: '???']\nhydra.sweeper.params: {sync: 'poll,event'}",
            "-m",
            "-m sync=poll,event",
        ),
        ("defaults: [override hydra/launcher: joblib]", "hydra/launcher=basic", ""),
        ("hydra.job.env_copy: [HOME]", "", ""),
    ],
)
def test_a_config_of_the_built_in_name_means_what_a_command_does(text, line, same):
    assert ids(planned(f"-cp conf {line}", {"config.yaml": text})) == ids(planned(same))


def test_a_hydra_group_of_the_users():
    files = {
        "config.yaml": "defaults: [_self_, paths: default, hydra: default]",
        "paths/default.yaml": "log: logs",
        "hydra/default.yaml": "defaults: [override job_logging: colorlog]\nrun.dir: ${paths.log}/a",
    }
    plan = planned("-cp conf", files)
    assert plan.output == "logs/a"
    assert plan.notes[0].startswith("hydra/job_logging in ")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("+sizes=small +pauses=short", [(1, 5), (1, 6), (2, 5), (2, 6)]),
        ("+sizes=small +pauses=short batch=9", [(9, 5), (9, 6)]),
        ("+sizes=one,small,large", [(7, 0), (1, 0), (2, 0), (10, 0), (20, 0), (30, 0)]),
        ("+sizes=small,one idle_us=1,2 sweep.zip=[sizes,idle_us]", [(1, 1), (2, 1), (7, 2)]),
        ("+sizes=small +pauses=short sweep.zip=[batch,idle_us]", [(1, 5), (2, 6)]),
        ("+sweep=cases +pauses=cases", [(3, 4), (4, 3), (4, 4)]),
        ("experiment=sized", [(1, 0), (2, 0), (7, 0)]),
        ("experiment=cases +sizes=small", [(1, 1), (2, 1), (1, 2), (2, 2)]),
    ],
)
def test_sweeps_of_several_groups_multiply(line, expected):
    assert cells(planned(f"-m -cd conf {line}", SWEEPING_GROUPS), "batch", "idle_us") == expected


@pytest.mark.parametrize(
    ("line", "note", "count"),
    [
        ("+sizes=small", "small.yaml is left out. To measure it, add -m", 1),
        ("experiment=cases hydra.mode=RUN", "no effect, since an experiment is measured whole", 2),
        ("experiment=cases hydra.run.dir=x", "no effect on a sweep. Set hydra.sweep.dir", 2),
        ("hydra.job.chdir=true", "hydra.job.chdir on the command line has no effect", 1),
        ("-m -cn main +sizes=small", "main.yaml gives way to that in", 2),
    ],
)
def test_notes(line, note, count):
    files = SWEEPING_GROUPS | {"main.yaml": "hydra.sweeper.params: {batch: '4,5,6'}"}
    plan = planned(f"-cd conf {line}", files)
    assert note in "\n".join(plan.notes)
    assert len(plan.tasks) == count


@pytest.mark.parametrize(
    ("text", "key", "remedy"),
    [
        ("defaults: [override hydra/launcher: submitit_slurm]", "hydra/launcher", "launcher=slurm"),
        ("defaults: [override hydra/sweeper: optuna]", "hydra/sweeper", "hydra.sweeper.params"),
        (
            "hydra.sweeper: {n_trials: 3, params: {idle_us: 'interval(0,9)'}}",
            "hydra.sweeper.n_trials",
            "sweepers do not run here",
        ),
        ("defaults: [override hydra/output: mine]", "hydra/output", "under `hydra:`"),
        ("defaults: [db: a]\nhydra: {searchpath: [other]}", "hydra.searchpath", "--config-dir"),
        ("defaults: [kernel: '???']", "kernel", "Write kernel=NAME"),
        ("defaults: [sync: null]", "sync.name", "is missing"),
        ("defaults: [experiment: coldstrt]", "experiment", "Did you mean coldstart?"),
        ("hydra.sweeper.parms: {batch: 1}", "hydra.sweeper.parms.batch", "hydra.sweeper.params"),
        ("hydra: {run: outputs}", "hydra.run", "such as hydra.run.dir"),
        ("hydra.mode: SWEEP", "hydra.mode", "RUN or MULTIRUN"),
        ("hydra.sweep.dir: [a]", "hydra.sweep.dir", "not a list"),
        ("hydra.sweep.dir: b${batch}", "hydra.sweep.dir", "set output="),
        ("hydra.sweep.dir: conf/config.yaml", "hydra.sweep.dir", "Choose another folder"),
        ("hydra.sweep.dir: ${hydra.job.num}", "hydra.sweep.dir", "all cells are one job"),
        ("seed: ${hydra:job.num}", "seed", "all cells are one job"),
        ("label: ${hydra:runtime.choices.db}", "label", "no defaults list has that group"),
        ("label: ${hydra:nothing}", "label", "Use job.name"),
        ("launcher: slurm\nhydra.job.env_copy: [A]", "hydra.job.env_copy", "env.NAME"),
    ],
)
def test_a_refusal_names_the_key_the_file_and_a_remedy(text, key, remedy):
    with pytest.raises(UsageError) as refusal:
        planned("-m -cp conf batch=1,2", {"config.yaml": text})
    assert str(refusal.value).startswith(f"{key} (in {Path('conf/config.yaml').resolve()}): ")
    assert remedy in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-cp absent", "--config-path absent: no such folder"),
        ("-cp conf", "Name the primary config with --config-name"),
        ("-cp conf -cn mian", "Did you mean main?"),
        ("-cp conf -cn old", "Rename it to end in .yaml"),
        ("-cn main", "Give its folder with --config-path"),
        ("-cn conf/main.yaml", "write --config-path conf --config-name main"),
        ("-m hydra.sweep.dir=a,b", "hydra.sweep.dir (on the command line): cannot be swept"),
        ("-cp conf -cn main hydra.run.dir=${no}", "hydra.run.dir (on the command line)"),
    ],
)
def test_bad_flags(line, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        planned(line, {"main.yaml": "hydra.run.dir: one", "old.yml": ""})


def test_python_takes_the_flags_and_sweeps_unless_the_mode_is_run():
    write(Path("conf"), {"main.yaml": "hydra.sweeper.params: {batch: '2,3'}\ndry_run: true"})
    assert runner.run(["--config-name", "main"], "conf").batch.tolist() == [2, 3]
    assert runner.run(["-cp", "conf", "-cn", "main", "hydra.mode=RUN"]).batch.tolist() == [1]


def test_info_help_and_completion_know_the_primary_config(capsys):
    write(Path("conf"), {"main.yaml": "batch: 3", "experiment/mine.yaml": ""})
    assert main(["-cp", "conf", "-cn", "main", "--info"]) == 0
    assert re.search(r"(?s)conf\n.*conf/main.yaml\n.*batch: 3", capsys.readouterr().out)
    assert main(["-cp", "conf", "-cn", "main", "--help"]) == 0
    assert " mine " in capsys.readouterr().out
    assert complete("launchlab -cp conf -cn m") == ["main"]
    assert complete("launchlab -cp conf -cn main experiment=m") == ["experiment=mine"]
    assert complete("launchlab hydra.mode=M") == ["hydra.mode=MULTIRUN"]


def test_the_manuals_example(capsys):
    manual = (ROOT / "docs/config.md").read_text()
    write(Path(), dict(re.findall(r"(?s)```yaml\n# (conf/\S+)\n(.*?)```", manual)))
    line, shown = re.search(r"(?s)\$ launchlab (--config-path .*?)\n(.*?)```", manual).groups()
    assert main(line.split()) == 0
    listed = capsys.readouterr().out.splitlines()
    assert listed[:4] == shown.splitlines()[1:5]
