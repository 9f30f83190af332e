"""python -m runner [-m] KEY=VALUE..."""

from runner.cli import arguments
from runner.config.cells import Plan
from runner.config.folders import Folders
from runner.config.plan import make_plan

# pyarrow and the analysis load only once a config is accepted, so that a refusal comes at once.


def main(words: list[str]) -> int:
    if any(word in arguments.HYDRA_FLAGS for word in words):
        from runner.cli import hydra_app

        hydra_app.main()
        return 0
    given = arguments.parse(words)
    if given.help:
        experiments = " ".join(Folders(given.config_dir).options("experiment"))
        print(arguments.HELP.format(experiments=experiments), end="")
        return 0
    if given.version:
        from runner.host.provenance import version

        print(f"launchlab {version()}")
        return 0
    plan = make_plan(given.overrides, given.config_dir, given.multirun)
    if given.cfg:
        from runner.store.description import as_yaml

        print("---\n".join(map(as_yaml, plan.tasks)), end="")
        return 0
    return _run(plan)


def _run(plan: Plan) -> int:
    from runner.cli import output
    from runner.cli.progress import progress_display
    from runner.schedule import sweep

    with progress_display() as progress:
        for note in plan.notes:
            progress.say(f"note: {note}")
        if plan.dry_run:
            output.show_plan(plan)
            return 0
        ending = sweep.start(plan, progress)
    return output.show_ending(ending)
