"""The flags of a measuring command. Unlike Hydra's own parser, they may stand anywhere."""

import argparse
from pathlib import Path
from typing import NoReturn

from runner.errors import UsageError, suggest

HELP = """\
launchlab measures what it costs to get work onto an OpenCL or SYCL device and back.

  python -m runner KEY=VALUE...            measure one cell
  python -m runner -m KEY=A,B...           sweep every combination
  python -m runner experiment=NAME         run a study, or your own from --config-dir
  python -m runner devices                 list the devices, and what each can do
  python -m runner resume DIR              measure what a run still lacks
  python -m runner report DIR...           write an HTML report, with Markdown, CSV and a trace
  python -m runner compare OLD NEW         find regressions; exits with 1 if there is one

Start with:  python -m runner -m sync=finish,flush batch=1,8,64

Main keys, default first (docs/config.md has them all):
  backend    opencl sycl numpy             device     auto gpu cpu all; device.match=TEXT
  protocol   launch pingpong transfer graph coldstart sequence
  kernel     vector_add empty increment busy ray_angles, or yours; kernel.items, kernel.loops
  sync       finish flush event poll callback spin
  dispatch   enqueue gated recorded resident
  memory     device host shared host_ptr coherent      access   copy map direct
  queue      in_order out_of_order; queue.count=1, queue.profiling=false
  batch=1    idle_us=0    reset=false    engine=native|python    +env.NAME=VALUE    label=TEXT
  rounds=10  samples=N    timeout_s=60    output=DIR    dry_run=true
  launcher   local ssh slurm
  experiment {experiments}

A sweep's values:  1,8,64   range(1,9)   pow2(1,1024)   glob(*)

Flags:
  -m, --multirun        allow several values for a key
  --config-dir DIR      your own experiment/, kernel/, graph/ and sequence/ files
  --cfg job             print the resolved cells, and measure nothing
  --info, --hydra-help, --shell-completion    Hydra's own

Exit status: 0 measured, 1 a cell failed or nothing was measured, 2 bad command or config.
"""
COMMANDS = ("devices", "resume", "report", "compare")
HYDRA_FLAGS = ("--info", "-i", "--hydra-help", "--shell-completion", "-sc")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse(words: list[str]) -> argparse.Namespace:
    parser = Parser("python -m runner", add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    parser.add_argument("--resolve", action="store_true")  # what --cfg prints always is
    parser.add_argument("--cfg", "-c", choices=["job"])
    parser.add_argument("--config-dir", "-cd", type=Path, action="append")
    given, unknown = parser.parse_known_intermixed_args(words)
    for flag in unknown:
        remedy = suggest(flag, ["--multirun", "--config-dir", "--cfg", "--help", "--version"])
        if flag.startswith(("--config-name", "--config-path", "-cn", "-cp")):
            remedy = "Put the file in DIR/experiment/, and run --config-dir DIR experiment=NAME."
        raise UsageError(f"unknown flag {flag}. {remedy}")
    if len(given.config_dir or []) > 1:
        raise UsageError("--config-dir is given twice. Keep your configs in one folder.")
    given.config_dir = given.config_dir and given.config_dir[0]
    if given.overrides and given.overrides[0].isalpha():
        remedy = suggest(given.overrides[0], COMMANDS)
        raise UsageError(f"{given.overrides[0]!r} is neither a command nor KEY=VALUE. {remedy}")
    return given
