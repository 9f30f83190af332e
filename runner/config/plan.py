"""The one planning function: overrides and config folders in, validated cells out."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from runner.config import trees
from runner.config.cells import Plan, Task, canonical, cell_id, ignored_keys, settings_of
from runner.config.compose import Composed, Composer, origin_of
from runner.config.folders import Folders, Layer
from runner.config.overrides import Axis, parse_override
from runner.config.schema import EFFORT_KEYS, MAX_CELLS, RUN_KEYS, Config, Launcher
from runner.config.sweep import PARAMS, Grid, Sweep, matches, read_sweep, unused_hydra_key
from runner.config.typed import Tree, find_field, read_value, to_plain
from runner.errors import BadKey, UsageError


def make_plan(overrides: Sequence[str], config_dir: Path | None, multirun: bool) -> Plan:
    folders = Folders(config_dir)
    try:
        typed, multirun = _read_command(overrides, folders, multirun)
        experiments = typed.pop("experiment", Axis("experiment", [None])).values
        for name in filter(None, experiments):
            folders.check_option("experiment", name)
    except BadKey as error:
        raise error.found_in(None) from None
    sweeps = {name: _read_sweep(name, list(typed.values()), folders) for name in experiments}
    grids = [grid for sweep in sweeps.values() for grid in sweep.grids]
    _check_axes(grids, multirun or any(experiments))

    composer, tally = Composer(folders), _Tally()
    for name, sweep in sweeps.items():
        for grid in sweep.grids:
            if grid.size > 1000 and not sweep.exclusions and not grid.when:
                composer.compose(name, grid.at((-1,) * len(grid.dimensions)))  # refuse early
            for assignment in grid.assignments():
                tally.add(name, composer.compose(name, assignment), grid, sweep)
    if not tally.tasks:
        raise UsageError("sweep: no cell is left. Loosen sweep.exclude or the cases' `when`.")
    config = tally.run_config
    _check_launcher(config.launcher)
    command = [*(["--config-dir", str(folders.user)] if folders.user else []), *overrides]
    return Plan(
        tasks=list(tally.tasks.values()),
        axes=list(dict.fromkeys(axis.key for grid in grids for axis in grid.axes)),
        inputs=composer.inputs.contents,
        seed=config.seed,
        launcher=config.launcher,
        command=["-m", *command] if multirun else command,
        output=config.output,
        dry_run=config.dry_run,
        config_dir=str(folders.user) if folders.user else None,
        config_files=[str(file) for file in folders.user_files()],
        notes=list(dict.fromkeys([*folders.notes(), *composer.notes, *tally.notes()])),
    )


def _read_command(
    overrides: Sequence[str], folders: Folders, multirun: bool
) -> tuple[dict[str, Axis], bool]:
    axes: dict[str, Axis] = {}
    for text in overrides:
        if text.lstrip("+") in ("hydra.mode=MULTIRUN", "hydra.mode=RUN"):
            multirun |= text.endswith("MULTIRUN")
            continue
        axis = parse_override(text.replace(PARAMS + ".", "", 1), folders)
        if axis.key.startswith(("hydra.", "hydra/")):
            raise unused_hydra_key(axis.key)
        if axis.key in axes:
            raise BadKey(axis.key, f"is given twice. To sweep it, write -m {axis.key}=a,b.")
        if trees.within(axis.key, "sweep") and len(axis.values) > 1:
            raise BadKey(axis.key, "takes a list. Put it in brackets, as in [batch,idle_us].")
        axes[axis.key] = axis
    return axes, multirun


def _read_sweep(experiment: str | None, typed: list[Axis], folders: Folders) -> Sweep:
    layers = folders.layers({"experiment": experiment} if experiment else {})
    try:
        return read_sweep(layers, typed, folders)
    except BadKey as error:
        assignment = [(axis, axis.values[0]) for axis in typed]
        raise error.found_in(origin_of(error.key, layers, assignment)) from None


def _check_axes(grids: list[Grid], may_sweep: bool) -> None:
    """Everything that can be refused without making a cell."""
    axes = [axis for grid in grids for axis in grid.axes if len(axis.values) > 1]
    size = sum(grid.size for grid in grids)
    if size > MAX_CELLS:
        widest = max(axes, key=lambda axis: len(axis.values))
        problem = f"the sweep has {size:,} cells, past the limit of {MAX_CELLS:,}. Narrow it."
        raise BadKey(widest.key, problem).found_in(widest.file)
    for axis in axes:
        try:
            if not may_sweep:
                raise BadKey(axis.key, "has several values. Add -m to sweep them, or quote text.")
            if axis.key.partition(".")[0] in (*EFFORT_KEYS, *RUN_KEYS):
                raise BadKey(axis.key, "is not part of a cell and cannot be swept. Give one value.")
            field = find_field(axis.key)
            if field and not field.is_section and not field.rules.get("formula"):
                is_range = isinstance(axis.values, range)
                for value in (axis.values[0], axis.values[-1]) if is_range else axis.values:
                    if value is not None and "${" not in str(value):
                        read_value(field, value, axis.key)
        except BadKey as error:
            raise error.found_in(axis.file) from None


def _check_launcher(launcher: Launcher) -> None:
    own = {
        "local": (),
        "ssh": ("mode", "python", "hosts", "ssh_config"),
        "slurm": tuple(vars(launcher).keys() - {"hosts", "ssh_config"}),
    }[launcher.name]
    for name, value in vars(launcher).items():
        if name not in ("name", *own) and value != getattr(Launcher(), name):
            problem = f"has no effect with launcher={launcher.name}. Remove it, or set launcher."
            raise BadKey(f"launcher.{name}", problem)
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


class _Tally:
    """Collects the cells, and what there is to say about those that were dropped."""

    def __init__(self) -> None:
        self.tasks: dict[tuple[str, str], Task] = {}
        self.run_config = Config()
        self.excluded = 0
        self.merged: Counter[str] = Counter()
        self.applied: dict[str, bool] = {}

    def add(self, experiment: str | None, composed: Composed, grid: Grid, sweep: Sweep) -> None:
        config, plain = composed.config, to_plain(composed.config)
        if not matches(grid.when, plain):
            return
        if any(matches(condition, plain) for condition in sweep.exclusions):
            self.excluded += 1
            return
        self._check_run_keys(config)
        ignored = [*ignored_keys(config), *composed.unused]
        self._note_use(grid, composed.layers, ignored)
        settings = settings_of(plain, ignored)
        device: Tree = {} if config.backend == "numpy" else plain["device"]
        device = trees.without(device, "clock_mhz")
        identity = cell_id(settings), canonical(device)
        if earlier := self.tasks.get(identity):
            idle = [a.key for a in grid.axes if len(a.values) > 1 and _is_ignored(a.key, ignored)]
            self.merged[" and ".join(idle)] += 1
            rounds = max(earlier.rounds, config.rounds)
            self.tasks[identity] = dataclasses.replace(earlier, rounds=rounds)
            return
        effort = {key: getattr(config, key) for key in EFFORT_KEYS}
        self.tasks[identity] = Task(
            identity[0],
            settings,
            device,
            **effort,
            experiment=experiment,
            variables=composed.variables,
        )

    def _check_run_keys(self, config: Config) -> None:
        if not self.tasks:
            self.run_config = config
        for key in RUN_KEYS:
            if getattr(config, key) != getattr(self.run_config, key):
                raise BadKey(key, "differs between cells of one run. Set it on the command line.")

    def _note_use(self, grid: Grid, layers: list[Layer], ignored: list[str]) -> None:
        keys = [axis.key for axis in grid.axes]
        for layer in layers:
            if layer.group == "experiment":
                keys += [key for key, _ in trees.leaves(layer.tree)]
        for key in keys:
            self.applied[key] = self.applied.get(key) or not _is_ignored(key, ignored)

    def notes(self) -> list[str]:
        notes = [
            f"{key} applies to none of these cells"
            for key, used in self.applied.items()
            if not used
        ]
        for keys, count in self.merged.items():
            cause = f"{keys} does not apply to them" if keys else "they repeat others"
            notes.append(f"{count} of the cells dropped: {cause}")
        return notes + ([f"{self.excluded} of the cells excluded"] if self.excluded else [])


def _is_ignored(key: str, ignored: list[str]) -> bool:
    return any(trees.within(key, other) or other == f"{key}.name" for other in ignored)
