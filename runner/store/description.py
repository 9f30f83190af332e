"""The text files that say what a run is, and let it be run again."""

import json
import shlex
import shutil
import subprocess
import uuid
from datetime import UTC, datetime
from pathlib import Path

import yaml

from runner.config.cells import Plan, Task
from runner.config.schema import EFFORT_KEYS, Launcher
from runner.config.typed import read, to_plain
from runner.errors import UsageError
from runner.host import provenance
from runner.store.columns import FORMAT_VERSION
from runner.store.files import write_bytes
from runner.worker.records import Record

PLAN = "plan.json"


def new_run(plan: Plan) -> Record:
    return {
        "format_version": FORMAT_VERSION,
        "run_id": uuid.uuid4().hex[:12],
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shlex.join(["python", "-m", "runner", *plan.command]),
        "launchlab": provenance.version(),
        "git": _git_state(plan.config_dir),
    }


def _git_state(folder: str | None) -> Record:
    def git(*arguments: str) -> str | None:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
        return None if done.returncode else done.stdout.decode(errors="replace").strip()

    if folder is None or not shutil.which("git") or not (commit := git("rev-parse", "HEAD")):
        return {"commit": None, "dirty": None}
    return {"commit": commit, "dirty": bool(git("status", "--porcelain", "--", ".", ":!results"))}


def write_description(path: Path, plan: Plan, run: Record) -> None:
    """plan.json comes last: a folder that has it can be resumed."""
    (path / "inputs").mkdir(exist_ok=True)
    for name, content in plan.inputs.items():
        write_bytes(path / "inputs" / name, content)
    for file in map(Path, plan.config_files):
        copy = path / "inputs" / "conf" / file.relative_to(plan.config_dir or "")
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(copy, file.read_bytes())
    stored = {"run": run, "seed": plan.seed, "axes": plan.axes, "launcher": to_plain(plan.launcher)}
    stored["tasks"] = [vars(task) for task in plan.tasks]
    write_bytes(path / PLAN, json.dumps(stored).encode())
    write_bytes(path / "overrides.txt", f"{run['command']}\n".encode(errors="replace"))
    heading = f"# The first of {len(plan.tasks)} cells, resolved. plan.json has them all.\n"
    write_bytes(path / "config.yaml", (heading + as_yaml(plan.tasks[0])).encode())


def as_yaml(task: Task) -> str:
    device = task.settings.get("device", {}) | task.device
    tree = task.settings | {"device": device} | {key: getattr(task, key) for key in EFFORT_KEYS}
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)


def read_description(path: Path) -> tuple[Plan, Record]:
    try:
        stored = json.loads((path / PLAN).read_bytes())
    except FileNotFoundError:
        raise UsageError(f"{path} holds no run: it has no {PLAN}. Check the path.") from None
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot read {path / PLAN} ({error}). Restore it, or start a new run."
        ) from None
    check_format(stored["run"]["format_version"], path)
    inputs = {f.name: f.read_bytes() for f in path.glob("inputs/[!.]*") if f.is_file()}
    tasks = [Task(**task) for task in stored["tasks"]]
    launcher = read(Launcher, stored["launcher"])
    return Plan(tasks, stored["axes"], inputs, stored["seed"], launcher, []), stored["run"]


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {version}, past {FORMAT_VERSION}. Upgrade launchlab."
        )
