"""`advise` against a full grid: its time, how near its way is to the best, and its floor.

BENCH_LOOPS has other cells than the examples: the words of each, with semicolons between them.
"""

import itertools
import os
import shlex
import sys
import time
from pathlib import Path

from benchmarks import common
from runner.analysis.advice import overrides_of
from runner.analysis.advising.advice import advice_in
from runner.analysis.advising.evidence import Evidence
from runner.analysis.advising.outcome import Outcome
from runner.analysis.advising.ways import ONCE
from runner.analysis.results import Results

EXAMPLES = f"--config-dir {shlex.quote(str(common.HERE.parent / 'examples'))}"
EXPERIMENTS = (
    *("poisson", "cooling", "previews", "products", "stencil", "layers", "search"),
    *("elimination", "blur", "particles"),
)
CELLS = [f"{EXAMPLES} experiment={name}" for name in EXPERIMENTS]
CELLS.append(f"{EXAMPLES} protocol=sequence sequence=ten_stages kernel=stage")
MOST_SECONDS, MOST_LINES, WITHIN, LEADERS, ROUNDS = 60, 40, 1.05, 3, 4
HOSTS = "control:host", "waits:needed", "control:device"
PER_CELL_S = 10  # so that one that hangs does not hold the grid up


def grid(backends, moves_data, work):
    """Each mix of the settings that can go together. A gate is for work that has a request."""
    copies = ["host_memory:pageable", "host_memory:pinned,sync:'finish,poll'"]
    in_place = "access:direct,sync:'finish,spin'"
    accesses = [*copies, in_place] if moves_data else ["sync:'finish,poll,spin'"]
    launches = "dispatch:'enqueue,recorded'", "dispatch:'enqueue,recorded',early_launch:true"
    hosts = HOSTS if work.has_hosts_part else HOSTS[:1]
    cases = [",".join(parts) for parts in itertools.product(hosts, accesses, launches)]
    cases += [f"dispatch:fused,{access}" for access in accesses]
    if moves_data:
        cases += [f"dispatch:resident,{in_place}"]
        cases += [f"dispatch:gated,{host},{in_place}" for host in hosts]
    if work.has_use_for(ONCE):
        cases += [f"allocate:once,{case}" for case in cases]
    listed = ",".join(f"{{{case}}}" for case in cases)
    return f"backend={','.join(backends)}", f"sweep.cases=[{listed}]", f"timeout_s={PER_CELL_S}"


def results_of(*words):
    return Results([Path(common.sweep(*words).attrs["folder"])])


def advised(words):
    folder, began = common.new_folder(), time.perf_counter()
    printed = common.output_of(sys.executable, "-m", "runner", "advise", *words, f"output={folder}")
    seconds, lines = time.perf_counter() - began, len(printed.splitlines())
    met = common.verdict(seconds <= MOST_SECONDS and lines <= MOST_LINES, "60 s and 40 lines")
    print(f"{printed.rpartition('Results:')[0]}{seconds:.0f} s, {lines} lines {met}")
    return Results([folder])


def over_the_best(words, way, everything):
    """The grid's leaders are measured afresh too, or luck would be on their side."""
    leaders = sorted(everything, key=lambda row: row.median_us)[:LEADERS]
    if overrides_of(leaders[0]) == overrides_of(way):
        return None, way
    ways = dict.fromkeys(",".join(overrides_of(row)) for row in (way, *leaders))
    cases = ",".join(f"{{{keys.replace('=', ':')}}}" for keys in ways)
    afresh = results_of(*words, f"sweep.cases=[{cases}]", f"rounds={ROUNDS}")
    again = next(row for row in afresh.ok if overrides_of(row) == overrides_of(way))
    best = min(afresh.ok, key=lambda row: row.median_us)
    return None if best is again else afresh.ratio(again, best), best


def against_a_grid(words):
    results = advised(words)
    way, evidence = advice_in(results).advised[0], Evidence(results)
    backends = sorted({row.backend for row in results.ok if row.device_id == way.device_id})
    moves_data = any(row.part == "transfers" for row in results.ok)
    began, axes = time.perf_counter(), grid(backends, moves_data, evidence.work)
    every_way = results_of(*words, *axes, "rounds=1")
    everything = every_way.ok
    print(f"a round of the grid: {len(everything)} ways in {time.perf_counter() - began:.0f} s")
    for row in (row for row in every_way.rows if row.status not in ("ok", "unsupported")):
        print(f"  {' '.join(overrides_of(row))}: {row.status}, {row.reason}")
    over, best = over_the_best(words, way, everything)
    met = common.verdict(not over or over.value <= WITHIN, WITHIN)
    print(f"its way over the best ({' '.join(overrides_of(best))}): {over or 'the same'} {met}")
    # On the scale of the advice's own run, which the host's drift since then does not reach.
    best_us = way.sample_median_us / (over.value if over else 1)
    # The estimate itself, since the answer lowers one that its own way has beaten.
    floor_us = Outcome(evidence).diagnosis.floor.us
    met = common.verdict(floor_us <= WITHIN * best_us, f"at most {WITHIN}")
    print(f"the floor over that best: {floor_us / best_us:.3f} {met}", flush=True)


def main():
    cells = os.environ["BENCH_LOOPS"].split(";") if "BENCH_LOOPS" in os.environ else CELLS
    for device in common.devices()[:1]:
        for cell in cells:
            common.title(cell.removeprefix(EXAMPLES).strip(), device)
            against_a_grid([*shlex.split(cell), common.on(device)])
