"""Tables fit their room, and lose nothing."""

import pytest
from rich.cells import cell_len

from runner.analysis.finding import Finding, Tag
from runner.analysis.table import Table
from runner.cli.layout import table_lines
from runner.cli.output import show_list, show_table

FIGURES = [[f"{row}{n},000 µs [1.00, 2.00]" for n in range(6)] for row in (1, 2)]


@pytest.mark.parametrize("room", [40, 80, 100])
@pytest.mark.parametrize("name", ["batch=1", "sync=poll " * 20, "¤" * 300, "核" * 70])
def test_figures_stay_whole_and_text_is_all_there(room, name):
    header = ["cell", *(f"a long heading {n}" for n in range(6)), "verified"]
    lines = table_lines(header, [[name, *own, "partly"] for own in FIGURES], 1, room)
    text = "\n".join(lines)
    assert max(map(cell_len, lines)) <= room
    assert all(text.count(figure) == 1 for own in FIGURES for figure in own)
    assert text.count(name.strip()[-1]) >= 2 * name.count(name.strip()[-1])
    assert "verified: partly" in text


def test_a_table_that_fits_is_left_alone():
    lines = table_lines(["sync", "µs per launch", "verified"], [["poll", "2.42", "yes"]], 1, 100)
    assert lines[::2] == ["sync  µs per launch  verified", "poll           2.42       yes"]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_sentences_wrap_only_on_a_terminal_and_commands_never(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    sentence, command = "word " * 40 + "end.", "  launchlab" + " key=value" * 20
    notes = [Finding(Tag.CAPTION, sentence), Finding(Tag.COMMAND, command)]
    show_table(Table("Title", ["a"], [["b"]], 1, notes))
    show_list("Findings", [sentence])
    printed = capsys.readouterr().out
    assert command in printed
    assert printed.count(sentence) == (0 if is_terminal else 2)
