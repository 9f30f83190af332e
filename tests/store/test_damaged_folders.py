"""Folders as they come back from laptops: the right figures, or a message that names the file."""

import json
import shutil
import socket

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import runner
from runner.__main__ import main
from tests.support import RELEASED_FOLDERS, ROOT, assert_complete, measure, table_of, write

WORDS = "batch=1,2", "queue.profiling=true", "rounds=3"
PART = "part-00000.parquet"


@pytest.fixture(scope="module")
def originals(tmp_path_factory, intel):
    """A run, and another of the same cells."""
    place = tmp_path_factory.mktemp("originals")
    return [measure(place, *intel, *WORDS).attrs["folder"] for _ in range(2)]


@pytest.fixture
def folder(tmp_path, originals):
    return shutil.copytree(originals[0], tmp_path / "my run")


@pytest.fixture
def command(capsys):
    def run(*words):
        status = main(list(map(str, words)))
        printed = "".join(capsys.readouterr())
        assert "nan" not in printed.replace("provenance", "")
        return status, printed

    return run


def contents(folder):
    return {path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cut(path, _):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def remove(path, _):
    path.unlink()


def copy_as_next(path, _):
    shutil.copy(path.with_name(PART), path)


def from_another_run(path, other):
    shutil.copy(f"{other}/{path.relative_to(path.parents[path.name == PART])}", path)


def through_pandas(path, _):
    pd.read_parquet(path).to_parquet(path)


def halve_times(path, _):
    table = pq.read_table(path)
    name = "total_ns" if "total_ns" in table.column_names else "sample_median_us"
    halved = pa.array(table[name].to_numpy() // 2)
    at = table.column_names.index(name)
    pq.write_table(table.set_column(at, table.field(name), halved), path)


def with_pyarrow(change):
    return lambda path, _: pq.write_table(change(pq.read_table(path)), path)


def other_medians(table):
    at = table.column_names.index("median_us")
    return table.set_column(at, table.field(at), pa.array(table[at].to_numpy() * 3))


def test_what_file_managers_leave_is_ignored_and_kept(folder, originals, command):
    strays = {f"{table}/._{PART}": "x" for table in ("samples", "rounds", "events", "journal")}
    strays |= {"rounds/desktop.ini": "x", "journal/notes.jsonl": "x", "journal/old/a": "x"}
    write(folder, strays | {"inputs/Thumbs.db": "x"})
    for table in ("samples", "rounds"):
        shutil.copy(folder / table / PART, folder / table / "part-00000 (1).parquet")
    for words in (["report", folder], ["compare", originals[0], folder], ["resume", folder]):
        status, printed = command(*words)
        assert (status, printed.count("part-00000 (1).parquet is ignored")) == (0, 2)
    assert all((folder / name).exists() for name in strays)
    for table in ("summary", "samples", "rounds", "events"):
        assert runner.load(folder, folder, table=table).equals(
            runner.load(originals[0], table=table)
        )


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        *((f"{table}/{PART}", harm) for table in ("rounds", "samples") for harm in (cut, remove)),
        (f"events/{PART}", cut),
        (f"samples/{PART}", from_another_run),
        (f"samples/{PART}", halve_times),
        (f"rounds/{PART}", through_pandas),
        (f"rounds/{PART}", with_pyarrow(lambda table: table.drop_columns("launches"))),
        ("rounds/part-00001.parquet", copy_as_next),
        ("samples/part-00001.parquet", copy_as_next),
    ],
)
def test_a_damaged_part_is_named_and_can_be_repaired(folder, originals, command, name, harm):
    harm(folder / name, originals[1])
    before = contents(folder)
    for words in (["report", folder], ["resume", folder], ["compare", originals[0], folder]):
        status, printed = command(*words)
        assert name in printed
        assert "--repair" in printed
        assert status or (words[0] == "compare" and not name.startswith("rounds"))
    with pytest.raises(ValueError, match=name):
        runner.load(folder, table=name.partition("/")[0])
    assert before <= contents(folder)

    tables = {path.read_bytes() for path in folder.glob("*/part-*")}
    assert command("resume", folder, "--repair")[0] == 0
    assert_complete(folder, 2, 3)
    assert tables <= contents(folder)
    assert command("report", folder)[0] == 0


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        *(("summary.parquet", harm) for harm in (cut, remove, through_pandas, halve_times)),
        ("summary.parquet", from_another_run),
        ("summary.parquet", with_pyarrow(other_medians)),
        ("summary.parquet", with_pyarrow(lambda table: table.drop_columns("settings"))),
        ("provenance.parquet", cut),
        ("provenance.parquet", from_another_run),
    ],
)
def test_resume_makes_a_derived_file_anew(folder, originals, command, name, harm):
    harm(folder / name, originals[1])
    harmed = {path.read_bytes() for path in folder.glob(name)}
    status, printed = command("report", folder)
    assert (status, name in printed, "resume" in printed) == (2, True, True)
    assert command("resume", folder)[0] == 0
    assert runner.load(folder).equals(runner.load(originals[0]))
    assert harmed <= contents(folder)


def edit(old, new):
    return lambda path, _: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        *(("provenance.json", harm) for harm in (cut, remove, edit("selections", "x"))),
        ("provenance.json", from_another_run),
        ("plan.json", cut),
        ("plan.json", remove),
        ("plan.json", edit('"batch": 2', '"batch": 3')),
        ("plan.json", edit('"rounds": 3', '"rounds": "many"')),
        ("inputs/*.cl", remove),
        ("inputs/*.cl", edit("+", "*")),
    ],
)
def test_resume_refuses_what_would_mix_results(folder, originals, command, pattern, harm):
    (path,) = folder.glob(pattern)
    harm(path, originals[1])
    before = contents(folder)
    status, printed = command("resume", folder)
    assert (status, str(path) in printed) == (2, True)
    assert contents(folder) == before
    assert command("report", folder)[0] == 0


def test_samples_outlive_the_loss_of_both_rounds_and_summary(folder, command):
    shutil.rmtree(folder / "rounds")
    (folder / "summary.parquet").unlink()
    write(folder, {"journal/0123abcd.jsonl": ""})
    before = contents(folder)
    assert command("resume", folder)[0] == 2
    assert contents(folder) == before


def test_a_file_in_the_place_of_a_folder_is_named(folder, command):
    (folder / "journal").rmdir()
    write(folder, {"journal": "mine"})
    status, printed = command("resume", folder)
    assert (status, f"{folder}/journal is a file" in printed) == (2, True)


def test_a_journal_of_another_run_is_not_taken_in(folder, command):
    write(folder, {"journal/0123abcd.jsonl": '{"kind": "commit", "host": "a", "run_id": "x"}\n'})
    status, printed = command("resume", folder)
    assert (status, "0123abcd.jsonl belongs to another run" in printed) == (2, True)


def test_a_report_overwrites_only_a_report(folder, command):
    write(folder, {"data.csv": "1,2"})
    status, printed = command("report", folder, "-o", folder / "data.html")
    assert (status, "data.csv" in printed, (folder / "data.csv").read_text()) == (2, True, "1,2")
    assert [command("report", folder)[0] for _ in range(2)] == [0, 0]
    write(folder, {"report.html": "mine"})
    assert (command("report", folder)[0], (folder / "report.html").read_text()) == (2, "mine")


@pytest.mark.parametrize("name", RELEASED_FOLDERS)
def test_a_folder_of_each_release_takes_further_rounds(tmp_path, monkeypatch, command, sycl, name):
    folder = shutil.copytree(ROOT / "tests" / "fixtures" / name, tmp_path / "run")
    old = runner.load(folder, table="samples")
    stored = json.loads((folder / "provenance.json").read_text())
    stored["hosts"]["lab"]["selections"] = {}  # this machine's devices may have other names
    (folder / "provenance.json").write_text(json.dumps(stored))
    edit('"rounds": 6', '"rounds": 7')(folder / "plan.json", None)
    monkeypatch.setattr(socket, "gethostname", lambda: "lab")
    assert command("resume", folder)[0] == 0
    summary = runner.load(folder)
    summary.attrs["folder"] = folder
    assert set(summary.query("status == 'ok'").groupby("cell_id").rounds.sum()) == {7}
    assert table_of(summary, "samples")[: len(old)][old.columns].equals(old)
    assert not summary.reset.any()


def test_a_folder_that_lacks_later_columns_opens_and_resumes(folder, command):
    later = {"power_w", "untimed_ns", "untimed_us", "allocation", "relaunches", "wake_max_ns"}
    later |= {"p999_us", "iteration", "queue_throttle", "first_us"}
    for path in folder.rglob("*.parquet"):
        table = pq.read_table(path)
        pq.write_table(table.drop_columns(list(later & set(table.column_names))), path)
    assert runner.load(folder).p999_us.isna().all()
    assert [command(*words)[0] for words in (["report", folder], ["compare", folder, folder])] == [
        0,
        0,
    ]
    edit('"rounds": 3', '"rounds": 4')(folder / "plan.json", None)
    assert command("resume", folder)[0] == 0
    assert_complete(folder, 2, 4)
    rounds = runner.load(folder, table="rounds")
    assert rounds.first_us.notna().tolist() == (rounds["round"] == 3).tolist()
