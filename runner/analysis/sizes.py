"""Findings about how cost changes with the amount of work."""

from collections.abc import Iterator

from runner.analysis.contrasts import alike, figure, shown
from runner.analysis.results import Results, Row
from runner.analysis.statistics import Ratio, holm
from runner.analysis.wording import Voice

AMOUNTS = ("kernel_items", "kernel_loops", "work_items", "transfer_bytes", "graph_iterations")
FLAT = 0.25  # time that grows by less than this share of the growth in work is mostly fixed


def _crossing(
    results: Results, pairs: list[tuple[Row, Row]]
) -> tuple[int | None, list[Ratio], list[bool]]:
    """In pairs ordered by size: the place from which each first cell clearly beats the second."""
    ratios = [results.ratio(second, first) for first, second in pairs]
    differs = holm(ratios)
    wins = [clear and ratio.value > 1 for ratio, clear in zip(ratios, differs, strict=True)]
    return next((place for place in range(len(wins)) if all(wins[place:])), None), ratios, differs


def break_even(voice: Voice) -> Iterator[str]:
    launches = voice.results.of("launch")
    work = [
        name
        for name in voice.results.settings
        if name.startswith("kernel") and name not in ("kernel_via", "kernel_options")
    ]
    host = {
        (r["run"], r["host"], *(r[n] for n in work)): r for r in launches if r["backend"] == "numpy"
    }
    devices = [row for row in launches if row["backend"] != "numpy"]
    groups = alike(voice.results, devices, "kernel_items") if host else []
    for group in sorted(
        groups,
        key=lambda g: (g[0]["kernel_defines_REAL"] == "double", g[0]["device_type"] != "gpu"),
    ):
        keyed = (
            (r, (r["run"], r["host"], *(r[n] for n in work)))
            for r in sorted(group, key=lambda r: r["work_items"])
        )
        pairs = [(row, host[key]) for row, key in keyed if key in host]
        if not pairs:
            continue
        place, ratios, differs = _crossing(voice.results, pairs)
        which = (
            f"{shown(group[0]['where'])}{voice.at(group[0], 'kernel_items', 'where', 'backend')}"
        )
        if place is not None:
            start = "already at the smallest size," if place == 0 else "from"
            below = (
                f" At {pairs[place - 1][0]['kernel_items']:,} it takes {ratios[place - 1]}."
                if place
                else ""
            )
            yield (
                f"{which} beats NumPy on the host {start} {pairs[place][0]['kernel_items']:,} "
                "items, where the host "
                f"takes {ratios[place]} as long; transfers are not counted.{below}"
            )
        elif differs[-1]:
            yield (
                f"{which} does not beat the host, which takes {ratios[-1]} its time at "
                f"{pairs[-1][0]['kernel_items']:,} items."
            )


def too_small(voice: Voice) -> Iterator[str]:
    rows = [row for row in voice.results.of("launch") if row["backend"] != "numpy"]
    said: set[str] = set()
    for group in alike(voice.results, rows, "kernel_items"):
        small, *larger = sorted(group, key=lambda row: row["work_items"])
        for large in reversed(larger):
            growth, ratio = (
                large["work_items"] / small["work_items"],
                voice.results.ratio(large, small),
            )
            if (
                small["placement"] in said
                or growth < 4
                or not ratio.high
                or ratio.high > min(FLAT * growth, 2)
            ):
                continue
            said.add(small["placement"])
            text = (
                f"{figure(growth)} times the work-items take only {ratio} the "
                f"time{voice.at(large, 'kernel_items')}. "
            )
            if small["execution_us"] is not None and small["execution_us"] < small["median_us"] / 2:
                text += f"At {small['work_items']:,} it is bound by dispatch."
            else:
                text += (
                    f"At {small['work_items']:,} it is bound by dispatch or too small to fill the "
                    "device"
                )
                text += "." if small["queue_profiling"] else "; queue.profiling=true tells which."
            yield text
    for row in (
        row for row in rows if row["device_type"] == "gpu" and row["placement"] not in said
    ):
        room = row["compute_units"] * row["max_work_group_size"]
        if (row["execution_us"] or 0) > row["median_us"] / 2 and row["work_items"] * 10 < room:
            said.add(row["placement"])
            yield (
                f"The kernel is too small to fill the device{voice.at(row)}: {row['work_items']:,}"
                " work-items, where "
                f"{row['compute_units']} compute units take {room:,} at once."
            )


def map_or_copy(voice: Voice) -> Iterator[str]:
    for group in alike(voice.results, voice.results.of("transfer"), "access", "transfer_bytes"):
        cells = {(row["access"], row["transfer_bytes"]): row for row in group}
        for other in ("map", "direct"):
            sizes = sorted(
                size for access, size in cells if access == other and ("copy", size) in cells
            )
            for winner, loser in ((other, "copy"), ("copy", other)) if sizes else ():
                pairs = [(cells[winner, size], cells[loser, size]) for size in sizes]
                place, ratios, _ = _crossing(voice.results, pairs)
                if place is not None:
                    yield (
                        f"From {sizes[place]:,} bytes, {winner} beats {loser}"
                        f"{voice.at(group[0], 'access', 'transfer_bytes')}: "
                        f"at {sizes[-1]:,} bytes {loser} takes {ratios[-1]} as long."
                    )
