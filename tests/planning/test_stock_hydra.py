"""Hydra tells the truth: with no code of ours, it composes the cells that we run."""

import itertools
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import hydra
import pytest
import yaml
from omegaconf import OmegaConf

from runner import protocols
from runner.__main__ import main
from runner.cli.completion import complete
from runner.planning.compose import Composer
from runner.planning.conditions import matches
from runner.planning.folders import Folders, built_in_folder
from runner.planning.overrides import parse_override
from runner.planning.resolve import Resolver
from runner.planning.sweep import read_sweep
from tests.support import cli, plan, write


def assert_stock_agrees(experiment, words=()):
    """Returns the number of cells."""
    folders = Folders(None)
    composer = Composer(folders, "")
    choice = {"experiment": experiment} if experiment else {}
    commanded = [parse_override(word, folders) for word in words]
    sweep = read_sweep(experiment, commanded, folders)
    drafts = [
        draft
        for grid in sweep.grids
        for assignment in grid.assignments()
        if matches(grid.when, draft := composer.compose(experiment, assignment))
    ]
    with hydra.initialize_config_dir(str(built_in_folder()), version_base="1.3"):
        for draft in drafts:
            pairs = [*choice.items(), *((axis.key, value) for axis, value in draft.assignment)]
            overrides = [f"{key}={'null' if value is None else value}" for key, value in pairs]
            stock = OmegaConf.to_container(hydra.compose("config", overrides), resolve=True)
            stock.pop("sweep", None)
            stock = protocols.named(stock["protocol"]["name"]).with_defaults(stock)
            theirs, ours = map(Resolver(composer).resolve, (replace(draft, tree=stock), draft))
            assert theirs.config == ours.config
    return len(drafts)


@pytest.mark.slow
@pytest.mark.parametrize("name", Folders(None).options("experiment"))
def test_each_cell_of_each_built_in_experiment(name):
    assert assert_stock_agrees(name) >= len(plan(f"experiment={name}").tasks)


@pytest.mark.parametrize(
    "words",
    [
        ["sync=flush", "batch=3"],
        ["protocol=glob(*,exclude=sequence)", "queue=out_of_order"],
        ["kernel=glob(*)"],
        ["protocol=pingpong", "kernel=busy"],
        ["protocol=sequence", "sequence=glob(*)"],
    ],
)
def test_cells_of_the_command_line(words):
    assert assert_stock_agrees(None, words)


def test_lists_that_are_put_together_equal_those_that_hydra_makes_whole(tmp_path):
    files = {
        "kernel/own.yaml": "defaults: [_self_, ray_angles_cordic]",
        "kernel/bossy.yaml": "# @package _global_\ndefaults: [{override /device: cpu}]",
        "kernel/wide.yaml": "# @package _global_\nbatch: 2",
        "experiment/e.yaml": "defaults: [{/kernel@kernels.b: busy}, {override /kernel: own}]",
    }
    repository = Folders(write(tmp_path, files)).repository
    options = {
        "kernel": [None, "own", "bossy", "wide", "busy"],
        "protocol": [None, "graph", "transfer"],
        "experiment": [None, "e", "cross_device"],
    }
    for picked in itertools.product(*options.values()):
        choices = {group: option for group, option in zip(options, picked, strict=True) if option}
        assert repository.defaults(choices) == repository._ask("config", tuple(choices.items()))


def test_info_shows_the_cell_that_would_run(tmp_path, capsys):
    def output_of(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    write(tmp_path, {"experiment/e.yaml": "protocol: pingpong\nsync: spin\nkernel.items: 2"})
    words = "--config-dir", tmp_path, "experiment=e"
    shown = output_of("--info", *words)
    cell = yaml.safe_load(shown)
    assert (cell["memory"], cell["kernel"]["global_size"]) == ("coherent", [2])
    assert cell == yaml.safe_load(output_of("--cfg", "job", *words))
    assert shown.index("kernel/increment.yaml") < shown.index(str(tmp_path / "experiment/e.yaml"))
    assert yaml.safe_load(output_of("--info", "batch=7"))["batch"] == 7


def test_hydra_answers_its_own_flags():
    assert "BasicSweeper" in cli("--info", "plugins").stdout
    assert "--multirun" in cli("--hydra-help").stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("comp", ["compare"]),
        ("-m queue.pr", ["queue.priority=", "queue.profiling="]),
        ("sync=finish,f", ["sync=finish,finish", "sync=finish,flush"]),
        ("memory=h", ["memory=host", "memory=host_ptr"]),
        ("reset=", ["reset=false", "reset=true"]),
        ("--config-dir {} kernel=mi", ["kernel=mine"]),
        ("--config-dir={} kernel=mi", ["kernel=mine"]),
        ("kernel=busy +kernel.args.steps.v", ["+kernel.args.steps.value="]),
        ("--config-dir ", []),
        ("report res", []),
        ("--config-dir absent kernel=", []),
        ("label='open", []),
    ],
)
def test_completion(tmp_path, line, expected):
    write(tmp_path, {"kernel/mine.yaml": ""})
    assert complete(f"launchlab {line.format(tmp_path)}") == expected


def test_bash_completes_through_the_installed_command():
    script = """
        eval "$(launchlab -sc install=bash)"
        complete -p launchlab
        COMP_LINE="launchlab -m experiment=lo" COMP_POINT=26 COMP_CWORD=2
        hydra_bash_completion
        echo "${COMPREPLY[@]}"
        """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.split()[-2:] == ["launchlab", "experiment=lowest_latency"], done
