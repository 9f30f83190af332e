"""The manual's tables of figures, from the runs in results/examples.

A table's rows and columns are labelled conditions, in the language of `DataFrame.query`.
"""

import functools
from collections.abc import Callable, Mapping

import pandas as pd

from runner.analysis.contrasts import figure, interval
from tools.examples import EXAMPLES

Grid = list[list[str]]  # a header, and then the rows
Form = Callable[[pd.Series], str]  # what a table shows of a cell
Entry = tuple[str, str, Form]  # a run, a condition on its cells, and a form
ANY = "median_us > 0"
UNTUNED = (
    "affinity.isna() and sync_sleep_us.fillna(0) == 0 and sync_wait != 'block' "
    "and queue_priority.isna() and queue_throttle.isna() and host_memory != 'pinned'"
)
MATHS = {
    "float": "kernel == 'ray_angles' and kernel_defines_REAL == 'float'",
    "float, relaxed": "kernel == 'ray_angles_relaxed' and kernel_defines_REAL == 'float'",
    "float, CORDIC": "kernel == 'ray_angles_cordic' and kernel_defines_REAL == 'float'",
    "double": "kernel == 'ray_angles' and kernel_defines_REAL == 'double'",
    "double, CORDIC": "kernel == 'ray_angles_cordic' and kernel_defines_REAL == 'double'",
}


@functools.cache
def summary_of(run: str) -> pd.DataFrame:
    return pd.read_parquet(EXAMPLES / run / "summary.parquet")


def cell_of(run: str, *conditions: str) -> pd.Series:
    cells = summary_of(run).query(" and ".join(conditions), engine="python")
    if len(cells) != 1:
        raise LookupError(f"{len(cells)} cells of {run} meet {conditions}")
    return cells.iloc[0]


def way(dispatch: str, access: str, sync: str | None) -> str:
    """Of driving a request or a loop, with nothing else tuned."""
    waiting = f"sync == '{sync}'" if sync else "resident_holdoff > 0"
    return f"dispatch == '{dispatch}' and access == '{access}' and {waiting} and {UNTUNED}"


def _value(column: str, unit: float = 1) -> Form:
    return lambda cell: figure(cell[column] / unit)


def _estimate(cell: pd.Series, unit: float = 1) -> str:
    if cell.status != "ok":
        return ""
    bounds = interval(cell.ci_low_us / unit, cell.ci_high_us / unit)
    return f"{figure(cell.median_us / unit)} {bounds}"


def _grid(corner: str, rows: Mapping[str, str], columns: Mapping[str, Entry]) -> Grid:
    body = [
        [label, *(form(cell_of(run, row, column)) for run, column, form in columns.values())]
        for label, row in rows.items()
    ]
    return [[corner, *columns], *body]


def _submission() -> Grid:
    def launch(sync: str = "finish", batch: int = 1, is_profiled: bool = False) -> str:
        return f"sync == '{sync}' and batch == {batch} and queue_profiling == {is_profiled}"

    at_once, paused = " and idle_us == 0", " and idle_us == 20000 and idle_mode == "
    rows = {
        "one launch, then finish": launch() + at_once,
        "one launch, then a wait for its event": launch("event"),
        "16 launches, then finish": launch(batch=16),
        "16 launches, each flushed, then finish": launch("flush"),
        "one launch after spinning for 20 ms": launch() + paused + "'spin'",
        "one launch after sleeping for 20 ms": launch() + paused + "'sleep'",
        "one launch, then finish, with profiling": launch(is_profiled=True) + at_once,
    }
    return _grid("cell", rows, {"per launch": ("submission", ANY, _estimate)})


def _pingpong() -> Grid:
    columns = {
        "map and unmap": "access == 'map'",
        "blocking write and read": "access == 'copy'",
        "launch and finish alone": "protocol == 'launch'",
    }
    rows = {memory: f"memory == '{memory}'" for memory in ("device", "host")}
    return _grid("memory", rows, {k: ("pingpong", v, _estimate) for k, v in columns.items()})


def _transfer() -> Grid:
    rows = {
        f"{access} to the {place}": f"access == '{access}' and transfer_direction == 'to_{place}'"
        for place in ("device", "host")
        for access in ("copy", "map")
    }
    sizes = {"4 B": 4, "4 KiB": 2**12, "256 KiB": 2**18, "16 MiB": 2**24, "256 MiB": 2**28}
    columns = {
        label: ("transfer", f"memory == 'device' and transfer_bytes == {size}", _value("median_us"))
        for label, size in sizes.items()
    }
    return _grid("way", rows, columns)


def _queue_order() -> Grid:
    rows = {
        "one, in order": "queue == 'in_order' and queue_count == 1",
        "one, out of order": "queue == 'out_of_order'",
        "three": "queue_count == 3",
    }
    forms = {
        "first pass": _value("first_us"),
        "steady pass": _estimate,
        "concurrency": _value("concurrency"),
    }
    return _grid("queues", rows, {k: ("queue_order", ANY, form) for k, form in forms.items()})


def _work_items() -> Grid:
    rows = {f"{items:,}": f"work_items == {items}" for items in (2**10, 2**14, 2**20)}
    columns = {k: ("cross_device_gpu", v, _value("median_us")) for k, v in MATHS.items()}
    return _grid("work-items", rows, columns)


def _apis() -> Grid:
    amounts = ("1 ray", 1, _estimate), ("1,000 rays", 1000, _value("median_us"))
    columns = {
        f"{label}, {api}": (
            "cross_device_apis",
            f"kernel_loops == {loops} and backend == '{api.lower()}'",
            form,
        )
        for label, loops, form in amounts
        for api in ("OpenCL", "CUDA")
    }
    return _grid("`ray_angles`", MATHS, columns)


def _start_up() -> Grid:
    parts = {"loading the driver": "driver", "context": "context", "build": "build"}
    parts |= {"objects": "objects", "first launch": "first_launch"}
    forms = {label: _value(f"{part}_us", unit=1000) for label, part in parts.items()}
    forms["total"] = functools.partial(_estimate, unit=1000)
    rows = {state: f"coldstart_cache == '{state}'" for state in ("cold", "warm")}
    return _grid("caches", rows, {k: ("coldstart", ANY, form) for k, form in forms.items()})


def _ways() -> Grid:
    rows = {
        "as written": way("enqueue", "copy", "finish"),
        "`access=direct`": way("enqueue", "direct", "finish"),
        "`access=direct sync=callback`": way("enqueue", "direct", "callback"),
        "`dispatch=gated sync=event`": way("gated", "direct", "event"),
        "`dispatch=recorded sync=spin`": way("recorded", "direct", "spin"),
        "`dispatch=fused sync=spin`": way("fused", "direct", "spin"),
        "`dispatch=resident`": way("resident", "direct", None),
        "`dispatch=resident resident.holdoff=0`": "resident_holdoff == 0",
    }
    columns = {
        f"{work}, {api}": (run, f"idle_us == 0 and backend == '{api.lower()}'", _estimate)
        for work, run in (("request", "lowest_latency"), ("loop", "lowest_latency_loop"))
        for api in ("OpenCL", "CUDA")
    }
    return _grid("way", rows, columns)


def tables() -> dict[str, Grid]:
    """By the names that the pages give them."""
    return {
        "submission figures": _submission(),
        "pingpong figures": _pingpong(),
        "transfer figures": _transfer(),
        "queue_order figures": _queue_order(),
        "work_items figures": _work_items(),
        "api figures": _apis(),
        "coldstart figures": _start_up(),
        "lowest_latency figures": _ways(),
    }
