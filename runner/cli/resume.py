"""launchlab resume DIR"""

import time
from pathlib import Path

from runner.analysis import verdicts
from runner.analysis.advising.steering import TowardsAdvice
from runner.analysis.compare import has_failed
from runner.analysis.results import Results
from runner.cli import output
from runner.cli.arguments import Parser
from runner.cli.progress import progress_display
from runner.cli.rerun import steered
from runner.planning.cells.schema import FIELDS
from runner.runs.schedule import sweep
from runner.runs.store.description import read_description
from runner.settings.keys.reading import read_value


def main(words: list[str]) -> int:
    parser = Parser("launchlab resume", description="Measure what a run still lacks.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--retry-failed", action="store_true", help="also try again each cell that is not ok"
    )
    parser.add_argument(
        "--repair", action="store_true", help="set damaged files aside, and measure their rounds"
    )
    parser.add_argument("--timeout-s", metavar="SECONDS", help="in place of the run's timeout_s")
    given = parser.parse_args(words)
    timeout_s = given.timeout_s and read_value(FIELDS["timeout_s"], given.timeout_s, "--timeout-s")
    began, (plan, _) = time.monotonic(), read_description(given.folder)
    comparison, advising = plan.comparison, plan.advising
    with progress_display(not advising) as progress, steered(comparison) as steering:
        ending = sweep.resume(
            given.folder,
            progress,
            TowardsAdvice(advising, began, progress.show_phase) if advising else steering,
            retry_failed=given.retry_failed,
            repair=given.repair,
            timeout_s=timeout_s,
        )
    if not comparison:
        return output.show_ending(ending)
    outcome = verdicts.of_a_rerun(Results([ending.path]), comparison.threshold)
    output.show_verdicts(outcome, ending.path)
    return int(has_failed(outcome.changes, is_strict=False))
