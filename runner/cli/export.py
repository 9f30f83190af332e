"""launchlab export RUN [--where KEY=VALUE...] -o DIR"""

import shlex
from pathlib import Path

from runner import backends
from runner.analysis.advice import overrides_of
from runner.analysis.advising.advice import advice_in
from runner.analysis.advising.evidence import is_advised
from runner.analysis.contrasts import cost, fastest, label, shown, varying
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row
from runner.backends.spec import DeviceInfo
from runner.cli import where
from runner.cli.arguments import Parser
from runner.errors import KernelError, Unsupported, UsageError
from runner.export.program import Origin, Program, write_program
from runner.planning.cells.secrets import secret_values
from runner.runs.store.description import read_description, read_hosts


def main(words: list[str]) -> int:
    parser = Parser(
        "launchlab export",
        description="Write a run's fastest cell as a program that needs no launchlab.",
    )
    parser.add_argument("run", type=Path, metavar="RUN")
    where.add_flag(parser)
    parser.add_argument(
        "--output", "-o", type=Path, required=True, metavar="DIR", help="a new or empty folder"
    )
    given = parser.parse_args(words)
    results = Results([given.run])
    rows = _exportable(results, where.matching(results.columns, results.rows, given.where))
    row = _preferred(results, rows)
    try:
        program = write_program(_origin(row, given.run))
    except (Unsupported, KernelError) as error:
        raise UsageError(f"cannot export that cell: {error}. Pick another with --where.") from None
    _save(program, given.output)
    print(f"Exported {_cell(results, row)}, which took {cost(row)} on {shown(row.where)}.")
    notes = list(program.notes)
    if len({other.work for other in rows}) > 1 and not is_advised(results):
        notes.append("The cells differ in their work or their pause: --where picks among them.")
    for note in notes:
        print(f"note: {shown(note)}")
    command = shlex.join(["make", "-C", str(given.output), "run"])
    print(f"Read {given.output / program.main_file}, and run it with: {command}")
    return 0


def _exportable(results: Results, rows: list[Row]) -> list[MeasuredRow]:
    rows = [row for row in rows if backends.writer(row.backend)]
    if not rows:
        raise UsageError("a baseline has no program to export. Pick a cell of another backend.")
    if not (rows := [row for row in rows if row.is_whole]):
        raise UsageError("a `part` of the work has no program to export. Pick a whole cell.")
    if not (measured := [row for row in rows if isinstance(row, MeasuredRow)]):
        problem = f"{rows[0].status}: {shown(rows[0].reason)}"
        raise UsageError(f"no such cell was measured ({problem}). Pick another with --where.")
    # A cell that ran on data which it had used up is fast for the wrong reason.
    return [row for row in measured if row not in results.used_up] or measured


def _preferred(results: Results, rows: list[MeasuredRow]) -> MeasuredRow:
    """A cell of a search may be the fastest only by luck."""
    if advice := advice_in(results):
        advised = [row for row in advice.advised if row in rows]
        rows = advised[:1] or [row for row in advice.finalists.ok if row in rows] or rows
    return fastest(rows)


def _cell(results: Results, row: Row) -> str:
    text = label(
        row, [name for name in varying(results, results.ok) if name != "where"], brief=True
    )
    return f"the cell {text}" if text else "the cell"


def _device(row: Row, folder: Path) -> DeviceInfo:
    for host in read_hosts(folder, row.run_id).values():
        for device in (d for selection in host.selections.values() for d in selection.devices):
            names = "device_slot", "device_name", "driver_version"
            if all(getattr(device, name) == row.value(name) for name in names):
                return device
    raise UsageError(
        f"{folder / 'provenance.json'} lacks the cell's device. Copy it again from the original."
    )


def _origin(row: MeasuredRow, folder: Path) -> Origin:
    plan, run = read_description(folder)
    task = next(task for task in plan.tasks if task.cell_id == row.cell_id)
    secrets = secret_values(task.settings, (run.secret_keys or "").split())
    if held := [key for key in secrets if not key.startswith("env.")]:
        raise Unsupported(f"{held[0]} looks like a secret, which the program would hold")
    work = [
        f"{name}={row.value(name)}"
        for name in ("protocol", "kernel", "sequence", "graph", "batch", "idle_us")
        if row.value(name)
    ]
    device = _device(row, folder)
    description = [
        f"One cell of a launchlab run: {' '.join([*work, *overrides_of(row)])}.",
        f"It took {cost(row)} on {device.device_name} ({device.platform_name}, driver "
        f"{device.driver_version}). `make run` checks the results and times it again.",
    ]
    env = {name: value for name, value in task.env.items() if f"env.{name}" not in secrets}
    measured = row.allocation or "", bool(row.replies_differ), row.launches_per_wait
    return Origin(task, plan.inputs, device, *measured, env, description, row.cache_bytes or 0)


def _save(program: Program, folder: Path) -> None:
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"--output: {folder} is not empty. Name a new folder, or remove it.")
        for name, content in program.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise UsageError(
            f"cannot write {folder}: {error.strerror}. Choose another --output."
        ) from None
