"""A .cu file that still has its host code."""

import shlex
import shutil
import subprocess

import pytest

import runner
from runner.__main__ import main
from runner.errors import KernelError
from runner.export.program import Origin, write_program
from runner.measuring.worker.measure import prepare_script
from runner.programs.sources import with_macros
from runner.programs.wrapping import text_to_build
from tests.kernel_source.test_device_code import FOLDER, PROGRAM
from tests.support import QUICK, assert_verified, measure, plan, target

BOTH = "protocol=sequence", "sequence=both", "kernel=blur"


def compiled(kernel, source):
    from runner.backends.cuda import compiler, units

    unit = units.unit_of(kernel, source)
    return compiler.compile_entry(kernel, unit, "compute_75", [unit.name_of(kernel)]).image.decode()


def test_a_message_has_the_line_of_the_file(nvrtc):
    text = PROGRAM.read_text().replace("y[at] =", "oops[at] =")
    line = text[: text.index("oops")].count("\n") + 1
    kernel = plan("kernel=blur", "+kernel.defines.ANY=1", folder=FOLDER).tasks[0].config.kernel
    with pytest.raises(KernelError, match=rf'program.cu\({line}\): error: identifier "oops"'):
        compiled(kernel, with_macros(kernel, text.encode()))


def test_an_entry_without_its_namespace_is_explained(nvrtc):
    kernel = plan("kernel=blur", "kernel.entry=blur", folder=FOLDER).tasks[0].config.kernel
    with pytest.raises(KernelError, match=r"blur is not one kernel of program.cu .*its namespace"):
        compiled(kernel, with_macros(kernel, PROGRAM.read_bytes()))


def test_its_kernels_can_be_fused(nvrtc):
    planned = plan(*BOTH, "dispatch=fused", folder=FOLDER)
    (task,) = planned.tasks
    (call,) = prepare_script(task.config, target(planned, task))[0].calls()
    ptx = compiled(call.kernel, text_to_build(call.kernel, planned.inputs, None))
    assert ptx.count(".entry") == 1


def test_an_export_has_the_device_code_and_its_header():
    planned = plan(*BOTH, "backend=cuda", folder=FOLDER)
    card = target(planned, planned.tasks[0]).device
    files = write_program(Origin(planned.tasks[0], planned.inputs, card, "", True, 1, {}, [])).files
    assert b"void mapped(" in files["kernels/program.cu"]
    assert b"main(" not in files["kernels/program.cu"]
    assert "kernels/include/stdint.h" in files


@pytest.mark.gpu
def test_on_a_card(tmp_path, cuda):
    words = *cuda, "--config-dir", FOLDER, *BOTH
    ways = "engine=native,python", "dispatch=enqueue,recorded,fused"
    assert_verified(measure(tmp_path, *words, *ways))
    resized = assert_verified(measure(tmp_path, *words, "sequence.items=4096"))
    assert main(["export", str(resized.attrs["folder"]), "-o", str(tmp_path / "program")]) == 0
    subprocess.run(["make", "-C", tmp_path / "program", "run"], check=True)


@pytest.mark.gpu
def test_its_drafts_run_on_a_card(tmp_path, monkeypatch, capsys, cuda):
    monkeypatch.chdir(tmp_path)
    assert main(["new", shutil.copy(PROGRAM, ".")]) == 0
    for command in capsys.readouterr().out.splitlines()[-2:]:
        summary = runner.run([*shlex.split(command)[1:], *QUICK])
        assert summary.status[0] == "ok", summary.reason[0]
