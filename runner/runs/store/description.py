"""The text files that say what a run is, and let it be run again."""

import contextlib
import dataclasses
import json
import shlex
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import yaml

from runner.errors import UsageError
from runner.measuring import wire
from runner.measuring.host import provenance
from runner.measuring.records.runs import GitState, HostLog, RunInfo
from runner.planning.cells.identity import cell_id
from runner.planning.cells.schema import EFFORT_KEYS, CellConfig, Limit
from runner.planning.cells.tasks import Advising, Comparison, Plan, Precision, Task
from runner.runs.store.columns import FORMAT_VERSION
from runner.runs.store.files import check_format, write_bytes
from runner.settings.inputs.arrays import content_of
from runner.settings.inputs.files import stored_name
from runner.settings.keys.reading import read, to_plain
from runner.settings.schema import Launcher

PLAN, PROVENANCE = "plan.json", "provenance.json"
ORIGINALS, RECIPE = "originals.json", "recipe.json"  # in inputs/


def new_run(plan: Plan) -> RunInfo:
    effort = {key: _values_of(key, plan.tasks) for key in EFFORT_KEYS}
    if plan.precision:
        effort["precision"] = f"{plan.precision.share * 100:g}%"
    if plan.comparison:
        effort["threshold"] = f"{plan.comparison.threshold * 100:g}%"
    if plan.advising:
        effort["advice"] = f"{plan.advising.max_time_s:g} s"
        effort["rounds"] = str(plan.advising.rounds)
    return RunInfo(
        format_version=FORMAT_VERSION,
        run_id=uuid.uuid4().hex[:12],
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=shlex.join(["python", "-m", "runner", *plan.command]),
        launchlab=provenance.version(),
        git=_git_state(plan.config_dir),
        secret_keys=" ".join(plan.secret_keys) or None,
        effort=effort,
        question=plan.question,
        data_files=plan.data_files,
        tags=",".join(plan.tags) or None,
    )


def _values_of(key: str, tasks: list[Task]) -> str:
    values = dict.fromkeys(getattr(task, key) for task in tasks)
    return ", ".join("unset" if value is None else f"{value:.12g}" for value in values)


def _git_state(folder: str | None) -> GitState:
    def git(*arguments: str) -> str | None:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
        return None if done.returncode else done.stdout.decode(errors="replace").strip()

    if not shutil.which("git") or not (commit := git("rev-parse", "HEAD")):
        return GitState()
    # Outside a config folder, new files are mostly results and logs.
    untracked = f"--untracked-files={'normal' if folder else 'no'}"
    return GitState(commit, bool(git("status", "--porcelain", untracked, "--", ".", ":!results")))


def write_description(path: Path, plan: Plan, run: RunInfo) -> None:
    """plan.json comes last: a folder that has it can be resumed."""
    (path / "inputs").mkdir(exist_ok=True)
    for name, content in plan.inputs.items():
        write_bytes(path / "inputs" / name, content)
    for file, place in plan.config_files.items():
        copy = path / "inputs" / "conf" / place
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(copy, Path(file).read_bytes())
    if plan.originals:
        originals = [vars(original) for original in plan.originals]
        write_bytes(path / "inputs" / ORIGINALS, json.dumps(originals, indent=1).encode())
    if plan.recipe:
        write_bytes(path / "inputs" / RECIPE, wire.to_line(plan.recipe))
    _write_plan(path, plan, run)
    write_bytes(path / "overrides.txt", f"{run.command}\n".encode(errors="replace"))
    heading = f"# The first of {len(plan.tasks)} cells, resolved. plan.json has them all.\n"
    write_bytes(path / "config.yaml", (heading + as_yaml(plan.tasks[0])).encode())


def _write_plan(path: Path, plan: Plan, run: RunInfo) -> None:
    stored = {
        "run": wire.encode(run),
        "seed": plan.seed,
        "axes": plan.axes,
        "launcher": to_plain(plan.launcher),
        "precision": wire.encode(plan.precision),
        "comparison": wire.encode(plan.comparison),
        "advising": wire.encode(plan.advising),
    }
    stored["tasks"] = [vars(task) for task in plan.tasks]
    write_bytes(path / PLAN, json.dumps(stored).encode())


def write_rounds(path: Path, plan: Plan) -> None:
    """And new tasks. Nothing else of `plan` is stored: it may have options of this command."""
    stored = json.loads((path / PLAN).read_bytes()) | {"extensions": plan.extensions}
    stored["tasks"] += [vars(task) for task in plan.tasks[len(stored["tasks"]) :]]
    for kept, task in zip(stored["tasks"], plan.tasks, strict=True):
        kept["rounds"] = task.rounds
    write_bytes(path / PLAN, json.dumps(stored).encode())


def as_yaml(task: Task) -> str:
    device = task.settings.get("device", {}) | task.device
    tree = task.settings | {"device": device} | {key: getattr(task, key) for key in EFFORT_KEYS}
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)


def read_description(path: Path) -> tuple[Plan, RunInfo]:
    if not any((path / name).exists() for name in (PLAN, PROVENANCE, "summary.parquet")):
        raise UsageError(f"{path} holds no run: it has no {PLAN}. Check the path.")
    with _trusting(path / PLAN):
        stored = json.loads((path / PLAN).read_bytes())
        check_format(stored["run"]["format_version"], path)
        run = wire.decode(RunInfo, stored["run"])
        tasks = [_checked(Task(**task)) for task in stored["tasks"]]
        plan = Plan(
            tasks=tasks,
            axes=list(stored["axes"]),
            inputs={},
            seed=int(stored["seed"]),
            launcher=read(Launcher, stored["launcher"]),
            command=[],
            precision=wire.decode_as(Precision | None, stored.get("precision")),
            secret_keys=(run.secret_keys or "").split(),
            data_files=run.data_files,
            comparison=wire.decode_as(Comparison | None, stored.get("comparison")),
            advising=wire.decode_as(Advising | None, stored.get("advising")),
            extensions=int(stored.get("extensions", 0)),
        )
        if not tasks:
            raise ValueError("it has no cell")
    for name in sorted({name for task in tasks for name in task.inputs}):
        with _trusting(file := path / "inputs" / name):
            plan.inputs[name] = content_of(file)
            if stored_name(plan.inputs[name], file.suffix) != name:
                raise ValueError("it has changed since the run began, and results would be mixed")
    return plan, run


def _checked(task: Task) -> Task:
    if cell_id(task.settings) != task.cell_id:
        raise ValueError(f"the settings of cell {task.cell_id} have changed")
    effort = read(
        CellConfig, {key: getattr(task, key) for key in EFFORT_KEYS} | {"device": task.device}
    )
    checked = {key: getattr(effort, key) for key in EFFORT_KEYS}
    return dataclasses.replace(task, limits=to_plain(read(Limit, task.limits)), **checked)


def read_hosts(path: Path, run_id: str) -> dict[str, HostLog]:
    """What provenance.json knows of each host, which later rounds must agree with."""
    with _trusting(path / PROVENANCE):
        stored = json.loads((path / PROVENANCE).read_bytes())
        if stored["run_id"] != run_id:
            raise ValueError("it belongs to another run")
        return wire.decode(dict[str, HostLog], stored["hosts"])


@contextlib.contextmanager
def _trusting(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        if type(error) is UsageError:
            raise
        cause = error.strerror if isinstance(error, OSError) else str(error)
        cause = f"it lacks {cause}" if isinstance(error, KeyError) else cause
        raise UsageError(
            f"cannot use {file} ({cause}). To resume, copy it again from the original; or start a "
            "new run. `report` and `compare` do not need it."
        ) from None
