"""launchlab approve RUN [--where KEY=VALUE...]"""

import contextlib
import shutil
import sys
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.analysis.contrasts import shown
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.wording import listed
from runner.backends.spec import DeviceInfo
from runner.cli import where
from runner.cli.approvable import Cell, approvable_cells, check_unedited, on_this_host
from runner.cli.arguments import Parser
from runner.errors import RunError, UsageError, suggest
from runner.measuring.host.outputs import save_outputs
from runner.measuring.host.signals import stoppable
from runner.measuring.records.fingerprints import from_text
from runner.measuring.records.requests import SavedOutputs, SaveOutputs
from runner.planning import approvals
from runner.planning.approvals import Approval, ApprovedOutput
from runner.planning.cells.identity import canonical, id_of_text
from runner.planning.cells.problem import MAY_ONLY_TUNE, Problem
from runner.planning.references import with_expects
from runner.runs.store.description import read_description
from runner.settings.inputs.arrays import content_of
from runner.settings.inputs.files import StoredFiles, stored_name
from runner.settings.keys import trees
from runner.settings.keys.reading import to_plain

NAME_DIGITS = 8
SHAPING = ("type", "length", "shape")


@dataclass(frozen=True)
class _Given:
    """The command's words."""

    run: Path
    where: list[str]
    buffers: list[str]
    for_any: list[str]
    replace: bool


def _parse(words: list[str]) -> _Given:
    parser = Parser(
        "launchlab approve",
        description="Save a run's outputs beside its config, and hold later runs to them.",
    )
    parser.add_argument("run", type=Path, metavar="RUN")
    where.add_flag(parser)
    for flag, value, meaning in (
        ("--buffers", "NAME", "approve only these outputs"),
        ("--for-any", "KEY", "keys that the results do not depend on, such as a tile's size"),
    ):
        parser.add_argument(
            flag, nargs="+", action="extend", default=[], metavar=value, help=meaning
        )
    parser.add_argument("--replace", action="store_true", help="replace an earlier approval")
    return _Given(**vars(parser.parse_args(words)))


def main(words: list[str]) -> int:
    given = _parse(words)
    results = Results([given.run])
    rows = where.matching(results.columns, results.rows, given.where)
    plan, run = read_description(given.run)
    cells = approvable_cells(results, rows, plan, given.for_any)
    check_unedited(results, cells[0].file)
    earlier = _to_replace(cells[0], given)
    cell, device = on_this_host(cells)
    with stoppable(), _draft_folder(approvals.home_of(cell.file)) as draft:
        saved = _computed(cell, device, plan.inputs, given.buffers, draft)
        _check_free_keys(given.for_any, cell.problem, saved)
        is_held = _hold_to_the_run(results, cell.row, [c.row for c in cells], saved)
        named = f"{device.device_name} ({device.platform_name}, driver {device.driver_version})"
        outputs = tuple(_output(name, dtype, draft) for name, dtype in saved.dtypes.items())
        date = run.started.partition("T")[0]
        approval = Approval(run.run_id, date, named, outputs, cell.for_any, cell.problem)
        folder = _keep(approval, draft, earlier)
    print(shown(f"Approved {listed(list(saved.dtypes))} of {approval.origin}."))
    for reason in saved.left_out:
        print(f"note: left out: {shown(reason)}.")
    if not is_held:
        print("note: the run has no fingerprints of them, so they were only held to their repeats.")
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    print(f"Saved in {folder}{', in place of the earlier approval' if earlier else ''}.")
    free = f", for any {listed(given.for_any)}" if given.for_any else ""
    print(f"Later runs of {cell.file.name} with these sizes and inputs are held to it{free}.")
    return 0


def _to_replace(cell: Cell, given: _Given) -> list[Path]:
    """The approvals that would apply to some of the same cells."""
    known = approvals.approvals_of(cell.file)
    folders = [f for f in known if not known[f].differences(cell.problem, cell.for_any)]
    if folders and not given.replace:
        problem = f"{folders[0]} already holds the outputs of {shown(known[folders[0]].origin)}"
        raise UsageError(f"{problem}. To give them up for this run's, add --replace.")
    return folders


@contextlib.contextmanager
def _draft_folder(home: Path) -> Iterator[Path]:
    """Nothing is left of it, unless it gets another name."""
    draft = home / f".draft-{uuid.uuid4().hex[:NAME_DIGITS]}"
    try:
        draft.mkdir(parents=True)
        yield draft
    except OSError as error:
        raise UsageError(f"cannot write {home}: {error.strerror}. Mend that first.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with contextlib.suppress(OSError):  # it holds an approval
            home.rmdir()


def _computed(
    cell: Cell, device: DeviceInfo, inputs: StoredFiles, buffers: list[str], folder: Path
) -> SavedOutputs:
    task = cell.task
    config = with_expects(task.config, dict.fromkeys(task.approved_outputs))
    files = {name: inputs[name] for name in task.inputs}
    request = SaveOutputs(to_plain(config), files, buffers, str(folder))
    waiting = "waiting for another run on this host"
    reply = save_outputs(task, device, request, lambda: print(waiting, file=sys.stderr))
    if not reply.saved:
        reason = str(reply.reason).removesuffix(".")
        raise RunError(f"cannot approve this run: {reason}.")
    return reply.saved


def _hold_to_the_run(results: Results, own: Row, rows: Sequence[Row], saved: SavedOutputs) -> bool:
    """Returns whether the run has anything to hold the outputs to."""
    now, is_held = from_text(saved.fingerprints or "[]"), False
    for row in (own, *rows):
        then = results.fingerprints(row)
        for name in (name for name in saved.dtypes if name in now and name in then):
            is_held = True
            if not (elements := now[name].first_difference(then[name])):
                continue
            place = f"first near element {elements[0]:,}"
            problem = (
                f"{name} is not what the run computed, {place}. Results that differ from one "
                "process to the next cannot be a reference: look for memory that is read before "
                "it is written, or raise rtol or atol"
            )
            if row is not own:
                problem = (
                    f"its cells computed different results in {name}, {place}. Choose the right "
                    f"one, as with --where cell_id={own.cell_id} 'device_slot={own.device_slot}'"
                )
            raise RunError(f"cannot approve this run: {shown(problem)}.")
    return is_held


def _check_free_keys(keys: list[str], problem: Problem, saved: SavedOutputs) -> None:
    buffers = {name.partition(".")[0] for name in saved.dtypes}
    for free in keys:
        covered = [key.split(".") for key in problem if trees.within(key, free)]
        if not (covered or MAY_ONLY_TUNE.fullmatch(free)):
            remedy = suggest(free, problem)
            raise UsageError(f"--for-any: the approval does not depend on {free}. {remedy}")
        if any(key[-1] in SHAPING and not buffers.isdisjoint(key[:-1]) for key in covered):
            remedy = "Approve a run for each of its values"
            raise UsageError(f"--for-any: {free} gives an output its shape. {remedy}.")


def _output(name: str, dtype: str, folder: Path) -> ApprovedOutput:
    content = content_of(folder / approvals.file_of(name))
    return ApprovedOutput(name, dtype, stored_name(content, ".npy"))


def _keep(approval: Approval, draft: Path, earlier: list[Path]) -> Path:
    """The earlier ones go only once the new one is complete."""
    kept = {approvals.file_of(output.name) for output in approval.outputs}
    for file in (file for file in draft.iterdir() if file.name not in kept):
        file.unlink()
    (draft / approvals.RECORD).write_text(approval.as_text(), encoding="utf-8")
    for folder in earlier:
        shutil.rmtree(folder)
    return draft.rename(draft.with_name(id_of_text(canonical(approval.problem))[:NAME_DIGITS]))
