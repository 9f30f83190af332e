"""Scripts with several lanes, and the checks between C and Python."""

from tests.support import assert_verified, measure, patched, table_of

TWO_LANES = """
    from dataclasses import replace
    from runner.protocols import PROTOCOLS
    from runner.script.script import Lane
    from runner.script.steps import *
    def script(config, target, honest=PROTOCOLS["launch"].script):
        made = honest(config, target)
        first, second = made.lanes[0].timed[:2]
        ending = lambda queue: [Mark("submitted"), Finish(queue=queue)]
        lanes = [Lane([first, *ending(0)]), Lane([{extra}, second, *ending(1)])]
        return replace(made, lanes=lanes)
    PROTOCOLS["launch"].script = script
    """
WORDS = "engine=native,python", "queue.count=2", "batch=2"


def test_a_sample_ends_with_its_slowest_lane(tmp_path, driver):
    lanes = patched(tmp_path, TWO_LANES.format(extra="Sleep(2_000_000)"))
    summary = measure(tmp_path, *driver, *WORDS, "queue.profiling=false,true", lanes)
    samples = table_of(assert_verified(summary), "samples")
    assert ((samples.submit_ns >= 2_000_000) & (samples.submit_ns <= samples.total_ns)).all()
    assert set(table_of(summary, "events").query("valid").queue_index) == {0, 1}


def test_a_lane_that_fails_ends_the_others(tmp_path, intel):
    lanes = patched(tmp_path, TWO_LANES.format(extra='Unmap("a")'))
    summary = measure(tmp_path, *intel, *WORDS, lanes)
    assert summary.status.tolist() == ["error", "error"]
    assert summary.reason[0].startswith("unmap failed")


def test_a_structure_that_differs_from_cs_is_refused(tmp_path, intel):
    fault = """
        from runner.measuring.engines import structures
        def declared(honest=structures._declared):
            return {(n, 0, s) if n == "step.count" else (n, o, s) for n, o, s in honest()}
        structures._declared = declared
        """
    summary = measure(tmp_path, *intel, patched(tmp_path, fault))
    assert summary.reason.tolist() == ["C and Python disagree on step.count"]
