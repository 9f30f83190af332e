"""A cell on a device, as the analysis holds it."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Self, TypeVar

from runner import backends, protocols, strategies
from runner.analysis.summary_columns import SummaryColumns
from runner.protocols.base import Presentation, View
from runner.script.layout import USERS_MARK
from runner.settings.schema import PARTS
from runner.strategies.base import Strategy

T = TypeVar("T")
K = TypeVar("K")
Key = tuple[str, str, str]  # a row's run, cell and placement, by which other tables name it


class Row(SummaryColumns):
    """A row of a summary, with an attribute for each column. It is equal only to itself.

    A column that its run lacks reads as None, so runs may differ in their columns.
    """

    # These are never null.
    run_id: str
    cell_id: str
    host: str
    placement: str
    backend: str
    protocol: str
    status: str
    rounds: int
    # The analysis adds these. The first two tell rows apart.
    run: str
    where: str | None
    work: str  # equal for cells that may be ranked together

    def __init__(self, values: dict[str, Any], known: Collection[str] = ()) -> None:
        """`values` may leave out what is null. `known` has the columns that depend on the plan."""
        self._values, self._known = values, known

    def value(self, column: str) -> Any:
        """For a name that is known only at run time. Raises KeyError if it is no column."""
        value = self._values.get(column)
        if value is None and column not in COLUMNS and column not in self._known:
            raise KeyError(column)
        return value

    def values(self, columns: Iterable[str]) -> tuple[Any, ...]:
        return tuple(map(self.value, columns))

    def has(self, column: str) -> bool:
        """Whether there is such a column, and it is not null."""
        return self._values.get(column) is not None

    def replaced(self, **changes: object) -> Self:
        return type(self)(self._values | changes, self._known)

    @property
    def key(self) -> Key:
        return self.run_id, self.cell_id, self.placement

    @property
    def marks(self) -> list[str]:
        """The columns that hold the times of a user's marks."""
        return [column for column in self._values if column.startswith(USERS_MARK)]

    @property
    def presentation(self) -> Presentation:
        return protocols.named(self.protocol).presentation

    @property
    def strategy(self) -> Strategy:
        return strategies.named(self.dispatch)

    def suits(self, view: View) -> bool:
        return view in self.presentation.views

    @property
    def is_whole(self) -> bool:
        """Whether it did all of the work, and not only a `part`."""
        return self.part not in PARTS  # a user's variable may have that column

    @property
    def is_baseline(self) -> bool:
        """Whether the host computed the results in the place of the kernel."""
        return not backends.runs_kernels(self.backend)


class MeasuredRow(Row):
    """A row whose status is `ok`, so that these are never null either."""

    where: str
    device_id: str
    device_type: str
    platform_name: str
    median_us: float
    sample_median_us: float
    first_us: float
    launches_per_wait: int
    samples: int


AnyRow = TypeVar("AnyRow", bound=Row)
COLUMNS = frozenset({*SummaryColumns.__annotations__, *Row.__annotations__})


def _attribute(column: str) -> property:
    """The values stay in one dictionary, which makes a row cheap to build and to hold."""
    return property(
        fget=lambda row: row._values.get(column),
        fset=lambda row, value: row._values.update({column: value}),
    )


for _column in COLUMNS:
    setattr(Row, _column, _attribute(_column))


def row_of(values: dict[str, Any], known: Collection[str] = ()) -> Row:
    return (MeasuredRow if values["status"] == "ok" else Row)(values, known)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The groups, and the items in each, keep the order in which they come."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def by_work(rows: Iterable[AnyRow]) -> list[list[AnyRow]]:
    return list(grouped(rows, lambda row: row.work).values())


def distinct(rows: Iterable[Row], columns: Collection[str]) -> int:
    """How many of the rows these columns tell apart."""
    return len({row.values(columns) for row in rows})


def present(value: T | None) -> T:
    """For a column that cannot be null in the rows at hand, such as a transfer's bytes."""
    if value is None:
        raise ValueError("a column is null in a row that should have it")
    return value
