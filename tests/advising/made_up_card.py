"""A card whose costs are known, and `advise` on it, with a clock that only its rounds move.

The figures are near those of an H100, so the search meets a choice between APIs with no card.
"""

import itertools
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from runner.analysis.advising.advice import advice_in
from runner.analysis.advising.steering import TowardsAdvice, advising_plan
from runner.analysis.results import Results
from runner.backends.spec import DeviceInfo
from runner.measuring.records.jobs import HostFacts, Result
from runner.measuring.records.measurements import Checks, Measurement, ProfiledCommand
from runner.measuring.records.requests import Selection
from runner.measuring.records.runs import HostLog
from runner.measuring.wire import pack
from runner.planning.cells.identity import settings_with
from runner.planning.cells.tasks import Advising
from tests.support import ROOT, plan
from tests.synthetic import RunInMemory, profile_of

CARD = DeviceInfo("Made up", "card", "1", "gpu", "m:0", "m:0", None, 100, 1024)
LAUNCH_US, ROUND_TRIP_US = {"opencl": 5.3, "cuda": 3.9}, {"opencl": 11.8, "cuda": 9.3}
GAP_US, STAMP_US, WRAPPER_US, COPY_US = 1.0, 3.5, 0.3, 3.5
BYTES_PER_US = {"pageable": 10_000, "pinned": 50_000, "direct": 27_000}
ALLOC_US, SHORTER_TRIP_US = 64, 2.5
WORKER_S, FIRST_ROUND_S = 1.5, 5
CHECKS_S = {"whole": 0.4, "rewritten": 0.8, "part": 0.15}
SAMPLES_IN_A_ROUND = {"whole": 6, "rewritten": 14, "part": 3}


class Refused(Exception):
    """With the status that the cell gets."""


@dataclass(frozen=True)
class Loop:
    """What one of the examples costs on the card."""

    words: str
    launches: int
    kernel_us: float
    nbytes: int
    waits: int = 0  # for the host, before the last
    computes: bool = False
    reads_block: bool = False  # those to pageable memory, which then wait in a replay too
    allocations: int = 0
    fits_a_group: bool = False
    faults: dict = field(default_factory=dict)  # a status for each key and value

    def sample_us(self, config):
        self._check(config)
        trip_us = ROUND_TRIP_US[config.backend] - SHORTER_TRIP_US * (config.dispatch == "recorded")
        if config.part == "round_trip":
            return trip_us
        if config.dispatch == "resident":
            return 2 + self.launches * self.kernel_us
        blocks = self.reads_block and (config.access, config.host_memory) == ("copy", "pageable")
        waits = self.waits if config.is_whole or blocks else 0
        if config.part == "transfers":
            return self.transfers_us(config) + (waits + (config.access == "copy") / 2) * trip_us
        if config.control == "device":
            waits = 0 if config.dispatch == "recorded" else waits / config.look_every / 2
        if config.waits == "needed":
            waits = 0
        trips_us = (1 + waits) * trip_us * (0.9 if config.sync.name == "spin" else 1)
        trips_us += self._allocations(config) * ALLOC_US * (0.1 if config.memory == "pool" else 1)
        return trips_us + self.launches * self._launch_us(config) + self.transfers_us(config)

    def _allocations(self, config):
        return self.allocations * (config.is_whole and config.allocate != "once")

    def _launch_us(self, config):
        work_us = self.kernel_us * (20 if config.access == "direct" and self.nbytes > 1e4 else 1)
        work_us += WRAPPER_US * (config.control == "device")
        if config.dispatch == "fused":  # only what lies between two of the host's waits
            return work_us + bool(self.waits and config.is_whole) * LAUNCH_US[config.backend] / 2
        on_the_device = work_us + GAP_US * (0.6 if config.early_launch else 1)
        is_replayed = config.dispatch == "recorded" and not (
            self.waits and config.is_whole and (config.control, config.waits) == ("host", "all")
        )
        return on_the_device if is_replayed else max(on_the_device, LAUNCH_US[config.backend])

    def transfers_us(self, config):
        if config.access == "direct":
            return self.nbytes / BYTES_PER_US["direct"]
        return 2 * COPY_US + self.nbytes / BYTES_PER_US[config.host_memory]

    def _check(self, config):
        has_host = self.waits and config.is_whole
        is_cuda, is_wrapped = config.backend == "cuda", config.dispatch in ("fused", "resident")
        refusals = (
            config.backend not in LAUNCH_US or config.access == "map",
            config.waits == "needed" and config.allocate != "once",
            self._allocations(config) and config.dispatch != "enqueue",
            not is_cuda and (config.dispatch == "recorded" or config.early_launch),
            is_wrapped and not self.fits_a_group,
            is_wrapped and (config.early_launch or config.control == "device"),
            config.dispatch == "resident" and self.waits,
            config.dispatch == "gated" or config.recording != "ahead",
            config.control == "device" and not has_host,
            has_host
            and self.computes
            and config.control == "host"
            and config.dispatch != "enqueue",
            config.access != "direct"
            and (config.dispatch == "resident" or config.sync.name == "spin"),
        )
        if any(refusals):
            raise Refused("unsupported")
        for (key, value), status in self.faults.items():
            if getattr(config, key) == value and config.is_whole:
                raise Refused(status)

    def planned(self):
        return plan(*self.words.split(), folder=ROOT / "examples")

    def best_us(self, backend):
        """Of a full grid."""
        (task,), times = self.planned().tasks, []
        grid = {
            "control": ("host", "device"),
            "dispatch": ("enqueue", "recorded", "fused", "resident"),
            "access": ("copy", "direct"),
            "early_launch": (False, True),
            "sync.name": ("finish", "spin"),
        }
        for values in itertools.product(*grid.values()):
            changes = dict(zip(grid, values, strict=True)) | {"backend": backend}
            settings = settings_with(
                task.settings, changes | {"host_memory": "pinned", "look_every": 64}
            )
            try:
                times.append(self.sample_us(replace(task, settings=settings).config))
            except Refused:
                continue
        return min(times)

    def measured(self, config, factor):
        """A round's measurement, and its seconds."""
        us, stamps = self.sample_us(config) * factor, None
        times = np.full(3, 1000 * us)
        if config.queue.profiling:
            stamps = self._stamps(config, times, us / factor)
        kind = "whole" if (config.dispatch, config.control) == ("enqueue", "host") else "rewritten"
        kind = kind if config.is_whole else "part"
        checks = Checks(verified=config.is_whole or None)
        samples = {"total_ns": pack(times)}
        measurement = Measurement(self.launches, 1, samples, checks=checks, profile=stamps)
        return measurement, CHECKS_S[kind] + SAMPLES_IN_A_ROUND[kind] * us / 1e6

    def _stamps(self, config, times, us):
        spans = {("launch", "nothing"): STAMP_US}
        if config.part != "round_trip":
            launches = 1 if config.dispatch == "fused" else self.launches
            each_us = STAMP_US + self.kernel_us * self.launches / launches
            spans = {("launch", "work"): each_us, ("write", "data"): self.transfers_us(config) - 5}
        commands = [
            (ProfiledCommand(verb, name, 0, None), 0.3, 0.3 + span_us / us)
            for (verb, name), span_us in spans.items()
            for _ in range(launches if name == "work" else 1)
        ]
        return profile_of(times, commands)


def advised(loop, max_time_s=60, noise=0.005, seed=0, hosts_noise=0):
    """The advice, the seconds that it took, and all of the run's results.

    Each worker has its own draw of `hosts_noise`, which a recording does not feel.
    """
    advising, generator = Advising(max_time_s, 6, 10), np.random.default_rng(seed)
    planned = advising_plan(loop.planned(), advising)
    steering = TowardsAdvice(planned.advising, time.monotonic(), lambda _: None)
    hosts = {"lab": HostLog(HostFacts(), {"any": Selection("ok", [CARD])}, None, [])}
    rounds, asked, spent_s = [], list(planned.tasks), FIRST_ROUND_S
    while asked:
        backends, luck = set(), defaultdict(lambda: generator.lognormal(0, hosts_noise))
        for task in asked:
            ids = [other.cell_id for other in planned.tasks]
            number = ids.index(task.cell_id) if task.cell_id in ids else len(ids)
            planned.tasks[number : number + 1] = [task]
            result = Result(number, task.rounds - 1, CARD, 0, host="lab")
            factor = generator.lognormal(0, noise)
            if hosts_noise and task.config.dispatch != "recorded":
                factor *= luck[task.backend.name]
            try:
                measurement, seconds = loop.measured(task.config, factor)
            except Refused as refusal:
                rounds.append(replace(result, status=str(refusal), reason="the card says no"))
                continue
            rounds.append(replace(result, measurement=measurement, elapsed_ns=int(seconds * 1e9)))
            spent_s += seconds
            backends.add(task.backend.name)
        spent_s += WORKER_S * len(backends)
        results = Results([RunInMemory(planned, hosts, rounds)])
        asked = steering.next_tasks(results, planned.tasks[0], steering.max_time_s - spent_s)
    return advice_in(results), spent_s, results


SOLVER = Loop("experiment=poisson", 253, 1.4, 500_000, waits=101, computes=True)
COOLING = Loop("experiment=cooling", 100, 0.6, 260_000, waits=100)
STENCIL = Loop("experiment=stencil", 100, 0.6, 260_000)
REQUEST = Loop(
    "protocol=sequence sequence=ten_stages kernel=stage", 10, 0.03, 512, fits_a_group=True
)
SEARCH = Loop("experiment=search", 22, 0.2, 8192, waits=11, fits_a_group=True)
BLUR = Loop("experiment=blur", 1, 1.2, 0)
ALLOCATING = Loop(
    "protocol=sequence sequence=allocating kernel=stage", 16, 3, 0, waits=7, allocations=8
)
PREVIEWS = Loop("experiment=previews", 8, 3, 67_000_000)
PRODUCTS = Loop("experiment=products kernel.items=64", 4, 400, 4096)
