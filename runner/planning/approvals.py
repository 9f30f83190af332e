"""The outputs of approved runs, as they lie beside the YAML file of their kernel or loop.

For `saxpy.yaml`, the folder `saxpy.approved` has a folder for each problem that was approved. That
holds `approval.json`, and an .npy file for each output.
"""

import json
from collections.abc import Collection
from dataclasses import MISSING, dataclass
from pathlib import Path
from urllib.parse import quote

from runner.errors import BadKey, UsageError
from runner.planning.cells.problem import Problem
from runner.settings.keys import trees
from runner.settings.keys.fields import key
from runner.settings.keys.reading import read, to_plain

RECORD = "approval.json"


@dataclass(frozen=True)
class ApprovedOutput:
    """A buffer, or one field of its structs."""

    name: str = key(MISSING, "As formulas call it")
    dtype: str = key(MISSING, "NumPy's name for the type of its numbers")
    stored: str = key(MISSING, "Its file's hash")


@dataclass(frozen=True)
class Approval:
    """What `approval.json` holds."""

    run: str = key(MISSING, "The run's id")
    date: str = key(MISSING, "When it was started")
    device: str = key(MISSING, "The device that computed the outputs, and its driver")
    outputs: tuple[ApprovedOutput, ...] = key(MISSING, "The files beside this one")
    for_any: tuple[str, ...] = key((), "Keys that the results do not depend on")
    problem: dict[str, str] = key(dict, "The settings that it holds for")

    @property
    def origin(self) -> str:
        return f"run {self.run} of {self.date}, on {self.device}"

    def differences(self, problem: Problem, for_any: Collection[str] = ()) -> list[str]:
        """The keys that keep it from applying to that problem."""
        return differing_keys(self.problem, problem, [*self.for_any, *for_any])

    def as_text(self) -> str:
        return json.dumps(to_plain(self), indent=1, ensure_ascii=False) + "\n"


def differing_keys(first: Problem, second: Problem, for_any: Collection[str]) -> list[str]:
    differing = (name for name in first | second if first.get(name) != second.get(name))
    return [name for name in differing if not any(trees.within(name, free) for free in for_any)]


def home_of(described_in: Path) -> Path:
    return described_in.with_suffix(".approved")


def file_of(output: str) -> str:
    return f"{quote(output, safe='')}.npy"


def approvals_of(described_in: Path) -> dict[Path, Approval]:
    """By their folders. One whose name begins with a dot is still being written."""
    records = sorted(home_of(described_in).glob(f"[!.]*/{RECORD}"))
    return {record.parent: _read(record) for record in records}


def _read(record: Path) -> Approval:
    try:
        return read(Approval, json.loads(record.read_bytes()))
    except (OSError, ValueError) as error:
        cause = error.key if isinstance(error, BadKey) else getattr(error, "strerror", error)
        raise damaged(record, f"cannot be read ({cause})") from None


def damaged(file: Path, problem: str) -> UsageError:
    remedy = f"Restore it, or delete {file.parent} and approve a run again."
    return UsageError(f"{file} {problem}. {remedy}")
