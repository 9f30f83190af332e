"""Runs one sample of each cell in both engines, and prints the calls that fake_cuda.c noted."""

import json
import os
import sys
from pathlib import Path

from runner import backends
from runner.backends.workspace import Workspace
from runner.errors import Unsupported
from runner.measuring.engines import ENGINES
from runner.measuring.worker.measure import prepare_script, target_of
from tests.support import ROOT, plan

LOG = Path(os.environ["FAKE_CUDA_LOG"])


def calls_of(task, backend, engine_type):
    script, layout = prepare_script(task.config, target_of(backend))
    engine = engine_type(Workspace(backend, script, task.config.queue, True), layout)
    LOG.write_text("")
    engine.run(1)
    return LOG.read_text().splitlines()


def main(sweeps):
    inputs = {}
    backend = backends.load("cuda").open("NVIDIA CUDA:0", inputs)
    for sweep in sweeps:
        planned = plan(*sweep.split(), "backend=cuda", folder=ROOT / "examples")
        inputs |= planned.inputs
        for task in planned.tasks:
            try:
                found = [calls_of(task, backend, engine) for engine in ENGINES.values()]
            except Unsupported as reason:
                found = str(reason)
            print(json.dumps([sweep, found]))


if __name__ == "__main__":
    main(sys.argv[1:])
