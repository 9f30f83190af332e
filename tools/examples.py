"""Measures the runs in results/examples, from which the manual takes its figures.

`make examples` runs it. Together they take 10 minutes on an H100.
"""

import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "results" / "examples"
HOST = "lab"  # in place of the real one's name
REQUEST = "--config-dir examples experiment=lowest_latency kernel=stage rounds=6"
ON_THE_CARD = "experiment=cross_device device=gpu"
COMMANDS = {
    "submission": "experiment=submission",
    "pingpong": "experiment=pingpong",
    "transfer": "experiment=transfer",
    "queue_order": "experiment=queue_order",
    "coldstart": "experiment=coldstart",
    "cross_device": "experiment=cross_device",
    "cross_device_gpu": f"{ON_THE_CARD} backend=opencl kernel.loops=1000 "
    "kernel.items=1024,16384,1048576 queue.profiling=true",
    "cross_device_apis": f"{ON_THE_CARD} backend=opencl,cuda kernel.items=1024 "
    "kernel.local_size=256 kernel.loops=1,1000",
    "lowest_latency": REQUEST,
    "lowest_latency_loop": f"{REQUEST} protocol=sequence sequence=ten_stages",
    "advice": "advise --config-dir examples experiment=poisson",
}


def _rename_host(file: Path) -> None:
    """In place. The report is made afterwards, so it has the new name too."""
    table = pq.read_table(file)
    index = table.schema.get_field_index("host")
    field = table.schema.field(index)
    names = [HOST if name == socket.gethostname() else name for name in table["host"].to_pylist()]
    pq.write_table(table.set_column(index, field, pa.array(names, field.type)), file)


def _without_paths(report: str) -> str:
    """A variable that holds a path would show the layout of the machine."""
    lines = report.splitlines(keepends=True)
    return "".join(line for line in lines if not (line.startswith("| env.") and "/" in line))


def measure(name: str, words: list[str], target: Path) -> None:
    """Writes the summary and the report of `launchlab WORDS` to a folder in `target`."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "examples").symlink_to(ROOT / "examples")
        run, launchlab = Path("results", name), [sys.executable, "-m", "runner"]
        subprocess.run([*launchlab, *words, f"output={run}"], cwd=scratch, check=True)
        for file in Path(scratch, run).rglob("*.parquet"):
            _rename_host(file)
        subprocess.run([*launchlab, "report", run], cwd=scratch, check=True)
        (folder := target / name).mkdir(exist_ok=True)
        shutil.copy(Path(scratch, run, "summary.parquet"), folder)
        report = Path(scratch, run, "report.md").read_text(encoding="utf-8")
        (folder / "report.md").write_text(_without_paths(report), encoding="utf-8")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(COMMANDS):
        sys.exit(f"unknown example {', '.join(unknown)}; choose from {', '.join(COMMANDS)}")
    for example in sys.argv[1:] or COMMANDS:
        measure(example, shlex.split(COMMANDS[example]), EXAMPLES)
