"""The one planning function: overrides and config folders in, validated cells out."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from runner.cells.schema import (
    EFFORT_KEYS,
    OUTSIDE_SETTINGS,
    RUN_KEYS,
    YIELDING,
    CellConfig,
    find_field,
)
from runner.cells.secrets import secret_keys
from runner.cells.tasks import Plan, Precision
from runner.errors import BadKey, UsageError, suggest
from runner.kernel_source.options import CHARACTER
from runner.keys import trees
from runner.keys.limits import MAX_CELLS
from runner.keys.numerals import to_share
from runner.keys.reading import read_value
from runner.keys.secrets import is_worth_hiding
from runner.planning.compose import Composer, Draft, origin_of
from runner.planning.conditions import check_condition, matches, satisfies
from runner.planning.folders import Folders
from runner.planning.launchers import settle_launcher
from runner.planning.originals import originals_of
from runner.planning.overrides import WHERE, Assignment, Axis, parse_override
from runner.planning.resolve import Resolver
from runner.planning.sweep import PARAMS, Grid, Sweep, read_sweep, unused_hydra_key
from runner.planning.task_list import TaskList

LARGE_GRID = 200  # cells
NOT_SWEPT = "is not part of a cell and cannot be swept. Give one value."


def make_plan(overrides: Sequence[str], config_dir: Path | None, multirun: bool) -> Plan:
    folders = Folders(config_dir)
    try:
        commanded, multirun = _read_command(overrides, folders, multirun)
        experiments = commanded.pop("experiment", Axis("experiment", [None])).values
        for name in filter(None, experiments):
            folders.check_option("experiment", name)
    except BadKey as error:
        raise error.found_in(None) from None
    sweeps = {name: _read_sweep(name, list(commanded.values()), folders) for name in experiments}
    grids = [grid for sweep in sweeps.values() for grid in sweep.grids]
    _check_axes(grids, multirun or any(experiments), folders)

    composer = Composer(folders, " ".join(overrides))
    for axis in (axis for grid in grids for axis in grid.axes):
        composer.note_numerals(axis.key, list(axis.values))
    composer.notes.update(_quoted_character_notes(overrides))
    resolver, cells = Resolver(composer), TaskList()
    first: CellConfig | None = None
    questions: dict[str | None, str | None] = {}  # each experiment has its own
    for draft, grid, is_cell in _drafts(sweeps, composer, cells):
        resolved = resolver.resolve(draft)
        config = resolved.config
        _check_not_swept(draft)
        if first is None:
            first, launcher = config, settle_launcher(config.launcher, draft, composer.notes)
        questions.setdefault(draft.choices.get("experiment"), config.question)
        differing = (key for key in RUN_KEYS if getattr(config, key) != getattr(first, key))
        for key in (key for key in differing if key != "question"):
            problem = "differs between cells of one run. Set it on the command line."
            raise BadKey(key, problem).found_in(draft.origin(key))
        if is_cell:
            cells.add(draft, resolved, grid.is_optional)
    if first is None:
        raise UsageError("sweep: no cell is left. Loosen sweep.where, sweep.exclude or a `when`.")
    notes = [*folders.notes(), *sorted(composer.notes), *cells.notes(composer.referenced)]
    notes += [note for sweep in sweeps.values() for note in sweep.notes]
    if any(sweep.exclusions for sweep in sweeps.values()):
        notes.append(f"sweep.exclude removes {cells.excluded} of the cells")
    if any(sweep.where for sweep in sweeps.values()):
        notes.append(f"sweep.where leaves out {cells.left_out} of the cells")
    secrets = secret_keys(cells.tasks.values(), composer.interpolator.secrets)
    notes += [
        f"{key} looks like a secret. Its value will be stored in the run's folder, and masked in "
        "reports. To keep it out, export it in your shell: local workers inherit it"
        for key in secrets
    ]
    share = to_share(first.precision or "")
    command = [*(["--config-dir", str(folders.user)] if folders.user else []), *overrides]
    return Plan(
        tasks=list(cells.tasks.values()),
        axes=list(dict.fromkeys(axis.key for grid in grids for axis in grid.axes)),
        inputs=resolver.inputs.contents,
        seed=first.seed,
        launcher=launcher,
        command=["-m", *command] if multirun else command,
        precision=None if share is None else Precision(share, first.max_time_s),
        output=first.output,
        dry_run=first.dry_run,
        config_dir=str(folders.user) if folders.user else None,
        config_files=[str(file) for file in folders.user_files()],
        notes=notes,
        secret_keys=secrets,
        compositions=list(cells.compositions),
        question=_joined(questions.values(), composer.interpolator.secrets),
        originals=originals_of(folders, resolver.inputs),
        data_files={stored: file.written for file, stored in resolver.inputs.data_named},
    )


def _quoted_character_notes(overrides: Sequence[str]) -> Iterator[str]:
    """In Hydra's grammar the quotes only enclose a value, though in C they make a character."""
    for key, value in (text.partition("=")[::2] for text in overrides):
        if ".defines." in key and CHARACTER.fullmatch(value):
            word = f'"{key}=\\"{value}\\""'
            remedy = f"For the character, type {word}"
            yield f"{key.lstrip('+')}: {value} is read as {value[1:-1]}. {remedy}"


def _joined(questions: Iterable[str | None], secrets: set[str]) -> str | None:
    text = " ".join(dict.fromkeys(filter(None, questions)))
    for secret in filter(is_worth_hiding, secrets):  # no cell holds it, so no report would mask it
        text = text.replace(secret, "(hidden)")
    return text or None


def _drafts(
    sweeps: dict[str | None, Sweep], composer: Composer, cells: TaskList
) -> Iterator[tuple[Draft, Grid, bool]]:
    """Spot checks of the large grids, so that a refusal comes early, and then the cells."""
    for is_cell in (False, True):
        for experiment, sweep in sweeps.items():
            for grid in sweep.grids:
                assignments: Iterable[Assignment] = grid.assignments()
                if not is_cell:
                    assignments = grid.spot_checks() if grid.size > LARGE_GRID else ()
                for number, assignment in enumerate(assignments):
                    draft = composer.compose(experiment, assignment)
                    for condition in (grid.when, *sweep.exclusions) if number == 0 else ():
                        check_condition(condition, composer.folders, composer.referenced)
                    if not matches(grid.when, draft):
                        continue
                    if any(matches(condition, draft) for condition in sweep.exclusions):
                        cells.excluded += is_cell and not grid.is_optional
                    elif not _is_where(sweep, draft):
                        cells.left_out += is_cell and not grid.is_optional
                    else:
                        yield draft, grid, is_cell


def _check_not_swept(draft: Draft) -> None:
    """Of the keys that yield to variables. A limit may follow another key in sweep.zip."""
    unswept = YIELDING.intersection(OUTSIDE_SETTINGS).difference(draft.variables)
    for axis, _ in draft.assignment:
        if len(axis.values) > 1 and axis.key in unswept:
            raise BadKey(axis.key, NOT_SWEPT).found_in(axis.file)


def _is_where(sweep: Sweep, draft: Draft) -> bool:
    for formula, file in sweep.where:
        try:
            if not satisfies(formula, draft):
                return False
        except BadKey as error:
            raise error.found_in(file if error.key == WHERE else draft.origin(error.key)) from None
    return True


def _read_command(
    overrides: Sequence[str], folders: Folders, multirun: bool
) -> tuple[dict[str, Axis], bool]:
    axes: dict[str, Axis] = {}
    given: set[str] = set()
    for text in overrides:
        if text.lstrip("+") in ("hydra.mode=MULTIRUN", "hydra.mode=RUN"):
            multirun |= text.endswith("MULTIRUN")
            continue
        axis = parse_override(text.replace(PARAMS + ".", "", 1), folders)
        if axis.key.startswith(("hydra.", "hydra/")):
            raise unused_hydra_key(axis.key)
        for key in axis.keys & given:
            raise BadKey(key, f"is given twice. {_for_two_values(key, overrides)}")
        given |= axis.keys
        if trees.within(axis.key, "sweep") and len(axis.values) > 1:
            raise BadKey(axis.key, "takes a list. Put it in brackets, as in [batch,idle_us].")
        if folders.is_group(axis.key) and None in axis.values:
            raise BadKey(axis.key, f"cannot be unset. {suggest('', folders.options(axis.key))}")
        axes[axis.key] = axis
    return axes, multirun


def _for_two_values(key: str, overrides: Sequence[str]) -> str:
    pairs = [text.partition("=")[::2] for text in overrides]
    same = [(name, value) for name, value in pairs if name.lstrip("+") == key]
    if same[1:] and key.partition(".")[0] not in (*EFFORT_KEYS, *RUN_KEYS, "sweep"):
        word = f"{same[0][0]}={','.join(value for _, value in same)}"
        return f"Keep one, or sweep it with -m {shlex.quote(word)}"
    return "Keep one."


def _read_sweep(experiment: str | None, commanded: list[Axis], folders: Folders) -> Sweep:
    layers = folders.layers({"experiment": experiment} if experiment else {})
    try:
        return read_sweep(layers, commanded, folders)
    except BadKey as error:
        assignment = [(axis, axis.values[0]) for axis in commanded]
        raise error.found_in(origin_of(error.key, layers, assignment)) from None


def _check_axes(grids: list[Grid], may_sweep: bool, folders: Folders) -> None:
    """Everything that can be refused without making a cell."""
    axes = [axis for grid in grids for axis in grid.axes if len(axis.values) > 1]
    size = sum(grid.size for grid in grids)
    if size > MAX_CELLS:
        widest = max(axes, key=lambda axis: len(axis.values))
        problem = f"the sweep has {size:,} cells, past the limit of {MAX_CELLS:,}. Narrow it."
        raise BadKey(widest.key, problem).found_in(widest.file)
    for axis in axes:
        try:
            if axis.section in {*EFFORT_KEYS, *RUN_KEYS} - YIELDING:
                raise BadKey(axis.key, NOT_SWEPT)
            if not may_sweep:
                is_fixed = axis.section in (*EFFORT_KEYS, *RUN_KEYS) and not axis.adds
                problem = "has several values. Add -m to sweep them, or quote text."
                raise BadKey(axis.key, NOT_SWEPT if is_fixed else problem)
            if axis.section in YIELDING:  # it may turn out to be a variable
                continue
            field = find_field(axis.key)
            if folders.is_group(axis.key):
                for option in (v for v in axis.values if not isinstance(v, dict | None)):
                    folders.check_option(axis.key, option)
            elif field and not field.is_section and not field.rules.get("formula"):
                for value in (axis.values[-1], *axis.values):  # a range mostly fails at its end
                    if value is not None and "${" not in str(value):
                        read_value(field, value, axis.key)
        except BadKey as error:
            raise error.found_in(axis.file) from None
