"""What a run's folder keeps about the run itself, and about each of its hosts."""

from dataclasses import dataclass, field

from runner.measuring.records.jobs import HostFacts
from runner.measuring.records.requests import Selection


@dataclass(frozen=True)
class GitState:
    """Of the user's config folder, or else the working folder, if that is in a repository."""

    commit: str | None = None
    dirty: bool | None = None


@dataclass(frozen=True)
class RunInfo:
    """How and when a run was started."""

    format_version: int
    run_id: str
    started: str
    command: str
    launchlab: str  # its version
    git: GitState
    secret_keys: str | None = None  # between spaces: the keys whose values reports must not show
    effort: dict[str, str] = field(default_factory=dict)  # the values that those keys have
    question: str | None = None
    data_files: dict[str, str] = field(default_factory=dict)  # as written, by stored name
    tags: str | None = None  # between commas


@dataclass
class HostLog:
    """What is known of one host of a run. Later rounds must find the same devices there."""

    provenance: HostFacts
    selections: dict[str, Selection]  # by `Task.selection`
    problem: str | None  # why it could not finish
    notes: list[str]
