"""For each cell of some sweeps, logs one sample's calls, and writes its program beside that log.

Usage: logging_calls OUTPUT CONFIG_DIR SWEEP...; the driver appends each call to the file CALL_LOG.
"""

import os
import sys
from pathlib import Path

from runner import backends
from runner.backends.workspace import Workspace
from runner.errors import Unsupported
from runner.export.program import Origin, write_program
from runner.measuring.engines import engine_for
from runner.measuring.host.devices import choose
from runner.measuring.worker.measure import prepare_script, target_of
from tests.support import plan, write

LOG, SAMPLE = Path(os.environ.get("CALL_LOG", "")), "the sample begins"
# In the place of the program's timing loop.
ONE_SAMPLE = f"""
    int main(void) {{
        set_up(), restore_all(), begin_samples();
        FILE *log = fopen(getenv("CALL_LOG"), "a");
        fputs("{SAMPLE}\\n", log), fclose(log);
        sample();
        _exit(0);
    }}"""


def main(output, configs, *sweeps):
    inputs, backend = {}, None
    for sweep in sweeps:
        planned = plan(*sweep.split(), folder=Path(configs))
        inputs |= planned.inputs
        for task in planned.tasks:
            if not backend:
                driver = backends.load(task.config.backend)
                (device,) = choose([info for info, _ in driver.find_devices().usable], task.choice)
                backend = driver.open(device.device_slot, inputs)
            LOG.write_text("")
            try:
                script, layout = prepare_script(task.config, target_of(backend))
                workspace = Workspace(backend, script, task.config.queue, False)
            except Unsupported:
                continue
            engine = engine_for(backend.spec, "native")(workspace, layout)
            with LOG.open("a") as log:
                print(SAMPLE, file=log)
            engine.run(1)
            files = {"calls": LOG.read_bytes(), "timing.h": ONE_SAMPLE, "sweep": sweep}
            program = write_program(Origin(task, inputs, backend.info, "", False, 1, {}, []))
            write(Path(output, task.cell_id), program.files | files)


if __name__ == "__main__":
    main(*sys.argv[1:])
