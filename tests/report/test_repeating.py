"""A reader who has only the report can repeat the run."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from runner.__main__ import main
from runner.cli.arguments import parse
from tests.support import ROOT, plan, write
from tests.synthetic import made_up_run

# Each line would end a here-document or a fence, be expanded by a shell, or be taken for markup.
SOURCE = """\
#include "factor.h"
/*
END
```
</pre><script>$(touch expanded) `touch expanded` it's \\ &amp;
*/
kernel void k(global int *x) { x[0] *= FACTOR; }
"""
PLAIN = "kernel void k(global int *x) {}"  # with no end of line
KERNEL = "file: {file}\nentry: k\nitems: 2\nargs:\n  x: {{type: int, init: {init}}}\n"


def reported(folder):
    assert main(["report", str(folder)]) == 0
    return (folder / "report.html").read_text(), (folder / "report.md").read_text()


def script_in(page, markdown):
    script = html.unescape(re.search(r'(?s)<pre class="script">(.*?)</pre>', page)[1])
    assert re.search(r"(?ms)^## To repeat it$.*?^(```+)sh\n(.*?)\n\1$", markdown)[2] == script
    return script


def ids_of(folder):
    return [task["cell_id"] for task in json.loads((folder / "plan.json").read_text())["tasks"]]


def repeated(script, empty, monkeypatch):
    """The plan of the script's command. A shell function passes that command's words on."""
    empty.mkdir(exist_ok=True)
    monkeypatch.chdir(empty)
    program = "launchlab() { printf '%s\\0' \"$@\"; }\n" + script
    done = subprocess.run(["sh"], input=program, capture_output=True, text=True, check=True)
    given = parse(done.stdout.split("\0")[:-1])
    return plan(*given.overrides, folder=given.config_dir)


def test_files_named_in_every_way_give_the_same_cells_elsewhere(tmp_path, monkeypatch):
    home = tmp_path / "home"
    files = {
        "my conf/experiment/e.yaml": f"""\
            # @package _global_
            defaults: [override /launcher: local]
            output: {home}/out
            label: a, b
            hydra: {{sweeper: {{params: {{batch: "1,2"}}}}}}
            """,
        "my conf/kernel/near.yaml": KERNEL.format(file="../../src/k.cl", init="../../x.csv"),
        "my conf/kernel/far.yaml": KERNEL.format(file=home / "far/k.cl", init=home / "x.csv"),
        "work/loose.yaml": KERNEL.format(file="../far/k.cl", init="[1, 2]"),
        "src/k.cl": SOURCE,
        "src/factor.h": "#define FACTOR 2\r\n",
        "far/k.cl": PLAIN,
        "x.csv": "3,4\r\n",
    }
    monkeypatch.chdir(write(home, files) / "work")
    words = ["experiment=e", "kernel=near,far,./loose.yaml"]
    run = made_up_run(tmp_path / "run", words, lambda _: 9, configs=home / "my conf")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(home)
    page, markdown = reported(run)
    script = script_in(page, markdown)
    assert str(tmp_path) not in script
    assert "<script>" not in page
    again = repeated(script, tmp_path / "empty", monkeypatch)
    assert [task.cell_id for task in again.tasks] == ids_of(run)
    assert (len(again.tasks), again.output) == (6, None)
    assert not (tmp_path / "empty" / "expanded").exists()
    with pytest.raises(subprocess.CalledProcessError):  # it overwrites nothing
        repeated(script, tmp_path / "empty", monkeypatch)


def test_a_source_on_the_command_line(tmp_path, monkeypatch):
    write(tmp_path, {"a/k.cl": PLAIN, "b/k.cl": PLAIN + "\n"})
    monkeypatch.chdir(tmp_path / "a")
    words = ["kernel=increment", f"kernel.file=k.cl,{tmp_path}/b/k.cl", "label=k.cl $HOME"]
    run = made_up_run(tmp_path / "run", words, lambda _: 9)
    again = repeated(script_in(*reported(run)), tmp_path / "empty", monkeypatch)
    assert [task.cell_id for task in again.tasks] == ids_of(run)


@pytest.mark.parametrize("has_record", [True, False])
def test_an_example_with_and_without_the_record_of_its_files(tmp_path, monkeypatch, has_record):
    run = made_up_run(
        tmp_path / "run", ["experiment=stencil"], lambda _: 9, configs=ROOT / "examples"
    )
    if not has_record:
        (run / "inputs" / "originals.json").unlink()
    page, markdown = reported(run)
    assert (ROOT / "examples/kernel/stencil.cl").read_text() in markdown.partition("## Resolved")[0]
    assert "  entry: stencil\n" in markdown
    again = repeated(script_in(page, markdown), tmp_path / "empty", monkeypatch)
    assert [task.cell_id for task in again.tasks] == ids_of(run)


def test_built_in_files_need_only_the_command_and_no_inputs(tmp_path):
    run = made_up_run(tmp_path, ["batch=1,2", "launcher=local"], lambda _: 9)
    shutil.rmtree(run / "inputs")
    page, markdown = reported(run)
    assert script_in(page, markdown) == "launchlab -m batch=1,2"
    assert "is not shown" in page


def test_binary_and_large_files_are_named(tmp_path, monkeypatch):
    files = {"kernel/k.yaml": KERNEL.format(file="k.cl", init="x.npy")}
    configs = write(tmp_path / "conf", files | {"kernel/k.cl": PLAIN + "// padding\n" * 20_000})
    np.save(configs / "kernel/x.npy", [1, 2])
    run = made_up_run(tmp_path / "run", ["kernel=k"], lambda _: 9, configs=configs)
    page, markdown = reported(run)
    assert "conf/kernel/x.npy (144 bytes), conf/kernel/k.cl (220,031 bytes)" in page
    assert "// padding" not in page + markdown
    sent_along = {
        f"conf/kernel/{n}": (configs / "kernel" / n).read_bytes() for n in ("k.cl", "x.npy")
    }
    again = repeated(script_in(page, markdown), write(tmp_path / "new", sent_along), monkeypatch)
    assert [task.cell_id for task in again.tasks] == ids_of(run)


def test_no_secret_of_a_file_is_given_even_if_no_cell_has_it(tmp_path, monkeypatch):
    experiment = """\
        # env: {OLD_TOKEN: hush1}
        question: Is ${oc.env:MY_TOKEN} slow?
        part: hush2
        env:
          A_TOKEN: 'hush''3'
          B_TOKEN: hush4  # the command overrides it
          C_TOKEN: "x-${part}"
          PLAIN: kept
        kernel: {defines: {NUM_KEYS: 65536}}
        sweep:
          cases:
            - {}
            - {when: {backend: sycl}, +env.D_TOKEN: hush5}
        """
    monkeypatch.setenv("MY_TOKEN", "hush6")
    configs = write(tmp_path / "conf", {"experiment/e.yaml": experiment})
    words = ["experiment=e", "env.B_TOKEN=hush7"]
    for text in reported(made_up_run(tmp_path / "run", words, lambda _: 9, configs=configs)):
        assert "hush" not in text
        script = text.partition("To repeat it")[2]
        assert all(part in script for part in ("PLAIN: kept", "NUM_KEYS: 65536", "own values"))
