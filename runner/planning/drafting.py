"""Walks the grids of a command, and drafts each cell that meets its sweep's conditions."""

from collections import Counter
from collections.abc import Iterable, Iterator

from runner.errors import BadKey
from runner.planning.compose import Composer, Draft
from runner.planning.conditions import check_condition, matches, satisfies
from runner.planning.overrides import WHERE, Assignment
from runner.planning.sweep import Grid, Sweep

LARGE_GRID = 200  # cells
EXCLUDE = "sweep.exclude"


class Drafter:
    """Also counts the cells that `sweep.exclude` and `sweep.where` drop."""

    def __init__(self, sweeps: list[Sweep], composer: Composer) -> None:
        self._sweeps = sweeps
        self._grids = [(sweep, grid) for sweep in sweeps for grid in sweep.grids]
        self._composer = composer
        self._dropped: Counter[str] = Counter()  # by the key that dropped them

    def spot_checks(self) -> Iterator[Draft]:
        """A few cells of each large grid, so that a refusal comes early."""
        for sweep, grid in self._grids:
            if grid.size > LARGE_GRID:
                drafts = self._drafts(sweep, grid, grid.spot_checks())
                yield from (draft for draft in drafts if not _dropped_by(sweep, draft))

    def cells(self) -> Iterator[tuple[Draft, Grid]]:
        for sweep, grid in self._grids:
            for draft in self._drafts(sweep, grid, grid.assignments()):
                key = _dropped_by(sweep, draft)
                if key is None:
                    yield draft, grid
                elif not grid.is_optional:
                    self._dropped[key] += 1

    def notes(self) -> Iterator[str]:
        for sweep in self._sweeps:
            yield from sweep.notes
        if any(sweep.exclusions for sweep in self._sweeps):
            yield f"{EXCLUDE} removes {self._dropped[EXCLUDE]} of the cells"
        if any(sweep.where for sweep in self._sweeps):
            yield f"{WHERE} leaves out {self._dropped[WHERE]} of the cells"

    def _drafts(
        self, sweep: Sweep, grid: Grid, assignments: Iterable[Assignment]
    ) -> Iterator[Draft]:
        """Those to which the grid's `when` applies."""
        composer = self._composer
        for number, assignment in enumerate(assignments):
            draft = composer.compose(sweep.experiment, assignment)
            if number == 0:  # only now are the variables in the grid's files known
                for condition in (grid.when, *sweep.exclusions):
                    check_condition(condition, composer.folders, composer.referenced)
            if matches(grid.when, draft):
                yield draft


def _dropped_by(sweep: Sweep, draft: Draft) -> str | None:
    if any(matches(condition, draft) for condition in sweep.exclusions):
        return EXCLUDE
    for formula, file in sweep.where:
        try:
            if not satisfies(formula, draft):
                return WHERE
        except BadKey as error:
            raise error.found_in(file if error.key == WHERE else draft.origin(error.key)) from None
    return None
