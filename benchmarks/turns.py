"""Is a cell's own figure the same when it takes turns as when it is measured apart?"""

import itertools
import math
import statistics

import runner
from benchmarks import common
from benchmarks.common import measure, on, ratios, spread, verdict

PAIRS, ROUNDS = 18, 3
CELLS = {
    "batch 1": "{label:[a,b]}",
    "batch 64": "{batch:64,label:[a,b]}",
    "flush, batch 8": "{sync:flush,batch:8,label:[a,b]}",
    "a round trip": "{protocol:pingpong,label:[a,b]}",
    "one that polls": "{protocol:pingpong,sync:poll,label:[a,b]}",
    "one through shared memory": "{protocol:pingpong,access:direct,label:[a,b]}",
}


def both_ways(device):
    common.title(f"In turns and apart, {PAIRS} processes each, by {ROUNDS} in turn", device)
    seeds = itertools.count()

    def some_rounds(slice_ms):
        """For each round, the twins' medians and whether they took turns, by kind of cell."""
        cases, effort = f"sweep.cases=[{','.join(CELLS.values())}]", f"slice_ms={slice_ms}"
        cells = measure(on(device), cases, effort, f"rounds={ROUNDS}", f"seed={next(seeds)}")
        rounds = runner.load(cells.attrs["folder"], table="rounds").sort_values("task")
        return [
            (own.sample_median_us.to_numpy().reshape(-1, 2), own.slices.notna().to_numpy()[::2])
            for _, own in rounds.groupby("round")
        ]

    ways = common.in_turn(PAIRS // ROUNDS, lambda: some_rounds(1), lambda: some_rounds(0))
    in_turns, apart = (list(itertools.chain(*way)) for way in ways)
    for number, name in enumerate(CELLS):
        twins = [[times[number] for times, _ in way] for way in (in_turns, apart)]
        over = ratios(*([math.sqrt(a * b) for a, b in way] for way in twins))
        noise = [statistics.stdev(math.log(a / b) for a, b in way) for way in twins]
        allowed = 0.03 if device.device_type == "gpu" else 0.1
        print(
            f"{name}: in turns over apart {spread(over)}",
            verdict(abs(statistics.median(over) - 1) <= allowed, f"within {allowed:.0%}"),
            f"; twins differ by {noise[0]:.1%} against {noise[1]:.1%};",
            f"took turns {sum(took[number] for _, took in in_turns)} times",
        )


def main():
    for device in common.devices():
        both_ways(device)
