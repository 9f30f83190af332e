"""Measures on this machine. Workers stand still while their results are stored."""

import contextlib
import socket

from runner.errors import UsageError
from runner.measuring.host.job import run_job
from runner.measuring.host.station import Station
from runner.runs.schedule.collector import Collector


def launch(collector: Collector, station: Station) -> None:
    collector.absorb_leftovers()
    host = socket.gethostname()
    if others := collector.folder.hosts.keys() - {host}:
        other = min(others)
        if not collector.ledger.missing(other):
            return
        raise UsageError(
            f"this run measured on {other}, not on {host}. Resume it there, or start a new run."
        )
    if not (work := collector.ledger.missing(host)):
        return
    journal = collector.new_journal()
    with contextlib.closing(run_job(collector.ledger.job(host, work), station)) as entries:
        try:
            for entry in entries:
                journal.append(entry)
                collector.absorb(journal)
                if not journal.pending:
                    journal.clear()
        except UsageError:
            journal.clear()
            raise
