"""The flags of a measuring command. Unlike Hydra's own parser, they may stand anywhere."""

import argparse
from pathlib import Path
from typing import NoReturn

from runner.errors import UsageError, suggest
from runner.settings.keys.numerals import to_share

HELP = """\
launchlab measures what it costs to get work onto an OpenCL, SYCL or CUDA device and back.

  launchlab capture -o DIR -- PROGRAM ARGS...    describe an OpenCL program's loop, in DIR
  launchlab advise KEY=VALUE...     where one cell's time goes, its floor, and the way there
  launchlab KEY=VALUE...            measure one cell
  launchlab -m KEY=A,B...           sweep every combination
  launchlab experiment=NAME         run a study, or your own from --config-dir
  launchlab devices                 list the devices, and what each can do
  launchlab check                   try each capability of each device, for a bug report
  launchlab new FILE                write the YAML files that run a .cl or .cu file's kernels
  launchlab resume DIR              measure what a run still lacks
  launchlab report DIR...           write an HTML report, with Markdown, CSV and a trace
  launchlab ratio RUN A --over B    give one cell's time over another's; A and B are KEY=VALUE...
  launchlab compare OLD NEW         find regressions; exits with 1 if there is one
      --rerun                       measure both again, taking turns, for a verdict
  launchlab history DIR...          follow each cell through many runs: when it changed, and why
  launchlab export RUN -o DIR       write the fastest cell as a C or C++ program
  launchlab approve RUN             save a run's outputs, and hold later runs to them

`python -m runner` is the same command. Start with:  launchlab -m sync=finish,flush batch=1,8,64

Main keys, default first (docs/config.md has them all):
  backend    {backend}
  device     auto gpu cpu all; device.match=TEXT
  protocol   {protocol}
  kernel     vector_add empty increment busy ray_angles, or yours; kernel.items, kernel.loops
  sync       finish flush event poll callback spin
  dispatch   {dispatch}
  memory     {memory}
  access     copy map direct
  queue      in_order out_of_order; queue.count=1, queue.profiling=false
  batch=1    idle_us=0    reset=false    engine=native|python    +env.NAME=VALUE    label=TEXT
  threads=1  load=none|cpu|memory|device    host_memory=pageable|pinned    host_offset=0
  rounds=10  samples=N    timeout_s=60    output=DIR    dry_run=true    tags=[WORD,...]
  precision=2%    max_time_s=300    limit.median_us=N    limit.p99_us=N
  launcher   local ssh slurm
  experiment {experiment}

A sweep's values:  1,8,64   range(1,9)   pow2(1,1024)   glob(*)
To leave cells out:  'sweep.where=kernel.items % 64 == 0'

Flags:
  -m, --multirun        allow several values for a key
  --config-dir DIR      your own experiment/, kernel/, graph/ and sequence/ files
  --config-name NAME    a primary config of your own, NAME.yaml; also -cn
  --config-path DIR     the folder that holds it; also -cp
  --cfg job             print the resolved cells, and measure nothing
  --info                the same, with the files that they are composed of
  -sc install=bash      print a script that sets up tab completion; also for zsh and fish

Exit status: 0 measured, 1 a cell failed, is over its limit or none was measured, 2 bad input.
"""
COMMANDS = (
    *("devices", "check", "new", "resume", "report", "ratio", "compare", "history"),
    *("export", "approve", "advise", "capture"),
)
FLAGS = (
    *("--multirun", "--config-dir", "--config-name", "--config-path"),
    *("--cfg", "--info", "--help", "--version"),
)
INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


class Parser(argparse.ArgumentParser):
    """Raises UsageError where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def percentage(flag: str, text: str) -> float:
    if (share := to_share(text)) is None:
        raise UsageError(f"{flag}: {text!r} is not clearly a percentage. Write it as in 5%.")
    return share


def parse(words: list[str]) -> argparse.Namespace:
    parser = Parser("launchlab", add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    parser.add_argument("--resolve", action="store_true")  # what --cfg prints always is
    parser.add_argument("--cfg", "-c", choices=["job"])
    parser.add_argument("--info", "-i", nargs="?", const="all")
    parser.add_argument("--hydra-help", action="store_true")
    parser.add_argument("--shell-completion", "-sc", action="store_true")
    parser.add_argument("--config-dir", "-cd", type=Path, action="append")
    parser.add_argument("--config-path", "-cp", type=Path)
    parser.add_argument("--config-name", "-cn")
    given, unknown = parser.parse_known_intermixed_args(words)
    if given.info not in (None, *INFO_TOPICS):
        if "=" not in given.info:
            raise UsageError(f"--info has no {given.info}. {suggest(given.info, INFO_TOPICS)}")
        given.overrides, given.info = [*given.overrides, given.info], "all"  # it took no topic
    if unknown:
        raise UsageError(f"unknown flag {unknown[0]}. {suggest(unknown[0], FLAGS)}")
    if len(given.config_dir or []) > 1:
        raise UsageError("--config-dir is given twice. Keep your configs in one folder.")
    given.config_dir = given.config_dir and given.config_dir[0]
    if given.overrides and given.overrides[0].isalpha():
        remedy = suggest(given.overrides[0], COMMANDS)
        raise UsageError(f"{given.overrides[0]!r} is neither a command nor KEY=VALUE. {remedy}")
    return given
