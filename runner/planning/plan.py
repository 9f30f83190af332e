"""The one planning function: overrides and config folders in, validated cells out."""

from collections.abc import Sequence
from pathlib import Path

from runner.errors import UsageError
from runner.planning.axis_checks import check_axes, check_yielding_axes
from runner.planning.cells.secrets import secret_keys
from runner.planning.cells.tasks import Plan
from runner.planning.command import quoted_character_notes, read_command
from runner.planning.compose import Composer, Draft
from runner.planning.drafting import Drafter
from runner.planning.folders import Folders
from runner.planning.originals import originals_of
from runner.planning.resolve import Resolved, Resolver
from runner.planning.run_settings import RunSettings
from runner.planning.sweep import read_sweep
from runner.planning.task_list import TaskList

SECRET_NOTE = (
    "{key} looks like a secret. Its value will be stored in the run's folder, and masked in "
    "reports. To keep it out, export it in your shell: local workers inherit it"
)


def make_plan(overrides: Sequence[str], config_dir: Path | None, multirun: bool) -> Plan:
    folders = Folders(config_dir)
    command = read_command(overrides, multirun, folders)
    sweeps = [read_sweep(name, command.axes, folders) for name in command.experiments]
    grids = [grid for sweep in sweeps for grid in sweep.grids]
    check_axes(grids, command.is_multirun or any(command.experiments), folders)

    axes = [axis for grid in grids for axis in grid.axes]
    composer = Composer(folders, " ".join(overrides))
    for axis in axes:
        composer.note_numerals(axis.key, list(axis.values))
    composer.notes.update(quoted_character_notes(overrides))

    drafter, resolver = Drafter(sweeps, composer), Resolver(composer)
    run, cells = _gather_cells(drafter, resolver)
    secrets = secret_keys(cells.tasks.values(), composer.interpolator.secrets)
    return Plan(
        tasks=list(cells.tasks.values()),
        axes=list(dict.fromkeys(axis.key for axis in axes)),
        inputs=resolver.inputs.contents,
        seed=run.config.seed,
        launcher=run.launcher,
        command=_command_line(overrides, folders.user, command.is_multirun),
        precision=run.precision,
        output=run.config.output,
        tags=run.tags(composer.interpolator.secrets),
        dry_run=run.config.dry_run,
        config_dir=str(folders.user) if folders.user else None,
        config_files=[str(file) for file in folders.user_files()],
        notes=[
            *folders.notes(),
            *sorted(composer.notes),
            *cells.notes(composer.referenced),
            *drafter.notes(),
            *(SECRET_NOTE.format(key=key) for key in secrets),
        ],
        secret_keys=secrets,
        compositions=list(cells.compositions),
        question=run.question(composer.interpolator.secrets),
        originals=originals_of(folders, resolver.inputs),
        data_files={stored: file.written for file, stored in resolver.inputs.data_named},
    )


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


def _command_line(overrides: Sequence[str], config_dir: Path | None, multirun: bool) -> list[str]:
    options = ["-m"] if multirun else []
    if config_dir:
        options += ["--config-dir", str(config_dir)]
    return [*options, *overrides]
