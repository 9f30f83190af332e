"""Run folders whose true costs are known, stored through the product's own store."""

from dataclasses import fields

import numpy as np

from runner.backends.spec import DeviceInfo
from runner.records.jobs import Result
from runner.records.measurements import (
    Checks,
    Costs,
    DeviceState,
    Measurement,
    Profile,
    ProfiledCommand,
)
from runner.records.requests import Selection
from runner.store.folder import create_folder
from runner.wire import pack
from tests.support import plan


def launches_per_wait(config):
    return config.batch * (config.sync.window if config.sync.name == "flush" else 1)


def _profile(times):
    """One command, each of whose stages takes a tenth of the sample."""
    stages = "call", "queued", "submitted", "return", "started", "ended"
    events = {f"{stage}_ns": times * number / 10 for number, stage in enumerate(stages)}
    events |= {"known_ns": times, "problem": 0 * times}
    command = ProfiledCommand("launch", "kernel", 0, None)
    return Profile([command], {name: pack(values) for name, values in events.items()})


def _measurement(config, times, values):
    costs, checks, device_state = (
        kind(**{f.name: values.pop(f.name) for f in fields(kind) if f.name in values})
        for kind in (Costs, Checks, DeviceState)
    )
    assert not values
    samples = {"total_ns": pack(times)}
    profile = _profile(times) if config.queue.profiling else None
    return Measurement(launches_per_wait(config), 1, samples, costs, checks, device_state, profile)


def made_up_run(
    path, words, sample_us, noise=0.01, seed=0, driver="1", host="lab", configs=None, **columns
):
    """`sample_us` takes a cell's config, and gives its sample's length or a failure's reason.

    Each of `columns` takes a round's number.
    """
    generator, planned = np.random.default_rng(seed), plan(*words, f"output={path}", folder=configs)
    device = DeviceInfo("Made up", "model", driver, "gpu", "m:0", "m:0", None, 100, 1024)
    with create_folder(planned) as folder:
        folder.host(host).selections = {"any": Selection("ok", [device])}
        results = []
        for number, task in enumerate(planned.tasks):
            config = task.config
            length = sample_us(config)
            if isinstance(length, str):
                results.append(Result(number, 0, device, 0, "error", length, host=host))
                continue
            for index in range(task.rounds):
                factors = generator.lognormal(0, noise) * generator.lognormal(0, 0.01, 21)
                values = {name: value(index) for name, value in columns.items()}
                measured = _measurement(config, 1000 * length * factors, values)
                results.append(Result(number, index, device, 0, measurement=measured, host=host))
        folder.keep(results)
        folder.write_provenance()
        folder.write_summary()
    return path
