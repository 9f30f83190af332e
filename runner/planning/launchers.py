"""Checks a launcher's settings against each other."""

import dataclasses
from pathlib import Path

from runner.errors import BadKey
from runner.planning.compose import Draft
from runner.settings.schema import Launcher

KEYS_BY_LAUNCHER = {
    "local": {"name"},
    "ssh": {"name", "mode", "python", "hosts", "ssh_config"},
    "slurm": vars(Launcher()).keys() - {"hosts", "ssh_config"},
}


def settle_launcher(launcher: Launcher, draft: Draft, notes: set[str]) -> Launcher:
    """Without what a file says for another launcher than the one on the command line."""
    is_commanded = any(axis.key == "launcher" and not axis.file for axis, _ in draft.assignment)
    try:
        for name, default in vars(Launcher()).items():
            if name in KEYS_BY_LAUNCHER[launcher.name] or getattr(launcher, name) == default:
                continue
            problem = f"has no effect with launcher={launcher.name}"
            if not (is_commanded and draft.origin(f"launcher.{name}")):
                raise BadKey(f"launcher.{name}", f"{problem}. Remove it, or set launcher.")
            notes.add(f"launcher.{name} {problem}")
            launcher = dataclasses.replace(launcher, **{name: default})
        _check(launcher)
    except BadKey as error:
        raise error.found_in(draft.origin(error.key)) from None
    return launcher


def _check(launcher: Launcher) -> None:
    if launcher.name == "ssh" and not launcher.hosts:
        raise BadKey("launcher.hosts", "is empty. Write launcher.hosts=[a,b].")
    if len(set(launcher.hosts)) < len(launcher.hosts) or any(
        not host or host.startswith("-") for host in launcher.hosts
    ):
        raise BadKey("launcher.hosts", "name each host once, and none with a leading dash.")
    if launcher.ssh_config and not Path(launcher.ssh_config).exists():
        raise BadKey("launcher.ssh_config", f"there is no file {launcher.ssh_config}. Check it.")
    if launcher.name == "slurm" and launcher.mode == "replicate" and not launcher.nodelist:
        raise BadKey("launcher.nodelist", "is empty. To replicate, list the nodes.")
    if (launcher.jobs or 0) > launcher.max_jobs:
        raise BadKey(
            "launcher.jobs", f"is past launcher.max_jobs. Use {launcher.max_jobs} or less."
        )
