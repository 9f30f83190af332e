"""A key that a release adds must not change what an earlier config means."""

import pytest

import runner
from runner.analysis.results import Results
from runner.analysis.tables import result_tables
from runner.planning.cells.schema import FIRST_KEYS, CellConfig
from runner.settings.keys.fields import fields_of
from tests.support import plan, write
from tests.synthetic import made_up_run

OF_THE_FIRST_RELEASE = """
    backend device protocol kernel kernels memory access sync dispatch queue batch idle_us idle_mode
    engine affinity transfer graph sequence coldstart resident env label rounds samples budget_ms
    warmup_ms timeout_s seed dry_run launcher output
"""
ADDED = sorted(fields_of(CellConfig).keys() - OF_THE_FIRST_RELEASE.split())
# Ways to use a variable called NAME: the files, and the command.
USES = [
    ({}, "+NAME=4 batch=${NAME}"),
    ({}, "+NAME=2,128 batch=${NAME} sweep.exclude=[{NAME:2}]"),
    ({}, "+NAME=2,4 batch=${NAME} sweep.where=NAME>2"),
    ({}, "+NAME=[4,4],[8,2] kernel.global_size=${NAME}"),
    ({}, "+NAME={size:4} batch=${NAME.size}"),
    ({}, "+NAME=4 protocol=pingpong kernel=vector_add kernel.items=${NAME}"),
    ({"experiment/e.yaml": "NAME: 16\nkernel.local_size: ['${NAME}']"}, "experiment=e"),
    ({"experiment/e.yaml": "NAME: 1\nbatch: ${NAME}"}, "experiment=e NAME=2,3"),
    ({"experiment/e.yaml": "batch: ${NAME}\nhydra.sweeper.params: {NAME: '1,2'}"}, "experiment=e"),
    ({"NAME/heavy.yaml": "# @package _global_\nbatch: 8"}, "+NAME=heavy"),
]


def test_no_later_key_is_counted_among_the_first():
    assert set(OF_THE_FIRST_RELEASE.split()) == FIRST_KEYS
    assert {"threads", "load", "precision"} <= set(ADDED)


@pytest.mark.parametrize(("files", "command"), USES)
def test_each_added_key_gives_way_to_a_variable(tmp_path, files, command):
    def planned(name):
        own = {
            path.replace("NAME", name): text.replace("NAME", name) for path, text in files.items()
        }
        folder = write(tmp_path / name, own) if own else None
        return plan(*command.replace("NAME", name).split(), folder=folder)

    due = planned("mine")
    for name in ADDED:
        found = planned(name)
        assert [t.settings for t in found.tasks] == [t.settings for t in due.tasks], name
        assert (found.precision, found.question, found.tasks[0].limits) == (None, None, {})
        is_noted = any(note.startswith(f"{name} is taken for a variable") for note in found.notes)
        assert is_noted == bool(due.tasks[0].variables), name


def test_a_key_that_is_only_overridden_stays_a_key_and_says_so():
    found = plan("threads=2", "queue.count=${threads}")
    assert (found.tasks[0].config.threads, found.tasks[0].config.queue.count) == (2, 2)
    assert "is taken for the key threads" in found.notes[0]
    assert plan("load=4", "batch=${load}").tasks[0].config.batch == 4  # which the key cannot be
    assert not plan("+threads=2").notes


@pytest.mark.parametrize("name", ["threads", "load", "reset"])
def test_a_swept_variable_has_the_column_of_its_name(tmp_path, name):
    words = [f"+{name}=2,4", f"batch=${{{name}}}", "rounds=1"]
    folder = made_up_run(tmp_path / "swept", words, lambda config: 10)
    assert runner.load(folder)[name].tolist() == [2, 4]
    assert f"+{name}" in result_tables(Results([folder]))[0].header
    configs = write(tmp_path / "conf", {"experiment/e.yaml": f"{name}: 2"})
    single = made_up_run(
        tmp_path / "one", ["experiment=e", *words[1:]], lambda _: 10, configs=configs
    )
    assert runner.load(single)[name][0] == fields_of(CellConfig)[name].default
