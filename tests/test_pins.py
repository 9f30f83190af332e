"""What a release promises to keep: each cell's id, the steps that it times, and the columns.

To pin a new cell, add its sweep here and run `python -m tests.test_pins`. No line may change.
"""

import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from runner.errors import Unsupported
from tests.rendering import render_cell
from tests.support import plan, target, write
from tests.synthetic import made_up_run

PINS = Path(__file__).parent / "fixtures" / "pins"
FILES = {
    "sequence/all.yaml": """
        buffers: {spare: {type: int, length: 3, init: [1, 2, 3]}}
        steps:
          - {write: a, queue: up, event: sent}
          - {map: spare}
          - {unmap: spare}
          - repeat: 2
            steps: [{launch: null, after: sent}, {flush: main}]
          - {launch: local, bind: {y: other}, event: last}
          - {idle: 5}
          - {mark: half}
          - {poll: last}
          - {read: out, blocking: false}
          - wait
        """,
    "kernel/local.cl": "kernel void local_sum() {}",
    "kernel/local.yaml": """
        file: local.cl
        global_size: [8, 2]
        local_size: [4, 1]
        args:
          y: {type: short, period: 3}
          row: {kind: local, type: int}
          n: {type: float, value: 1}
        """,
}
FLUSHED = "sync.window=2"
SCRIPTED = [
    ["sync=glob(*)", FLUSHED, "batch=2", "dispatch=enqueue,gated,recorded"],
    ["sync=flush,event,spin", FLUSHED, "batch=2", "queue=glob(*)", "queue.count=2"],
    ["sync=poll", "batch=3", "queue=out_of_order", "dispatch=gated,recorded,resident"],
    ["batch=2", "queue.profiling=true", "idle_us=5", "idle_mode=glob(*)", "reset=true"],
    ["experiment=lowest_latency", "idle_us=0", "backend=opencl,cuda"],
    ["protocol=pingpong", "access=copy,map", "sync=finish,event", "queue=out_of_order"],
    ["protocol=pingpong", "dispatch=resident", "sync.sleep_us=3"],
    ["protocol=transfer", "transfer.direction=glob(*)", "access=glob(*)", "queue=glob(*)"],
    ["protocol=graph", "graph.iterations=2", "queue=glob(*)", "queue.count=1,2"],
    ["protocol=sequence", "sequence=all,flush_after_write"],
]
IDENTIFIED = [
    *SCRIPTED,
    ["experiment=glob(*)"],
    ["experiment=glob(*)", "backend=sycl"],
    ["kernel=glob(*)", "backend=opencl,numpy"],
    ["protocol=glob(*)", "backend=numpy", "dispatch=enqueue,resident"],
]


def cells(sweeps, folder):
    for words in sweeps:
        yield f"## {' '.join(words)}", plan(*words, folder=write(folder, FILES))


def ids(folder):
    for title, planned in cells(IDENTIFIED, folder):
        yield from (title, *(task.cell_id for task in planned.tasks))


def scripts(folder):
    for title, planned in cells(SCRIPTED, folder):
        yield title
        for task in planned.tasks:
            try:
                yield from (f"# {task.cell_id}", *render_cell(task.config, target(planned, task)))
            except Unsupported as reason:
                yield f"# {task.cell_id} is unsupported: {reason}"


def columns(folder):
    run = made_up_run(folder / "run", ["protocol=glob(*)", "rounds=1"], lambda _: 10)
    for file in sorted(run.rglob("*.parquet")):
        yield f"## {file.relative_to(run)}"
        yield from sorted(f"{field.name} {field.type}" for field in pq.read_schema(file))


@pytest.mark.parametrize("lines", [ids, scripts, columns])
def test_pinned(tmp_path, lines):
    assert list(lines(tmp_path)) == (PINS / f"{lines.__name__}.txt").read_text().splitlines()


if __name__ == "__main__":
    for lines in (ids, scripts, columns):
        with tempfile.TemporaryDirectory() as folder:
            (PINS / f"{lines.__name__}.txt").write_text("\n".join([*lines(Path(folder)), ""]))
