"""launchlab advise [--config-dir DIR] KEY=VALUE..."""

import time
from dataclasses import replace

from runner import backends
from runner.cli import arguments
from runner.errors import BadKey, UsageError
from runner.planning.cells.schema import FIELDS
from runner.planning.cells.tasks import Advising, Plan
from runner.planning.plan import make_plan
from runner.planning.primary import Primary
from runner.strategies import STRATEGIES

MAX_TIME_S, ROUNDS = 60, 6
HELP = f"""\
usage: launchlab advise [--config-dir DIR] KEY=VALUE...

Say where the time of one cell goes, what its floor is, and the best verified way there.
The keys describe the cell as it is written, as in:

  launchlab advise --config-dir examples experiment=poisson

max_time_s={MAX_TIME_S} bounds the command, and output=DIR names the run's folder.
`launchlab --help` has the other keys, and the flags that name your config.
"""


def main(words: list[str]) -> int:
    began, given = time.monotonic(), arguments.parse(words)
    if given.help:
        print(HELP, end="")
        return 0
    if given.cfg or given.info or given.version or given.hydra_help or given.shell_completion:
        raise UsageError("advise takes only keys and the flags that name a config. Leave it out.")
    primary = Primary(given.config_path, given.config_name)
    plan = make_plan(given.overrides, given.config_dir, given.multirun, primary, may_sweep=True)
    plan = replace(plan, tasks=[task for task in plan.tasks if not task.is_optional])
    _check(plan)
    max_time_s = MAX_TIME_S if plan.max_time_s is None else plan.max_time_s
    most = plan.tasks[0].rounds
    advising = Advising(max_time_s, ROUNDS if most == FIELDS["rounds"].default else most, most)
    return _run(replace(plan, command=["advise", *plan.command]), advising, began)


def _check(plan: Plan) -> None:
    if len(plan.tasks) != 1:
        raise UsageError(
            f"advise takes one cell, and these keys give {len(plan.tasks):,}. Give one value for "
            f"each of {', '.join(_swept(plan))}."
        )
    (task,) = plan.tasks
    config, launcher = task.config, plan.launcher
    if "part" in task.protocol.unused_keys:
        problem = f"advise is for your own kernel or loop, and {task.protocol.name} times neither"
        raise BadKey("protocol", f"{problem}. Use launch, pingpong, sequence or graph.")
    if not backends.runs_kernels(config.backend):
        raise BadKey("backend", f"{config.backend} is a baseline. Name your program's API.")
    if STRATEGIES[config.dispatch].stays or not config.is_whole:
        key = "dispatch" if config.is_whole else "part"
        raise BadKey(key, "advise starts from the work as you wrote it. Leave this key out.")
    if task.choice.name == "all" and task.choice.index is None:
        raise BadKey("device", "advise takes one device. Pick it with device.match=TEXT.")
    if plan.precision:
        raise BadKey("precision", "advise decides the rounds itself. Leave this key out.")
    if launcher.name == "slurm":
        problem = "advise would queue a job for each stage"
        raise BadKey("launcher", f"{problem}. Start it on a node, as with `srun launchlab advise`.")
    if len(launcher.hosts) > 1:
        raise BadKey("launcher.hosts", "advise takes one host. Name only one.")


def _swept(plan: Plan) -> list[str]:
    from runner.runs.store.settings import column_name, settings_table

    table = settings_table(plan)
    columns = {key: column_name(key) for key in (*plan.axes, "experiment")}
    known = (key for key, name in columns.items() if name in table.column_names)
    return [key for key in known if len(table[columns[key]].unique()) > 1] or plan.axes


def _run(plan: Plan, advising: Advising, began: float) -> int:
    from runner.analysis.advising.steering import TowardsAdvice, advising_plan
    from runner.cli import output
    from runner.cli.progress import progress_display
    from runner.runs.schedule import sweep

    with progress_display(logs_counts=False) as progress:
        of_limits = ["advise holds no cell to a `limit`"] if plan.tasks[0].limits else []
        for note in (*plan.notes, *of_limits):
            progress.say(f"note: {note}")
        if plan.dry_run:
            print(f"The cell is valid. Advice takes up to {advising.max_time_s:g} s.")
            return 0
        steering = TowardsAdvice(advising, began, progress.show_phase)
        ending = sweep.start(advising_plan(plan, advising), progress, steering)
    return output.show_ending(ending)
