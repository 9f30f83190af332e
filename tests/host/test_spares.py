"""A worker that started early still serves one round, and costs nothing if it is lost."""

from pathlib import Path

import pytest

from tests.support import assert_complete, measure, planted


def run_with_log(tmp_path, intel, rounds, further=""):
    """Each worker's requests, in the order in which they were answered."""
    log = tmp_path / "log"
    logging = f"""
        import os, pathlib
        from runner.measuring.worker.server import Server
        log = pathlib.Path("{log}")
        def answer(self, request, honest=Server.answer):
            {further}
            with log.open("a") as file:
                print(os.getpid(), request.kind, file=file)
            return honest(self, request)
        Server.answer = answer
        """
    summary = measure(tmp_path, *intel, f"rounds={rounds}", planted(tmp_path, logging))
    requests = [tuple(line.split()) for line in log.read_text().splitlines()]
    return Path(summary.attrs["folder"]), requests


def workers_asked(requests, kind):
    return [pid for pid, asked in requests if asked == kind]


@pytest.mark.parametrize("rounds", [1, 3, 4])
def test_each_round_has_a_worker_of_its_own_and_none_is_wasted(tmp_path, intel, rounds):
    folder, requests = run_with_log(tmp_path, intel, rounds)
    assert_complete(folder, 1, rounds)
    measuring = workers_asked(requests, "measure")
    assert len(set(measuring)) == rounds
    assert workers_asked(requests, "start") == measuring[1::2]
    for first, spare in zip(measuring[::2], measuring[1::2], strict=False):
        assert requests.index((spare, "start")) < requests.index((first, "measure"))


def test_a_spare_that_cannot_start_is_done_without(tmp_path, intel):
    folder, _ = run_with_log(tmp_path, intel, 2, 'if request.kind == "start": os._exit(1)')
    assert_complete(folder, 1, 2)


def test_a_spare_that_is_killed_in_its_sleep_is_replaced(tmp_path, intel):
    killing = (
        'if request.kind == "measure" and log.read_text().count("measure") == 0: '
        'os.kill(int(log.read_text().partition(" start")[0].split()[-1]), 9)'
    )
    folder, requests = run_with_log(tmp_path, intel, 2, killing)
    assert_complete(folder, 1, 2)
    (spare,) = workers_asked(requests, "start")
    assert spare not in workers_asked(requests, "measure")


def test_a_spare_that_no_cell_needs_is_ended(tmp_path, intel):
    _, requests = run_with_log(tmp_path, intel, 2, 'if request.kind == "measure": os._exit(1)')
    (spare,) = workers_asked(requests, "start")
    assert not Path("/proc", spare).exists()
