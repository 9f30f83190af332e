"""The advice for runs whose true costs are known."""

from runner.analysis.advice import advice_tables
from runner.analysis.finding import Tag
from tests.support import ROOT
from tests.synthetic import made_up

STUDY = ["experiment=lowest_latency", "kernel=stage", "backend=opencl", "rounds=6"]


def tables(words, sample_us, **columns):
    return advice_tables(made_up(words, sample_us, configs=ROOT / "examples", **columns))


def test_each_pause_has_its_own_best():
    def sample_us(config):
        if config.dispatch == "resident" and not config.idle_us:
            return 2 if config.affinity == 0 else 3
        if config.dispatch == "fused" and config.sync.name in ("spin", "callback"):
            return 5 if config.sync.name == "spin" else 10
        return 20

    steady, paused = tables(STUDY, sample_us, cpu_percent=lambda _: 30)
    assert (steady.title, paused.title) == (
        "Advice for stage, back to back, on model (Made up, driver 1, through OpenCL)",
        "Advice for stage, after a pause of 100 µs, on model (Made up, driver 1, through OpenCL)",
    )
    gains = [
        [round(float(row[2].partition("×")[0] or 1)) for row in t.rows] for t in (steady, paused)
    ]
    assert gains == [[1, 10, 2], [1, 4, 2]]
    assert "[" in steady.rows[1][2]
    assert steady.notes[0].text.startswith(
        "Best: dispatch=resident access=direct affinity=0. That is"
    )
    assert [row.dispatch for row in steady.notes[0].cells] == ["enqueue", "resident"]
    assert steady.notes[1].tag is Tag.COMMAND
    assert "launchlab export" in steady.notes[1].text
    assert paused.notes[2].text.startswith(
        "Best that spares a core: dispatch=fused access=direct sync=c"
    )


def test_equal_ways_need_no_change_and_busy_ones_spare_no_core():
    words = ["protocol=sequence", "sync=finish,poll,event", "rounds=10"]
    (table,) = tables(
        words, lambda c: 20 + (c.sync.name == "finish") / 10, cpu_percent=lambda _: 100
    )
    assert [row[0] for row in table.rows] == ["as written", "best"]
    assert [note.tag for note in table.notes] == [Tag.KEEP_WAY, Tag.BURNS_A_CORE]
    assert table.notes[0].text == "Best: change nothing."


def test_there_is_none_without_a_choice():
    assert not tables(["protocol=pingpong", "memory=device,host"], lambda _: 20)


def test_a_setting_that_gains_nothing_is_left_out():
    def sample_us(config):
        return 20 if config.dispatch != "resident" else 2 - (config.affinity == 0) / 1000

    for table in tables([*STUDY, "resident.holdoff=512"], sample_us):
        assert table.notes[0].text.startswith("Best: dispatch=resident access=direct. That is")


def test_a_return_to_a_default_is_a_change_too():
    words = ["protocol=pingpong", "sweep.cases=[{memory:host},{sync:poll,memory:device}]"]
    (table,) = tables(words, lambda config: 20 if config.memory == "host" else 5)
    assert table.notes[0].text == "As written: memory=host."
    assert table.notes[1].text.startswith("Best: memory=device sync=poll.")
