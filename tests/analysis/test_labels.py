"""Each label, pasted into a shell, gives the cell that it names."""

import subprocess

import pytest

from runner.__main__ import main
from runner.analysis.contrasts import label, short_labels, varying
from runner.analysis.tables import result_tables
from runner.cli.where import matching
from tests.planning.caching import with_folders_read_once
from tests.support import plan, write
from tests.synthetic import made_up

FILES = {
    "kernel/k.cl": "kernel void k(global float *y, float2 gain_xy, int n_steps) { N_WIDE; }",
    "kernel/k.yaml": """
        file: k.cl
        global_size: [16, 16]
        local_size: [2, 2]
        options: -w
        defines: {N_WIDE: 1}
        args:
          y: {type: float, length: 256}
          gain_xy: {type: float2, value: [1, 2]}
          n_steps: {type: int, value: 1}
        """,
    "experiment/own.yaml": "my_size: 8\nbatch: ${my_size}\nlabel: ${my_size}",
    "experiment/adding.yaml": "hydra.sweeper.params: {+kernel.defines.NEW: '1,2'}",
}
SWEEPS = [
    ([], ["sync=finish,flush", "sync.sleep_us=0,0.5", "sync.window=2,4"]),
    ([], ["queue=in_order,out_of_order", "queue.count=1,2", "affinity=null,0"]),
    ([], ["+env.MY_FLAG=1,'a b','c,d',,null,it's $HOME"]),
    ([], ["label=8x8,'[a]','range(3)','say \"a, b\"'"]),
    (["kernel=k"], ["kernel.local_size=[8,8],[4,1],null"]),
    (["kernel=k"], ["kernel.defines.N_WIDE=2,float,null", "+kernel.defines.NEW=1,(2+3)"]),
    (["kernel=k"], ["kernel.options=-cl-mad-enable -w,null"]),
    (["kernel=k"], ["kernel.args.gain_xy.value=[1,2],[0.5,-1]", "kernel.args.n_steps.value=1,2"]),
    (["kernel=k"], ["kernel.args.y.init='max(i, 2)',i * 2"]),
    ([], ["kernel=empty,./conf/kernel/k.yaml"]),
    (["protocol=graph"], ["queue.profiling=false,true", "graph.iterations=1,2"]),
    (["protocol=transfer"], ["transfer.bytes=4,8", "host_memory=pageable,pinned"]),
    (["experiment=own"], ["my_size=2,4"]),
    (["experiment=adding"], []),
]


def through_a_shell(text):
    done = subprocess.run(["bash", "-fc", f"printf '%s\\0' {text}"], capture_output=True, text=True)
    assert not done.stderr
    return [word for word in done.stdout.split("\0") if word]


@pytest.fixture
def configs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "conf", FILES)


def ids(words, configs):
    return [task.cell_id for task in plan(*words, folder=configs).tasks]


def run_of(words, configs):
    return made_up([*words, "rounds=1"], configs=configs)


@pytest.mark.parametrize(("fixed", "swept"), SWEEPS)
@with_folders_read_once
def test_labels_and_dry_runs_paste_back(configs, capsys, fixed, swept):
    results = run_of([*fixed, *swept], configs)
    names = varying(results, results.ok)
    for row in results.ok:
        assert ids([*fixed, *through_a_shell(label(row, names))], configs) == [row.cell_id]
    assert main(["--config-dir", str(configs), "-m", *fixed, *swept, "dry_run=true"]) == 0
    *lines, _ = capsys.readouterr().out.replace("\\\n", "").splitlines()
    assert len(lines) == len(results.ok)
    for cell, *words in map(through_a_shell, lines):
        words = [word for word in words if word not in fixed]
        assert ids([*fixed, *words], configs) == [cell]


@pytest.mark.parametrize(("fixed", "swept"), SWEEPS[:9])
@with_folders_read_once
def test_a_heading_and_its_entry_make_an_override(configs, fixed, swept):
    results = run_of([*fixed, *swept], configs)
    table, cells = result_tables(results)[0], []
    for line in table.rows:
        pairs = zip(table.header[: table.text_columns], line, strict=False)
        words = [f"{key}={text}" for key, text in pairs if text or key.startswith("+env")]
        cells += ids([*fixed, *words], configs)
    assert sorted(cells) == sorted(row.cell_id for row in results.ok)


def test_labels_also_pick_cells(configs):
    results = run_of(["kernel=k", "kernel.local_size=[8,8],null", "+env.A=1,2"], configs)
    labels = [label(row, varying(results, results.ok)) for row in results.ok]
    assert labels[0] == "kernel.local_size='[8,8]' +env.A=1"
    for row, text in zip(results.ok, labels, strict=True):
        assert matching(results.columns, results.ok, through_a_shell(text)) == [row]


def test_a_short_label_names_a_return_to_zero(configs):
    others = "batch:2,threads:2,queue:{count:2},sync:poll,memory:host"
    results = run_of(
        [f"sweep.cases=[{{idle_us:5}},{{idle_us:5,batch:3}},{{idle_us:0,{others}}}]"], configs
    )
    labels, note = short_labels(results.ok, varying(results, results.ok))
    assert "idle_us=5" in note
    assert "idle_us=0" in labels[2]
