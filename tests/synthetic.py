"""Runs whose true costs are known, made into tables by the product's own store.

`made_up` keeps the tables in memory, which is enough for the analysis. `made_up_run` writes a
folder, for tests of commands and files.
"""

import os
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from runner.analysis.results import Results
from runner.backends.spec import DeviceInfo
from runner.measuring.host.variables import driver_variables
from runner.measuring.records.jobs import HostFacts, Result
from runner.measuring.records.measurements import (
    Checks,
    Costs,
    DeviceState,
    Measurement,
    Profile,
    ProfiledCommand,
)
from runner.measuring.records.requests import Selection
from runner.measuring.records.runs import GitState, HostLog
from runner.measuring.wire import pack, unpack
from runner.runs.store import columns, rows
from runner.runs.store.description import new_run
from runner.runs.store.folder import create_folder, provenance_table
from runner.runs.store.settings import settings_table, timed_columns
from runner.runs.store.stored import StoredRun
from runner.runs.store.summary import summary_table
from tests.support import plan

SAMPLES = 21  # the first is warm-up


def launches_per_wait(config):
    return config.batch * (config.sync.window if config.sync.name == "flush" else 1)


def profile_of(times, spans, **figures):
    """`spans` has each command, with when it starts and ends as shares of the sample."""
    commands, started, ended = zip(*spans, strict=True)
    shares = {"call": 0, "queued": 0.1, "submitted": 0.2, "return": 0.3, "known": 1}
    shares |= {"started": started, "ended": ended}
    events = {
        f"{stage}_ns": np.outer(times, np.broadcast_to(share, len(spans))).ravel()
        for stage, share in shares.items()
    }
    events["problem"] = np.zeros(len(times) * len(spans))
    return Profile(list(commands), {name: pack(ns) for name, ns in events.items()}, **figures)


def one_launch(config, times, **figures):
    """Each of its stages takes a tenth of the sample."""
    return profile_of(times, [(ProfiledCommand("launch", "kernel", 0, None), 0.4, 0.5)], **figures)


def _measurement(task, config, times, profile, values):
    costs, checks, device_state = (
        kind(**{f.name: values.pop(f.name) for f in fields(kind) if f.name in values})
        for kind in (Costs, Checks, DeviceState)
    )
    assert not values
    parts = task.protocol.timed_parts(task.settings)
    samples = {"total_ns": pack(times)} | {f"{part}_ns": pack(times / len(parts)) for part in parts}
    stamps = profile(config, times) if config.queue.profiling else None
    return Measurement(launches_per_wait(config), 1, samples, costs, checks, device_state, stamps)


def _measure(
    planned, sample_us, noise=0.01, seed=0, driver="1", host="lab", profile=one_launch, **by_round
):
    """What a host would report of itself, and its results.

    `sample_us` takes a cell's config, and gives its sample's length or a failure's reason.
    `profile` takes a profiled cell's config and a round's times. Each of `by_round` is a column of
    `rounds/`, and takes a round's number.
    """
    generator, results = np.random.default_rng(seed), []
    device = DeviceInfo("Made up", "model", driver, "gpu", "m:0", "m:0", None, 100, 1024)
    for number, task in enumerate(planned.tasks):
        config = task.config
        length = sample_us(config)
        if isinstance(length, str):
            results.append(Result(number, 0, device, 0, "error", length, host=host))
            continue
        for index in range(task.rounds):
            factors = generator.lognormal(0, noise) * generator.lognormal(0, 0.01, SAMPLES)
            values = {name: value(index) for name, value in by_round.items()}
            measured = _measurement(task, config, 1000 * length * factors, profile, values)
            results.append(Result(number, index, device, 0, measurement=measured, host=host))
    facts = HostFacts(env=driver_variables(os.environ, ()))
    return {host: HostLog(facts, {"any": Selection("ok", [device])}, None, [])}, results


def made_up_run(path, words, sample_us, configs=None, **options):
    planned = plan(*words, f"output={path}", folder=configs)
    hosts, results = _measure(planned, sample_us, **options)
    with create_folder(planned) as folder:
        folder.hosts = hosts
        folder.keep(results)
        folder.write_provenance()
        folder.write_summary()
    return path


def made_up_nights(path, nights, words, sample_us, drift=0.01, configs=None, each=None, seed=0):
    """A folder with a run for each night, from the first of January on.

    `sample_us` takes the night and a cell's config. `each` takes the night, and gives options for
    `_measure`, further `words`, or a `commit`. It is called before that night's run is planned.
    """
    generator, plans = np.random.default_rng(seed), {}
    for night in range(nights):
        options = dict(each(night)) if each else {}
        more, commit = options.pop("words", []), options.pop("commit", None)
        if each or not plans:
            plans[0] = plan(*words, *more, folder=configs)
        planned = replace(plans[0], output=str(path / f"night-{night:03}"))

        def cost(config, night=night):
            length = sample_us(night, config)
            return length if isinstance(length, str) else length * generator.lognormal(0, drift)

        hosts, results = {}, []
        for host in options.pop("hosts", ["lab"]):
            logs, measured = _measure(planned, cost, seed=generator, host=host, **options)
            hosts, results = hosts | logs, results + measured
        started = datetime(2026, 1, 1, 2, tzinfo=UTC) + timedelta(days=night)
        with create_folder(planned) as folder:
            folder.run = replace(folder.run, started=started.isoformat(), git=GitState(commit))
            folder.hosts = hosts
            folder.keep(results)
            folder.write_provenance()
            folder.write_summary()
    return path


class RunInMemory(StoredRun):
    """It has no files, so there is nothing to audit."""

    def __init__(self, planned, hosts, results, name="run"):
        run, rounds, self._measured = new_run(planned), [], []
        super().__init__(Path("/nowhere", name), run.run_id)
        for result in results:
            cell, device = planned.tasks[result.task].cell_id, result.device.device_id
            placement = f"{result.host}/{device}"
            keys = rows.Keys(run.run_id, cell, result.host, device, placement, result.round)
            rounds.append(rows.round_row(result, keys))
            if result.measurement:
                self._measured.append((result.measurement, keys))
        schema = pa.schema([*columns.ROUNDS, *timed_columns(planned, "us")])
        rounds, settings = columns.table_of(rounds, schema), settings_table(planned)
        summary = summary_table(planned, run, hosts, settings, rounds, self.sample_times())
        provenance = provenance_table(run, hosts)
        self._tables = {"rounds": rounds, "summary": summary, "provenance": provenance}

    def table(self, name, wanted=None):
        return self._tables[name]

    def files(self, name):
        """A dataset takes tables as well as paths."""
        assert name == "events"
        schema = pa.schema(columns.EVENTS)
        return [table for pair in self._measured for table in rows.event_tables(*pair, schema)]

    def sample_times(self):
        for measured, keys in self._measured:
            times = unpack(measured.samples["total_ns"])
            yield (keys.cell_id, keys.placement), times[measured.warmup :]

    def is_sound(self, name):
        return True

    def check_summary(self):
        pass

    def notices(self):
        return []


def run_in_memory(words, sample_us, name="run", configs=None, **options):
    planned = plan(*words, folder=configs)
    return RunInMemory(planned, *_measure(planned, sample_us, **options), name)


def made_up(words, sample_us=lambda _: 10, **options):
    return Results([run_in_memory(words, sample_us, **options)])


def tagged(tag, findings):
    return [finding for finding in findings if finding.tag is tag]
