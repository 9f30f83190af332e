"""launchlab [-m] KEY=VALUE..."""

from runner.cli import arguments
from runner.planning.cells.schema import FIELDS
from runner.planning.cells.tasks import Plan
from runner.planning.folders import Folders
from runner.planning.plan import make_plan
from runner.planning.primary import Primary

# pyarrow and the analysis load only once a config is accepted, so that a refusal comes at once.


def main(words: list[str]) -> int:
    given = arguments.parse(words)
    if given.shell_completion:
        from runner.cli import completion

        return completion.main(given.overrides)
    if given.hydra_help or given.info == "plugins":
        from runner.cli import hydra_app

        hydra_app.run_flags("--hydra-help" if given.hydra_help else "--info=plugins")
        return 0
    primary = Primary(given.config_path, given.config_name)
    if given.help:
        print(_help(Folders(given.config_dir, primary)), end="")
        return 0
    if given.version:
        from runner.measuring.host.provenance import version

        print(f"launchlab {version()}")
        return 0
    plan = make_plan(given.overrides, given.config_dir, given.multirun, primary)
    if not (given.cfg or given.info):
        return _run(plan)
    from runner.cli import info

    info.show_info(plan, given.info or "config", Folders(given.config_dir, primary))
    return 0


def _help(folders: Folders) -> str:
    names = "backend", "protocol.name", "dispatch", "memory"
    choices = {key.removesuffix(".name"): " ".join(FIELDS[key].rules["choices"]) for key in names}
    return arguments.HELP.format(experiment=" ".join(folders.options("experiment")), **choices)


def _run(plan: Plan) -> int:
    from runner.cli import output
    from runner.cli.progress import progress_display
    from runner.runs.schedule import sweep

    with progress_display() as progress:
        for note in plan.notes:
            progress.say(f"note: {note}")
        if plan.dry_run:
            output.show_plan(plan)
            return 0
        ending = sweep.start(plan, progress)
    return output.show_ending(ending)
