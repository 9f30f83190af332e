"""A long simulation is made once, whichever worker needs it."""

import numpy as np
import pytest

from runner.measuring.worker import kept_simulations, prediction
from tests.sequences import hosts_steps
from tests.support import ROOT, assert_verified, measure, patched
from tests.worker.test_simulation import predictions

EXAMPLES = "--config-dir", ROOT / "examples"


@pytest.fixture
def simulations(tmp_path, monkeypatch):
    """The scripts that get simulated, while a shelf keeps even the quickest."""
    made, simulation = [], prediction.Simulation
    (tmp_path / "shelf").mkdir()
    monkeypatch.setattr(kept_simulations.SHELF, "folder", str(tmp_path / "shelf"))
    monkeypatch.setattr(kept_simulations, "LONG_S", -10)
    monkeypatch.setattr(prediction, "Simulation", lambda *a: made.append(a[0]) or simulation(*a))
    return made


def assert_alike(first, second):
    assert list(first) == list(second)
    for one, other in zip(first.values(), second.values(), strict=True):
        assert list(one.regions.items()) == list(other.regions.items())
        assert np.array_equal(one.data, other.data)
        assert np.array_equal(one.known, other.known)


def test_what_is_read_back_is_what_was_made(tmp_path, simulations):
    experiments = "experiment=blur,particles,layers,search,elimination"
    for words in (hosts_steps.loops(tmp_path, *hosts_steps.LOOPS), (*EXAMPLES, experiments)):
        simulations.clear()
        made = predictions(*words)
        finals = [one.finals for one in made]
        for one, stated, kept in zip(made, finals, predictions(*words), strict=True):
            assert_alike(one.models, kept.models)
            assert_alike(one.fetched, kept.fetched)
            assert_alike(stated, kept.finals)
            assert (one.outputs, one._faults) == (kept.outputs, kept._faults)
        assert len(simulations) == len(made)


@pytest.mark.parametrize(
    "other",
    [
        "kernel.loops=3",
        "kernel.items=16",
        "kernel.args.now.init=i",
        "kernel.args.next.expect=now",
        "kernel.args.next.rtol=0.1",
        "kernel.args.n.value=4",
    ],
)
def test_other_work_is_simulated_anew(simulations, other):
    work = {"kernel.items": "kernel.items=8", "kernel.loops": "kernel.loops=2"}
    predictions(*EXAMPLES, "experiment=stencil", *work.values(), "host_memory=pageable,pinned")
    assert len(simulations) == 1
    predictions(
        *EXAMPLES, "experiment=stencil", *(work | {other.partition("=")[0]: other}).values()
    )
    assert len(simulations) == 2


def test_ways_and_rounds_share_one(tmp_path, intel):
    code = f"""
        import time
        from runner.measuring.worker import prediction

        def slow(*arguments, simulation=prediction.Simulation):
            time.sleep(0.1)
            open({str(tmp_path / "log")!r}, "a").write("simulated\\n")
            return simulation(*arguments)

        prediction.Simulation = slow
    """
    words = *EXAMPLES, "experiment=stencil", "sync=finish,event", "rounds=2"
    assert_verified(measure(tmp_path, *intel, *words, patched(tmp_path, code)))
    assert (tmp_path / "log").read_text() == "simulated\n"
