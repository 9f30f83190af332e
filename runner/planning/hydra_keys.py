"""Hydra's own keys: which are honoured, which get a note, and which are refused."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.errors import BadKey, suggest
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree

PARAMS, MODE, ENV_SET = "hydra.sweeper.params", "hydra.mode", "hydra.job.env_set"
RUN_DIR, SWEEP_DIR = "hydra.run.dir", "hydra.sweep.dir"
ENV_COPY, SEARCH_PATH = "hydra.job.env_copy", "hydra.searchpath"
DIRNAME = "hydra.job.config.override_dirname"
MULTIRUN, SINGLE_RUN = "MULTIRUN", "RUN"

TEXTS = (RUN_DIR, SWEEP_DIR, "hydra.job.name", f"{DIRNAME}.kv_sep", f"{DIRNAME}.item_sep")
HONOURED = (*TEXTS, MODE, ENV_COPY, f"{DIRNAME}.exclude_keys")
# Ignoring these changes neither what is measured nor where.
IGNORED = (
    *("hydra.sweep.subdir", "hydra.output_subdir", "hydra.job.chdir", "hydra.verbose"),
    *("hydra.job.id", "hydra.job.num", "hydra.job.config_name", "hydra.job.override_dirname"),
    *("hydra.sweeper.max_batch_size", "hydra.runtime", "hydra.overrides"),
    *(
        f"hydra{separator}{name}"
        for name in ("job_logging", "hydra_logging", "help", "hydra_help", "callbacks")
        for separator in "./"
    ),
)
# What Hydra does when it is told nothing, which is what happens here too.
AS_USUAL = {
    "hydra/launcher": "basic",
    "hydra/sweeper": "basic",
    "hydra/output": "default",
    "hydra/env": "default",
    "hydra.launcher._target_": "hydra._internal.core_plugins.basic_launcher.BasicLauncher",
    "hydra.sweeper._target_": "hydra._internal.core_plugins.basic_sweeper.BasicSweeper",
}
REFUSALS = {
    "hydra.launcher": "Hydra's launchers do not run here. Remove it. To measure on other hosts, "
    "use launcher=ssh or launcher=slurm.",
    "hydra.sweeper": "Hydra's sweepers do not run here. Remove it, and list the values to measure "
    f"under {PARAMS}.",
    SEARCH_PATH: "is not searched. Remove it, and give that folder with --config-dir. That may "
    "stand beside --config-path, for two folders in all.",
}


@dataclass(frozen=True)
class Given:
    """What one of Hydra's keys, or one of its groups such as hydra/launcher, is set to."""

    value: Any
    file: Path | None = None  # None stands for the command line


@dataclass(frozen=True)
class HydraKeys:
    """Those that a cell's files and the command line set, by their dotted names."""

    given: Mapping[str, Given]

    def value(self, key: str) -> Any:
        return self.given[key].value if key in self.given else None

    def is_commanded(self, key: str) -> bool:
        return bool(self.value(key)) and self.given[key].file is None

    def named(self, key: str) -> str:
        return f"{key} {_place(self.given[key].file)}"

    @property
    def mode(self) -> str | None:
        mode = self.value(MODE)
        return None if mode is None else str(mode).upper()

    def check(self) -> None:
        for key, given in self.given.items():
            if problem := _problem(key, given.value):
                raise BadKey(key, problem).found_in(given.file)

    def check_env_copy(self, launcher: Any) -> None:
        """Local workers inherit the shell's variables anyway."""
        if self.value(ENV_COPY) and launcher != "local":
            problem = "reaches no other host. Remove it, and set `env.NAME: ${oc.env:NAME}`."
            raise BadKey(ENV_COPY, problem).found_in(self.given[ENV_COPY].file)

    def notes(self) -> Iterator[str]:
        ignored: dict[Path | None, set[str]] = defaultdict(set)
        for key, given in self.given.items():
            if section := _ignored_section(key):
                ignored[given.file].add(section)
        for file, keys in ignored.items():
            verb = "has" if len(keys) == 1 else "have"
            yield f"{', '.join(sorted(keys))} {_place(file)} {verb} no effect in launchlab"


def _place(file: Path | None) -> str:
    return f"in {file}" if file else "on the command line"


def _ignored_section(key: str) -> str | None:
    return next((name for name in IGNORED if trees.within(key.partition("@")[0], name)), None)


def _problem(key: str, value: Any) -> str | None:
    if key in TEXTS and isinstance(value, list):
        return "takes one text, and not a list. Remove the brackets, or put quotes around it."
    if value in (None, [], AS_USUAL.get(key)) or key in HONOURED or _ignored_section(key):
        return None
    if not key.startswith("hydra.sweeper.param"):  # a misspelt params is an unknown key
        for section, problem in REFUSALS.items():
            if trees.within(key.replace("/", "."), section):
                return problem
    if "/" in key:
        return "this group of Hydra's is not read. Remove it, and set its keys under `hydra:`."
    known = [name for name in (*HONOURED, *IGNORED, PARAMS, ENV_SET) if "/" not in name]
    if inner := [name for name in known if trees.within(name, key)]:
        return f"takes `key: value` pairs. Set a key within it, such as {inner[0]}."
    return f"unknown key. {suggest(key, known)}"


def keys_in(tree: Tree, file: Path | None) -> dict[str, Given]:
    """All but the sweep's axes."""
    leaves = trees.leaves({"hydra": tree.get("hydra") or {}})
    return {key: Given(value, file) for key, value in leaves if not trees.within(key, PARAMS)}


def check_no_search_path(tree: Tree, file: Path) -> None:
    """Before Hydra misses the files that are there."""
    if trees.get(tree, SEARCH_PATH) or tree.get(SEARCH_PATH):
        raise BadKey(SEARCH_PATH, REFUSALS[SEARCH_PATH]).found_in(file)


def with_env_set_as_env(tree: Tree) -> Tree:
    variables = trees.get(tree, ENV_SET)
    if not isinstance(variables, dict):
        return tree
    return trees.without(tree, ENV_SET) | {"env": trees.merge(variables, tree.get("env") or {})}
