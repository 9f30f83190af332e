"""Which cell of a run can be approved, and on which of this host's devices."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.analysis.contrasts import heading, shown, varying
from runner.analysis.results import Results
from runner.analysis.rows import Row, distinct
from runner.analysis.wording import device_and_driver
from runner.backends.spec import DeviceInfo
from runner.errors import RunError, UsageError
from runner.measuring.host import devices
from runner.planning.approvals import differing_keys
from runner.planning.cells.identity import canonical
from runner.planning.cells.problem import MAY_ONLY_TUNE, Problem, problem_of
from runner.planning.cells.secrets import secret_values
from runner.planning.cells.tasks import Plan, Task
from runner.planning.originals import is_unchanged
from runner.programs.sources import is_compiled, sees_its_groups
from runner.report.runs import runs_of


@dataclass(frozen=True)
class Cell:
    """A row of the run, with what approving it takes."""

    row: Row
    task: Task
    file: Path  # which describes its kernel or loop
    problem: Problem
    for_any: tuple[str, ...]  # the keys of that which its results do not depend on

    def is_like(self, other: "Cell") -> bool:
        """Whether it does not matter which of the two is approved."""
        return self._code == other._code and not self.differences(other)

    def differences(self, other: "Cell") -> list[str]:
        return differing_keys(self.problem, other.problem, self.for_any)

    @property
    def _code(self) -> object:
        config = self.task.config
        sources = [(kernel.source, kernel.entry) for kernel in (config.kernel, *config.kernels)]
        return self.file, sources, self.row.status


def approvable_cells(
    results: Results, rows: Sequence[Row], plan: Plan, for_any: Collection[str]
) -> list[Cell]:
    """They all do the same work. One that only an earlier approval has failed is among them."""
    if plan.comparison:
        raise UsageError("a comparison has no config of its own. Approve one of its two runs.")
    tasks = {task.cell_id: task for task in plan.tasks}
    if not (rows := [row for row in rows if not row.is_baseline]):
        raise UsageError("a baseline runs no kernel. Approve a cell of another backend.")
    if not (rows := [row for row in rows if row.is_whole]):
        raise UsageError("a `part` of the work leaves no results. Approve a whole cell.")
    ran = [r for r in rows if r.status == "ok" or (r.status == "wrong_result" and r.approved_run)]
    if not ran:
        problem = f"{rows[0].status}: {shown(rows[0].reason)}"
        raise UsageError(f"no such cell was measured ({problem}). Mend that, and measure again.")
    cells = [
        Cell(row, task, Path(file), problem_of(task.config), (*for_any, *_unseen(task, plan)))
        for row in ran
        if (file := (task := tasks[row.cell_id]).described_in)
    ]
    if not cells:
        raise UsageError(
            "this run records no file of yours beside which its outputs could be saved. Measure "
            "again, with the kernel or the loop described in your own folder."
        )
    if not all(map(cells[0].is_like, cells)):
        raise UsageError(f"the run's cells differ in their work. {_choosing(results, cells)}.")
    secrets = secret_values(cells[0].task.settings, plan.secret_keys).values()
    for key, value in cells[0].problem.items():
        if any(secret in value for secret in secrets):
            raise UsageError(f"{key} looks like a secret, which the approval would hold.")
    return cells


def _unseen(task: Task, plan: Plan) -> Iterator[str]:
    """The sizes of work-groups that their kernels cannot tell."""
    config = task.config
    kernels = {"kernel": config.kernel} | {f"kernels.{k.name}": k for k in config.kernels}
    for key, kernel in kernels.items():
        if not (is_compiled(kernel) or sees_its_groups(kernel, plan.inputs)):
            yield f"{key}.local_size"


def _choosing(results: Results, cells: list[Cell]) -> str:
    first, conditions = cells[0], []
    alike = [cell.row for cell in cells if first.is_like(cell)]
    names = [*varying(results, [cell.row for cell in cells]), "status", "cell_id"]
    others = [cell.row for cell in cells if not first.is_like(cell)]
    for name in sorted(names, key=lambda name: name == "cell_id" or distinct(alike, [name]) > 1):
        value = first.row.value(name)
        if (left := [row for row in others if row.value(name) == value]) != others:
            conditions.append(f"{heading(name)}={'null' if value is None else shown(value)}")
            others = left
    remedy = f"Choose one, as with --where {shlex.join(conditions)}"
    keys = {key for cell in cells for key in first.differences(cell)}
    if keys and all(map(MAY_ONLY_TUNE.fullmatch, keys)):
        remedy += f", or add --for-any {' '.join(sorted(keys))} if the results do not depend on it"
    return remedy


def check_unedited(results: Results, described_in: Path) -> None:
    """A source may have been edited since: that is what the approval is for."""
    (run,) = runs_of(results)
    files = [file for file in run.recorded_files() or () if file.path.endswith(".yaml")]
    if not described_in.is_file():
        remedy = "Approve the run where it was started, or measure again"
        raise UsageError(f"{described_in}, beside which the outputs belong, is gone. {remedy}.")
    if edited := next((file.path for file in files if not is_unchanged(file)), None):
        remedy = "Measure again, and approve the new run"
        raise UsageError(f"{edited} was edited or removed after this run. {remedy}.")


def on_this_host(cells: Sequence[Cell]) -> tuple[Cell, DeviceInfo]:
    """The first whose device and driver are here."""
    listings: dict[str, list[DeviceInfo]] = {}
    for cell in cells:
        row, task = cell.row, cell.task
        if (key := canonical([task.backend.name, task.env])) not in listings:
            listings[key] = devices.list_devices(task.backend.name, task.env).devices
        for device in sorted(listings[key], key=lambda d: d.device_slot != row.device_slot):
            if (device.device_name, device.driver_version) == (row.device_name, row.driver_version):
                return cell, device
    raise RunError(
        f"the outputs must be computed again on {device_and_driver([cells[0].row])}, which this "
        "host does not have. Measure on a device that it has, and approve that run."
    )
