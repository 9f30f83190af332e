"""The cells of two runs as one new run, in which each old one takes turns with its new one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from runner.analysis.compare import Sides
from runner.analysis.pairs import FIRST_ROUNDS, SIDES
from runner.analysis.results import Results
from runner.analysis.rows import Row, grouped, present
from runner.measuring.host.devices import choose
from runner.planning.cells.identity import cell_id
from runner.planning.cells.tasks import Comparison, Plan, Task
from runner.runs.store.description import read_description, read_hosts
from runner.settings.keys.trees import Tree
from runner.settings.schema import Device, Launcher

# A worker takes most of a second to start, so a round may as well sample for a while.
LEAST_BUDGET_MS, LEAST_SLICES = 50, 12
SAMPLES_IN_A_SLICE, LONGEST_SLICE_MS = 4, 50


class Side:
    """One of the two runs, with the variables that its cells take over from its shell."""

    def __init__(self, results: Results, env: Mapping[str, str]) -> None:
        (stored,) = results.runs.values()
        self.name, self.env = stored.folder.resolve().name, env
        self.plan, _ = read_description(stored.folder)
        self._stored = stored
        self._tasks = grouped(self.plan.tasks, lambda task: task.cell_id)
        self._rows = grouped(results.rows, lambda row: row.cell_id)

    def tasks_for(self, rows: list[Row]) -> list[Task]:
        """Of one cell. They choose devices as they did, unless only some of those are wanted."""
        tasks, everywhere = self._tasks.get(rows[0].cell_id, []), self._rows[rows[0].cell_id]
        wanted = {row.device_slot: row for row in rows if row.device_name}
        if not wanted or wanted.keys() >= {row.device_slot for row in everywhere}:
            return tasks
        return [replace(tasks[0], device=self._choice(row, tasks)) for row in wanted.values()]

    def _choice(self, row: Row, tasks: list[Task]) -> Tree:
        """The keys that choose this row's device, and not another whose name contains its own."""
        name, hosts = present(row.device_name), read_hosts(self._stored.folder, self._stored.run_id)
        selections = hosts[row.host.partition("+")[0]].selections
        chosen = (selections[task.selection] for task in tasks if task.selection in selections)
        known = {device.device_slot: device for selection in chosen for device in selection.devices}
        slots = [device.device_slot for device in choose(list(known.values()), Device("all", name))]
        index = slots.index(row.device_slot) if row.device_slot in slots else 0
        return {"name": "all", "match": name, "index": index}


@dataclass(frozen=True)
class _Effort:
    """How much both cells of a pair are measured in a round."""

    samples: int | None
    budget_ms: float
    warmup_ms: float
    slice_ms: float
    timeout_s: float


def _effort(tasks: list[Task], rows: list[Row]) -> _Effort:
    sample_ms = max(row.sample_median_us or 0 for row in rows) / 1000
    slice_ms = max(1, *(task.slice_ms for task in tasks), SAMPLES_IN_A_SLICE * sample_ms)
    slice_ms = min(slice_ms, LONGEST_SLICE_MS)
    return _Effort(
        samples=max(task.samples or 0 for task in tasks) or None,
        budget_ms=max(LEAST_BUDGET_MS, LEAST_SLICES * slice_ms, *(t.budget_ms for t in tasks)),
        warmup_ms=max(task.warmup_ms for task in tasks),
        slice_ms=slice_ms,
        timeout_s=max(task.timeout_s for task in tasks),
    )


def _paired(old: Side, new: Side, cell: Sides) -> Iterator[Task]:
    olds, news = old.tasks_for(cell[0]), new.tasks_for(cell[1])
    effort = _effort([*olds, *news], [*cell[0], *cell[1]])
    for name, side, tasks in zip(SIDES, (old, new), (olds, news), strict=True):
        for task in tasks:
            label = task.settings.get("label")
            env = {"env": {**side.env, **task.env}} if side.env else {}
            settings = (
                task.settings | env | {"label": name if label is None else f"{name}: {label}"}
            )
            yield replace(
                task,
                cell_id=cell_id(settings),
                settings=settings,
                rounds=FIRST_ROUNDS,
                limits={},
                pairing=news[0].cell_id,
                **vars(effort),
            )


def rerun_plan(old: Side, new: Side, cells: Sequence[Sides], comparison: Comparison) -> Plan:
    """It has no task for a cell that only one of the runs has."""
    return Plan(
        tasks=[task for cell in cells if all(cell) for task in _paired(old, new, cell)],
        axes=list(dict.fromkeys([*old.plan.axes, *new.plan.axes, "label"])),
        inputs=old.plan.inputs | new.plan.inputs,
        seed=new.plan.seed,
        launcher=Launcher(),
        command=[],
        secret_keys=sorted({*old.plan.secret_keys, *new.plan.secret_keys}),
        question=f"Is {new.name} slower than {old.name}?",
        data_files=old.plan.data_files | new.plan.data_files,
        comparison=comparison,
    )
