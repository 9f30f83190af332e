"""The key `part`: a loop's commands with no host, its transfers alone, and a bare round trip."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from runner import backends
from runner.backends.workspace import Workspace
from runner.errors import Unsupported
from runner.measuring.engines import engine_for
from runner.measuring.host.devices import choose
from runner.measuring.host.process import worker_variables
from runner.measuring.worker.measure import prepare_script, target_of
from runner.script.steps import Barrier, CopyFromView, CopyToView, Finish, Launch, Read, Wait, Write
from tests.sequences import hosts_steps
from tests.strategies import controlled_loops
from tests.support import ROOT, measure, plan, script

TWO_QUEUES = """steps: [write: x, write: left, {repeat: 3, steps: [
    {launch: k, event: made}, wait: made, {copy: y, to: x, queue: other}, finish]}, read: x]"""


def steps_of(tmp_path, text, *words):
    return script(*controlled_loops.loops(tmp_path, own=text), *words).lanes[0].flat.timed


def test_the_commands_have_one_wait_at_their_end(tmp_path):
    text = "steps: [write: x, {repeat: 2, steps: [launch, finish, idle: 50, read: y]}, read: x]"
    steps = steps_of(tmp_path, text, "part=commands")
    assert list(map(type, steps)) == [Write, Launch, Read, Launch, Read, Read]
    assert [step.blocking for step in steps if isinstance(step, Read)] == [False, False, True]


def test_with_several_queues_the_device_waits_in_the_place_of_the_host(tmp_path):
    steps = steps_of(tmp_path, TWO_QUEUES, "part=commands")
    assert [type(step) for step in steps if isinstance(step, Finish | Wait)] == [Finish, Finish]
    assert list(map(type, steps[-2:])) == [Finish, Finish]
    made = next(step.event for step in steps if isinstance(step, Launch))
    assert {s.queue for s in steps if isinstance(s, Barrier) and made in s.after} == {0, 1}


def test_the_transfers_are_alone(tmp_path):
    steps = steps_of(
        tmp_path, "steps: [write: x, launch, {fill: x, value: 1}, read: y]", "part=transfers"
    )
    assert [(type(step), step.buffer) for step in steps] == [(Write, "x"), (Read, "y")]
    with pytest.raises(Unsupported, match="moves none"):
        steps_of(tmp_path, "steps: [launch, finish]", "part=transfers")


def test_transfers_in_place_need_no_wait_although_their_loop_does(tmp_path):
    text = "steps: [{repeat: 2, steps: [write: x, launch, read: y]}]"
    steps = steps_of(tmp_path, text, "part=transfers", "access=direct")
    assert list(map(type, steps)) == [CopyToView, CopyFromView] * 2 + [Finish]


def test_a_variable_of_that_name_stays_the_users():
    (task,) = plan("+part=3", "kernel.items=${part}").tasks
    assert task.config.is_whole
    assert task.config.kernel.items == 3


def _differences(folder, words):
    """For each loop, the buffers that its commands leave otherwise than the whole loop does."""
    os.environ.update(worker_variables({}))
    planned = plan(*words, "reset=true", folder=folder)
    driver = backends.load(planned.tasks[0].config.backend)
    (device,) = choose([info for info, _ in driver.find_devices().usable], planned.tasks[0].choice)
    backend = driver.open(device.device_slot, planned.inputs)

    def left_by(config):
        made, layout = prepare_script(config, target_of(backend))
        workspace = Workspace(backend, made, config.queue, check_signatures=False)
        engine_for(backend.spec, "native")(workspace, layout).run(1)
        return {name: workspace.read(name) for name, b in made.buffers.items() if b.lasts}

    differences = {}
    for config in (task.config for task in planned.tasks):
        whole, part = left_by(config), left_by(replace(config, part="commands"))
        names = [name for name in whole if not np.array_equal(whole[name], part[name])]
        differences[config.sequence.name] = names
    return differences


def test_the_commands_leave_what_the_whole_loop_does(tmp_path, driver):
    controlled = controlled_loops.loops(tmp_path / "a", *controlled_loops.LOOPS, two=TWO_QUEUES)
    others = hosts_steps.loops(tmp_path / "b", "computing", "fields", "settling", "allocating")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for _, folder, *words in (controlled, others):
            differences = process.submit(_differences, folder, [*words, *driver]).result()
            assert len(differences) >= 4
            assert not any(differences.values()), differences


def test_parts_are_measured_unchecked_with_the_launches_that_ran(tmp_path, device):
    words = controlled_loops.loops(tmp_path, "counting_down", "feeding_back")
    cases = "{part:'commands,transfers,round_trip'},{part:'commands,round_trip',dispatch:recorded}"
    summary = measure(tmp_path, *device, *words, f"sweep.cases=[{cases}]")
    assert set(summary.status) == {"ok"}, set(summary.reason)
    assert summary.verified.isna().all()
    assert summary[summary.part == "commands"].launches_per_wait.tolist() == [37, 9, 37, 9]


def test_a_requests_parts(tmp_path, device):
    words = "--config-dir", ROOT / "examples", "protocol=pingpong", "kernel=stage,increment"
    summary = measure(tmp_path, *device, *words, "part=commands,transfers")
    assert summary.status.tolist() == ["ok"] * 4, set(summary.reason)
