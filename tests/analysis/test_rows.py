"""What the types of rows promise."""

import pytest

from runner.analysis.events import Event
from runner.analysis.results import Fact, Results
from runner.analysis.rows import MeasuredRow, Row, present
from runner.runs.store import columns
from tests.support import RELEASED_FOLDERS, ROOT
from tests.synthetic import made_up


def never_null(kind):
    return [name for name, hint in kind.__annotations__.items() if isinstance(hint, type)]


@pytest.mark.parametrize("folder", [None, *RELEASED_FOLDERS])
def test_a_column_that_is_never_null_has_its_type_in_each_row(folder):
    if folder:
        results = Results([ROOT / "tests/fixtures" / folder])
    else:
        words = ["protocol=glob(*)", "label=works,fails", "rounds=1"]
        results = made_up(words, lambda config: 10 if config.label == "works" else "it broke")
    assert results.ok == [row for row in results.rows if row.status == "ok"]
    for kind, rows in ((Row, results.rows), (MeasuredRow, results.ok)):
        for name in never_null(kind):
            assert {type(getattr(row, name)) for row in rows} == {kind.__annotations__[name]}, name


def test_the_other_rows_have_only_columns_of_their_tables():
    assert set(Event._fields) <= {field.name for field in columns.EVENTS}
    assert set(Fact._fields) == {field.name for field in columns.PROVENANCE}


def test_a_users_variable_hides_no_method_of_a_row():
    words = ["+value=1,2", "+key=3,4", "batch=${value}", "kernel.items=${key}", "rounds=1"]
    first, second, *_ = made_up(words).rows
    assert (first.value("value"), second.value("key")) == (1, 4)
    assert first.key == (first.run_id, first.cell_id, first.placement)


def test_a_null_column_is_none_and_a_misspelt_one_an_error():
    (row,) = made_up([]).rows
    assert (row.power_w, row.value("power_w"), row.has("power_w")) == (None, None, False)
    with pytest.raises(ValueError, match="null"):
        present(row.power_w)
    with pytest.raises(KeyError):
        row.value("power_watts")
    assert not hasattr(row, "power_watts")


def test_rows_with_equal_values_are_two_rows():
    (row,) = made_up(["label=a"]).ok
    assert len({row, row, row.replaced()}) == 2
    renamed = row.replaced(label="b")
    assert (type(renamed), renamed.label, row.label) == (MeasuredRow, "b", "a")
