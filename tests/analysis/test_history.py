"""`launchlab history`, and the columns and folders that reach across runs."""

import shlex
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest

import runner
from runner.__main__ import main
from runner.analysis.finding import Tag
from runner.analysis.history import telling
from runner.analysis.history.history import History
from runner.analysis.history.runs import Archive
from runner.errors import UsageError
from tests.support import QUICK, cli, plan, write
from tests.synthetic import made_up, made_up_nights

FIXTURES = Path(__file__).parents[1] / "fixtures"
SOURCE = "__kernel void k(__global int *a) {{\n  a[0] = 1; {}\n}}\n"
KERNEL = "file: k.cl\nitems: 1\nargs:\n  a: {type: int, length: 1, expect: 1}\n"


def configs(folder, edit=""):
    return write(folder / "conf", {"kernel/k.cl": SOURCE.format(edit), "kernel/k.yaml": KERNEL})


def history_of(folder):
    archive = Archive(sorted(folder.glob("night-*")))
    return History(archive, archive.rows, 0.05)


def said(history):
    accounts = [telling.account_of(change, history) for change in history.changes]
    notes = [note for account in accounts for note in account.notes]
    return "\n".join(finding.text for finding in (*telling.answer(history, accounts), *notes))


def told(capsys, *words):
    status = main(["history", *map(str, words)])
    output = capsys.readouterr()
    return status, " ".join((output.out + output.err).split())


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """A comment on night 2, an edit that costs on night 4, and a new driver on night 8."""
    folder = tmp_path_factory.mktemp("nights")

    def each(night):
        configs(folder, "" if night < 2 else "/* <b> */" if night < 4 else "/* <b> */ slow();")
        commit = ("a" if night < 2 else "b" if night < 4 else "c") * 40
        return {"commit": commit, "driver": "1" if night < 8 else "2"}

    def cost(night, config):
        return 10 * (1.5 if night >= 4 else 1) * (0.7 if night >= 8 and config.batch > 1 else 1)

    words = ["kernel=k", "batch=1,8", "rounds=6", "tags=[nightly,v2]"]
    return made_up_nights(folder / "results", 12, words, cost, 0.005, folder / "conf", each)


@pytest.fixture
def copied(nights, tmp_path):
    return shutil.copytree(nights, tmp_path / "results")


def test_an_edit_and_a_driver_are_told_apart(nights):
    history = history_of(nights)
    assert [len(series.points) for series in history.series] == [12, 12]
    edit, driver = history.changes
    assert (edit.lead.before.run.name, edit.lead.after.run.name) == ("night-003", "night-004")
    assert [move.ratio.value for move in edit.moves] == pytest.approx([1.5, 1.5], rel=0.03)
    assert edit.cause.commits() == "bbbbbbbb..cccccccc"
    assert "+  a[0] = 1; /* <b> */ slow();" in edit.cause.diffs[0].text
    assert [move.series.label for move in driver.moves] == ["batch=8"]
    assert driver.cause.in_words() == ["the driver (1 to 2)"]
    notes = [[note.text for note in telling.account_of(c, history).notes] for c in (edit, driver)]
    assert ["--rerun" in " ".join(texts) for texts in notes] == [True, False]


def test_the_command_writes_a_page_and_markdown(nights, tmp_path, capsys):
    page, markdown = tmp_path / "h.html", tmp_path / "h.md"
    status, output = told(capsys, nights, "-o", page, "--markdown", markdown, "--check")
    assert status == 0
    assert "From night-004 (2026-01-05 02:00) on" in output.rpartition("Answer")[2]
    assert page.read_text().count("<svg") == 2
    assert "/* &lt;b&gt; */ slow();" in page.read_text()
    assert "```diff" in markdown.read_text()


def test_check_fails_only_on_the_night_that_is_slower(nights, tmp_path, capsys):
    def status(count):
        runs = sorted(nights.glob("night-*"))[:count]
        return told(capsys, *runs, "--where", "batch=8", "--check", "-o", tmp_path / "h.html")[0]

    assert [status(count) for count in (1, 4, 5, 9)] == [0, 0, 1, 0]


def test_folders_that_cannot_be_trusted_are_named_and_left_out(copied):
    (copied / "night-001/summary.parquet").write_bytes(b"PAR1")
    (copied / "night-002/rounds/part-00000.parquet").unlink()
    shutil.copytree(copied / "night-003", copied / "night-copy")
    history = history_of(copied)
    names = [Path(text.split()[0]).name for text in history.archive.left_out]
    assert names == ["night-001", "night-002", "night-copy"]
    assert len(history.runs) == 10
    with pytest.warns(UserWarning, match="night-001 is left out"):
        assert runner.load(copied).run_id.nunique() == 11


def test_an_odd_night_and_a_failure_are_no_steps(tmp_path):
    def cost(night, config):
        return "no memory" if night == 7 and config.batch == 8 else 20 if night == 3 else 10

    history = history_of(made_up_nights(tmp_path, 8, ["batch=1,8", "rounds=3"], cost))
    assert [change.lead.tag for change in history.changes] == [Tag.ODD_RUN, Tag.BEGAN_TO_FAIL]
    assert history.regressions == history.changes[1:]
    assert "Nothing that launchlab records differed" in said(history)
    assert "The reason: no memory" in said(history)


def test_a_variable_is_named_and_a_secret_is_not(tmp_path):
    def each(night):
        return {"words": [f"+env.API_TOKEN=hunter{2 + night // 3}", f"+env.LANES={night // 3}"]}

    def cost(night, _):
        return 10 if night < 3 else 20

    text = said(history_of(made_up_nights(tmp_path, 6, ["rounds=3"], cost, each=each)))
    assert "LANES (0 to 1)" in text
    assert "hunter" not in text


def test_a_host_that_takes_over_goes_on_with_the_series(tmp_path):
    def each(night):
        return {"hosts": ["old" if night < 3 else "new"]}

    folder = made_up_nights(tmp_path, 6, ["rounds=3"], lambda n, _: 10 + 5 * (n // 3), each=each)
    assert "the host (old to new)" in said(history_of(folder))


def test_hosts_side_by_side_have_a_series_each_and_share_a_change(tmp_path):
    def each(_):
        return {"hosts": ["one", "two"]}

    folder = made_up_nights(tmp_path, 6, ["rounds=3"], lambda n, _: 10 + 5 * (n // 3), each=each)
    (change,) = history_of(folder).changes
    assert sorted(move.series.host for move in change.moves) == ["one", "two"]


def test_runs_of_earlier_releases_take_part(tmp_path, capsys):
    old = [FIXTURES / "format_1", FIXTURES / "format_1_second_release"]
    summary = runner.load(old)
    assert summary.started.notna().all()
    assert summary.series_id.notna().all()
    status, output = told(capsys, *old, "-o", tmp_path / "h.html")
    assert status == 0, output
    assert "Left out" not in output


@pytest.mark.parametrize(
    ("words", "message"),
    [(["absent"], "does not exist"), ([""], "there is no finished run under")],
)
def test_a_folder_without_runs_is_refused(tmp_path, capsys, words, message):
    status, output = told(capsys, *(tmp_path / word for word in words))
    assert status == 2
    assert message in output


def test_a_trend_is_one_groupby_or_one_query(nights):
    summary = runner.load(nights)
    assert set(summary.tags) == {"nightly,v2"}
    assert summary.cell_id.nunique() == 6
    assert summary.groupby("series_id").git_commit.nunique().tolist() == [3, 3]
    query = f"SELECT count(DISTINCT started) FROM '{nights}/*/summary.parquet' GROUP BY series_id"
    assert duckdb.sql(query).fetchall() == [(12,), (12,)]


def test_a_swept_variable_makes_a_series_for_each_value():
    rows = made_up(["+env.LANES=1,2", "rounds=1"], lambda _: 10).rows
    assert len({row.series_id for row in rows}) == 2


@pytest.mark.parametrize("word", ["tags=[a,b]", "tags=a,b"])
def test_tags_are_no_part_of_a_cell(word):
    tagged = plan(word)
    assert tagged.tags == ("a", "b")
    assert [task.cell_id for task in tagged.tasks] == [task.cell_id for task in plan().tasks]


def test_a_tag_is_one_word():
    with pytest.raises(UsageError, match="not one word"):
        plan("tags=['a b']")


def test_real_runs_record_their_commit_and_the_offered_command_runs(tmp_path, pocl):
    def git(*words):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    git("init")
    for edit in ("", "for (volatile int i = 0; i < 20000000; i++);"):
        configs(tmp_path, edit)
        git("add", "conf")
        git("commit", "-m", "A kernel")
        cli("--config-dir", "conf", "kernel=k", *pocl, *QUICK, cwd=tmp_path)
    cli(*pocl, *QUICK, cwd=tmp_path)
    assert runner.load(tmp_path / "results").git_commit.notna().tolist() == [True] * 3
    lines = cli("history", "results", cwd=tmp_path).stdout.splitlines()
    (command,) = (line for line in lines if "--rerun" in line)
    rerun = cli(*shlex.split(command)[1:], cwd=tmp_path)
    assert rerun.returncode == 1, rerun.stdout + rerun.stderr
    assert "slower" in rerun.stdout
