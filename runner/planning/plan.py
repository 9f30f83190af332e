"""The one planning function: overrides and config folders in, validated cells out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runner.errors import UsageError
from runner.planning.axis_checks import check_axes, check_yielding_axes
from runner.planning.cells.secrets import secret_keys
from runner.planning.cells.tasks import Plan
from runner.planning.command import Command, quoted_character_notes, read_command
from runner.planning.compose import Composer, Draft
from runner.planning.drafting import Drafter
from runner.planning.folders import Folders
from runner.planning.hydra_job import Job
from runner.planning.hydra_keys import MULTIRUN, SINGLE_RUN
from runner.planning.option_sweeps import read_sweeps
from runner.planning.originals import originals_of
from runner.planning.primary import Primary
from runner.planning.resolve import Resolved, Resolver
from runner.planning.run_settings import RunSettings
from runner.planning.sweep import Sweep, declares_sweep, sweep_of
from runner.planning.task_list import TaskList

SECRET_NOTE = (
    "{key} looks like a secret. Its value will be stored in the run's folder, and masked in "
    "reports. To keep it out, export it in your shell: local workers inherit it"
)


def make_plan(
    overrides: Sequence[str],
    config_dir: Path | None,
    multirun: bool,
    primary: Primary | None = None,
    may_sweep: bool = False,
) -> Plan:
    """`may_sweep` allows a sweep as `multirun` does, but leaves a single cell a single run."""
    folders = Folders(config_dir, primary)
    command = read_command(overrides, multirun, folders)
    sweeps = _checked_sweeps(command, folders, may_sweep)
    grids = [grid for sweep in sweeps for grid in sweep.grids]
    is_sweep = command.is_multirun or sum(grid.size for grid in grids) > 1

    axes = [axis for grid in grids for axis in grid.axes]
    composer = Composer(folders, " ".join(overrides), Job(folders, command, is_sweep))
    for axis in axes:
        composer.note_numerals(axis.key, list(axis.values))
    composer.notes.update(quoted_character_notes(overrides))

    drafter, resolver = Drafter(sweeps, composer), Resolver(composer)
    run, cells = _gather_cells(drafter, resolver)
    secrets = secret_keys(cells.tasks.values(), composer.interpolator.secrets)
    return Plan(
        tasks=list(cells.tasks.values()),
        axes=list(dict.fromkeys(axis.key for axis in axes)),
        inputs=resolver.inputs.stored,
        seed=run.config.seed,
        launcher=run.launcher,
        command=_command_line(overrides, folders, command.is_multirun or (may_sweep and is_sweep)),
        precision=run.precision,
        max_time_s=run.max_time_s,
        output=run.config.output,
        tags=run.tags(composer.interpolator.secrets),
        dry_run=run.config.dry_run,
        config_dir=str(folders.users[0]) if folders.users else None,
        config_files={str(file): str(place) for file, place in folders.user_files().items()},
        notes=[
            *folders.notes(),
            *sorted(composer.notes),
            *cells.notes(composer.referenced),
            *dict.fromkeys(drafter.notes()),
            *(SECRET_NOTE.format(key=key) for key in secrets),
        ],
        secret_keys=secrets,
        compositions=list(cells.compositions),
        question=run.question(composer.interpolator.secrets),
        originals=originals_of(folders, resolver.inputs),
        data_files={stored: file.written for file, stored in resolver.inputs.data_named},
    )


def _checked_sweeps(command: Command, folders: Folders, may_sweep: bool) -> list[Sweep]:
    """As in Hydra, a single run leaves out the sweeps in its files. An experiment is never one."""
    layers = command.first_layers(folders)
    keys = command.hydra_keys(layers)
    keys.check()  # before the axes, which another sweeper writes in a grammar of its own
    is_multirun = command.is_multirun or any(command.experiments) or keys.mode == MULTIRUN
    if is_multirun or (may_sweep and keys.mode != SINGLE_RUN):
        sweeps = [
            sweep
            for experiment in command.experiments
            for sweep in read_sweeps(experiment, command.axes, folders, {})
        ]
    else:
        unused = [layer.file for layer in layers if declares_sweep(layer)]
        notes = [f"the sweep in {file} is left out. To measure it, add -m" for file in unused]
        sweeps = [replace(sweep_of(None, command.axes, folders, []), notes=notes)]
    grids = [grid for sweep in sweeps for grid in sweep.grids]
    check_axes(grids, is_multirun or may_sweep, folders)
    return sweeps


def _gather_cells(drafter: Drafter, resolver: Resolver) -> tuple[RunSettings, TaskList]:
    run, cells = RunSettings(resolver.composer.notes), TaskList()

    def checked(draft: Draft) -> Resolved:
        resolved = resolver.resolve(draft)
        check_yielding_axes(draft)
        run.add(draft, resolved.config)
        return resolved

    for draft in drafter.spot_checks():
        checked(draft)
    for draft, grid in drafter.cells():
        cells.add(draft, checked(draft), grid.is_optional)
    if not cells.tasks:
        raise UsageError("sweep: no cell is left. Loosen sweep.where, sweep.exclude or a `when`.")
    return run, cells


def _command_line(overrides: Sequence[str], folders: Folders, multirun: bool) -> list[str]:
    options = ["-m"] if multirun else []
    if folders.config_path:
        options += ["--config-path", str(folders.config_path)]
    if folders.config_dir:
        options += ["--config-dir", str(folders.config_dir)]
    if folders.primary:
        options.append(f"--config-name={folders.primary.name}")
    return [*options, *overrides]
