"""Cells that take turns: which do, what it cancels, and who is blamed."""

import itertools
import math
from collections import Counter

from runner.measuring.worker.turns import balanced
from tests.support import assert_verified, measure, patched, table_of

BUDGETED = "samples=null", "budget_ms=8", "warmup_ms=2", "slice_ms=20"
DURING_TURNS = """
    import os, time
    from runner.errors import WrongResult
    from runner.measuring.worker import turns
    def play(self, *rest, honest=turns._Player.play):
        label = self.opened.task.settings["label"]
        {action}
        honest(self, *rest)
    turns._Player.play = play
    """


def test_each_pair_of_passes_gives_every_cell_the_same_mean_position():
    orders = list(itertools.islice(balanced("abcde", seed=1), 40))
    for first, second in zip(orders[::2], orders[1::2], strict=True):
        assert {first.index(cell) + second.index(cell) for cell in "abcde"} == {4}
    assert len(Counter(map(tuple, orders))) > 20


def test_quiet_cells_take_turns_and_others_do_not(tmp_path, driver):
    quiet = (
        "{label:[a,b]}",
        "{sync:poll}",
        "{protocol:pingpong,label:[a,b]}",
        "{queue.profiling:true}",
    )
    others = (
        "{idle_us:500}",
        "{threads:2}",
        "{kernel.items:1000000}",
        "{protocol:pingpong,dispatch:resident}",
    )
    cases = f"sweep.cases=[{','.join(quiet + others)}]"
    summary = assert_verified(
        measure(tmp_path, *driver, cases, "samples=7", "slice_ms=100", "warmup_ms=5")
    )
    assert summary.slices.notna().tolist() == [True] * 6 + [False] * 4
    assert set(summary.samples) == {7}


def test_nothing_takes_turns_alone_or_without_slices(tmp_path, intel):
    assert measure(tmp_path, *intel).slices.isna().all()
    assert measure(tmp_path, *intel, "label=a,b", "slice_ms=0").slices.isna().all()


def test_lead_ins_are_discarded_and_every_row_is_a_sample(tmp_path, intel):
    fault = """
        from runner.measuring.engines.engine import Engine
        from runner.measuring.worker import turns
        turns.MOST_SAMPLING_S = 1000  # or a stall in the warm-up would keep a cell from its turns
        def fill(self, rows, honest=Engine.fill):
            honest(self, rows)[0, self.layout.columns["stop"]] += 10**10
            return rows
        Engine.fill = fill
        """
    words = "label=a,b", "samples=1001", "warmup_ms=2", "slice_ms=2", patched(tmp_path, fault)
    summary = measure(tmp_path, *intel, *words)
    samples = table_of(summary, "samples").query("not warmup")
    assert (summary.slices > 1).all()
    assert len(samples) == 2002
    assert samples.total_ns.between(1, 10**10).all()
    rounds = table_of(summary, "rounds")
    assert (rounds.elapsed_ns > rounds.setup_ns + rounds.sampling_ns).all()


def test_one_stall_in_the_warm_up_does_not_make_a_cell_seem_slow(tmp_path, intel):
    fault = """
        import time
        from runner.measuring.engines.engine import Engine
        def run(self, count, honest=Engine.run):
            self.samples == 1 and time.sleep(0.03)
            return honest(self, count)
        Engine.run = run
        """
    summary = measure(tmp_path, *intel, "label=a,b", *BUDGETED, patched(tmp_path, fault))
    assert assert_verified(summary).slices.notna().all()


def test_a_worker_holds_only_so_many_cells(tmp_path, intel):
    fault = f"""
        from runner.measuring.worker import turns
        def start(self, held, *rest, honest=turns.Turns.__init__):
            open("{tmp_path}/held", "a").write(str(len(held)) + " ")
            honest(self, held, *rest)
        turns.Turns.__init__ = start
        """
    words = *intel, "slice_ms=100", patched(tmp_path, fault)
    assert_verified(measure(tmp_path, *words, "label=range(40)"))
    assert_verified(measure(tmp_path, *words, "label=range(14)", "kernel.items=262144"))
    counts = [int(count) for count in (tmp_path / "held").read_text().split()]
    assert counts == [32, 8, math.ceil(32 / 3), 3]


def test_a_failure_during_turns_is_blamed_on_no_bystander(tmp_path, intel):
    action = "label == 'b' and os.abort()"
    fault = patched(tmp_path, DURING_TURNS.format(action=action))
    summary = measure(tmp_path, *intel, "label=a,b,c", "rounds=2", *BUDGETED, fault)
    assert summary.status.tolist() == ["ok"] * 3
    assert summary.slices.isna().all()
    notes = table_of(summary, "provenance").query("key == 'notes'").value
    assert "SIGABRT" in notes.item()


def test_a_cell_that_goes_wrong_or_hangs_late_fails_alone(tmp_path, intel):
    fault = """
        import time
        from runner.errors import WrongResult
        from runner.measuring.worker.checking import Checker
        def check(self, samples, honest=Checker.check):
            if self.config.label == "wrong":
                raise WrongResult("planted")
            self.config.label == "hangs" and time.sleep(60)
            return honest(self, samples)
        Checker.check = check
        """
    words = "label=a,wrong,hangs,b", "timeout_s=2", patched(tmp_path, fault)
    summary = measure(tmp_path, *intel, *words, *BUDGETED)
    assert summary.status.tolist() == ["ok", "wrong_result", "timeout", "ok"]
