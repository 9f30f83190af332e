"""Slurm's commands, aimed at the cluster that the launcher's options name."""

import argparse
import os
import shutil
import subprocess
from dataclasses import dataclass

from runner.errors import RunError, UsageError
from runner.settings.schema import Launcher

ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "TIMEOUT"),
)


class Refused(RunError):
    """A Slurm command failed."""


@dataclass(frozen=True)
class Element:
    """One job of an array."""

    id: str
    state: str
    node: str  # where it runs, or the one node that it waits for
    reason: str = ""  # why it waits, in Slurm's words

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED


def require_client() -> None:
    for name in ("sbatch", "squeue", "scancel", "sinfo", "scontrol"):
        if not shutil.which(name):
            raise UsageError(
                f"launcher=slurm: there is no {name} on PATH. Run this on a login node."
            )


def _run(*command: str, script: str = "") -> list[str]:
    # Users' own defaults for the listings, such as SQUEUE_PARTITION, would hide our jobs.
    env = {
        k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))
    }
    done = subprocess.run(
        command, input=script, env=env, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise Refused(f"{command[0]} failed: {done.stderr.strip()}")
    return [line for line in done.stdout.splitlines() if line and not line.startswith("CLUSTER: ")]


def hosts(launcher: Launcher) -> list[str]:
    """The node list, with ranges such as gpu[01-16] spelt out."""
    nodes = ",".join(launcher.nodelist)
    return _run("scontrol", "show", "hostnames", nodes) if nodes else []


def _clusters(launcher: Launcher) -> str | None:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--clusters", "-M", nargs="?", default=os.environ.get("SBATCH_CLUSTERS"))
    clusters: str | None = parser.parse_known_args(launcher.options)[0].clusters
    return clusters


class Client:
    """Speaks of the jobs of one name."""

    def __init__(self, launcher: Launcher, name: str) -> None:
        self._name = name
        self._where = [f"--clusters={clusters}"] if (clusters := _clusters(launcher)) else []

    def submit(self, options: list[str], size: int, script: str) -> str:
        """Returns the array's id. The options that it is found by come last, and so prevail."""
        identifying = f"--job-name={self._name}", f"--array=0-{size - 1}"
        reply = _run("sbatch", "--parsable", *options, *identifying, script=script)
        if not reply:
            raise Refused("sbatch submitted no job")
        return reply[-1].partition(";")[0]  # on another cluster, its name follows

    def elements(self) -> list[Element]:
        listing = "--all", "--array", "--states=all", "--noheader", "--format=%F_%K|%T|%N|%n|%r"
        lines = _run("squeue", *self._where, *listing, f"--name={self._name}")
        rows = (line.split("|", 4) for line in lines)
        return [
            Element(name, state, node or wanted, why) for name, state, node, wanted, why in rows
        ]

    def node_states(self) -> dict[str, str]:
        lines = _run("sinfo", *self._where, "--all", "--Node", "--noheader", "--format=%N %T")
        return dict(line.split(maxsplit=1) for line in lines)

    def cancel(self, *ids: str) -> None:
        """Those jobs, or else all."""
        _run("scancel", *self._where, f"--name={self._name}", *ids)
