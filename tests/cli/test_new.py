"""`launchlab new` writes a file that runs."""

import shlex
from pathlib import Path

import pytest
import yaml

import runner
from runner.__main__ import main
from runner.programs.sources import with_macros
from tests.kernel_source.test_device_code import PROGRAM
from tests.support import QUICK, plan, write

SOURCES = {
    "none": "kernel void none() {}",
    "matrix": """kernel void times(global const float *m, constant float4 *v,
                                   global float *y, int n) {
        for (int k = 0; k < n; k++) y[get_global_id(0)] += m[get_global_id(0) * n + k] * v[k].x;
    }""",
    "tiles": """
        #define SLOTS 3
        typedef float real;
        struct Inner { unsigned char on, off[SLOTS]; };
        typedef struct { uint width; real no; struct Inner inner[2]; int8 wide; } Settings;
        typedef union { int a; long b; } Either;
        __attribute__((reqd_work_group_size(8, 4, 1)))
        kernel void tiles(Settings null, global const Settings *all, Either e, local real *tile,
                          global uint16 *out, global void *rest) {
            out[get_global_id(1) * null.width + get_global_id(0)] = tile[0];
        }""",
    "blocks": """
        #define QK 32
        struct __attribute__((packed)) block { half d; uchar qs[QK / 2]; };
        kernel void blocks(global const struct block *x, global char *out, ulong offset0) {
            ((global float4 *)(out + offset0))[get_global_id(0)] = x[get_global_id(0)].qs[15];
        }""",
    "picture": """kernel void picture(read_only image2d_t in, sampler_t how,
                                      write_only image2d_t out) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imageui(out, at, read_imageui(in, how, at));
    }""",
}


def printed_command(capsys):
    return shlex.split(capsys.readouterr().out.splitlines()[-1])[1:]


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("folder", ["my configs/kernel", "."])
def test_what_it_writes_runs(tmp_path, monkeypatch, capsys, intel, name, folder):
    monkeypatch.chdir(write(tmp_path, {f"{folder}/{name}.cl": SOURCES[name]}))
    assert main(["new", f"{folder}/{name}.cl"]) == 0
    summary = runner.run([*printed_command(capsys), *QUICK])
    assert (summary.status[0], summary.kernel[0]) == ("ok", name), summary.reason[0]


def test_what_it_reads_from_a_signature(tmp_path, intel):
    assert main(["new", str(write(tmp_path, {"tiles.cl": SOURCES["tiles"]}) / "tiles.cl")]) == 0
    written = yaml.safe_load((tmp_path / "tiles.yaml").read_text())
    assert (written["global_size"], written["local_size"]) == (["items", "items"], [8, 4])
    settings = written["args"]["null"]["fields"]
    assert settings["width"] == {"type": "uint", "value": "items"}
    assert settings["inner"]["fields"]["off"] == {"type": "uchar", "length": 3, "value": 1}
    assert written["args"]["all"]["access"] == "read"
    assert written["args"]["e"]["fields"]["bytes"]["length"] == 8


def test_macros_headers_and_several_kernels(tmp_path, monkeypatch, capsys, intel):
    source = "#include <t.h>\nkernel void one(global T *x) {} kernel void two(global U *x) {}"
    monkeypatch.chdir(write(tmp_path, {"src/all.cl": source, "my headers/t.h": "#define T long"}))
    assert main(["new", "src/all.cl"]) == 2
    assert "-D NAME=VALUE" in capsys.readouterr().err
    words = ["new", "src/all.cl", "-DU=short", "-I", "my headers"]
    assert main([*words, "--entry", "tow"]) == 2
    assert "Did you mean two?" in capsys.readouterr().err
    assert main([*words, "--entry", "two"]) == 0
    assert runner.run([*printed_command(capsys), *QUICK]).kernel_entry.tolist() == ["two"]
    assert sorted(path.name for path in tmp_path.glob("src/*")) == ["all.cl", "two.yaml"]


SEVERAL = """
    kernel void spread(global const float *x, global float *y, int n) { y[get_global_id(0)] = *x; }
    kernel void increment(global const float *y, global int *x) { x[get_global_id(0)] = *y; }
    kernel void null(global float *y) { y[get_global_id(1) * 16 + get_global_id(0)] = ONE; }
"""


@pytest.mark.parametrize("folder", ["my configs/kernel", "src"])
def test_every_kernel_and_a_sequence(tmp_path, monkeypatch, capsys, intel, folder):
    monkeypatch.chdir(write(tmp_path, {f"{folder}/all.cl": SEVERAL, "one.h": "#define ONE 1"}))
    assert main(["new", f"{folder}/all.cl", "--header", "one.h"]) == 0
    written = {path.stem for path in (tmp_path / folder).glob("*.yaml")}
    assert written - {"all.sequence"} == {"spread", "increment", "null"}
    summary = runner.run([*printed_command(capsys), *QUICK])
    assert (summary.status[0], summary.launches_per_wait[0]) == ("ok", 3), summary.reason[0]


def test_it_reads_a_whole_cuda_program_with_no_card(tmp_path, monkeypatch, capsys, nvrtc):
    chained = "__global__ void chained(float **rows) {}\n"
    monkeypatch.chdir(write(tmp_path, {"program.cu": PROGRAM.read_text() + chained}))
    assert main(["new", "program.cu"]) == 0
    printed = capsys.readouterr()
    assert "chained is left out: rows of chained holds addresses" in printed.err
    blur, mapped = (yaml.safe_load(Path(f"{n}.yaml").read_text()) for n in ("blur", "mapped"))
    assert (blur["entry"], blur["local_size"]) == ("filters::blur<float, THREADS>", [64])
    assert blur["args"]["x"] == {"type": "float", "init": "random", "access": "read"}
    assert list(mapped["args"]["line"]["fields"]) == ["slope", "base"]
    assert mapped["args"]["tile"] == {"kind": "local", "type": "float", "length": 128}

    from runner.backends.cuda import parameters, units

    planned = plan(*shlex.split(printed.out.splitlines()[-1])[1:])
    config = planned.tasks[0].config
    for kernel in (config.kernel, *config.kernels):
        unit = units.unit_of(kernel, with_macros(kernel, planned.inputs[kernel.source]))
        parameters.check(kernel, unit, parameters.demands_of(kernel, unit, "compute_75"))

    Path("blur.yaml").write_text("mine")
    Path("mapped.yaml").unlink()
    assert main(["new", "program.cu"]) == 0
    assert "blur.yaml is there already" in capsys.readouterr().out
    assert (Path("blur.yaml").read_text(), Path("mapped.yaml").exists()) == ("mine", True)


def test_it_never_overwrites(tmp_path, capsys):
    write(tmp_path, {"k.cl": SOURCES["none"], "k.yaml": "mine"})
    assert main(["new", str(tmp_path / "k.cl")]) == 2
    assert (tmp_path / "k.yaml").read_text() == "mine"
    assert "k.yaml is there already" in capsys.readouterr().err
