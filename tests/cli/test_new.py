"""`launchlab new` writes a file that runs."""

import shlex

import pytest
import yaml

import runner
from runner.__main__ import main
from tests.support import QUICK, write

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


def test_it_never_overwrites(tmp_path, capsys):
    write(tmp_path, {"k.cl": SOURCES["none"], "k.yaml": "mine"})
    assert main(["new", str(tmp_path / "k.cl")]) == 2
    assert (tmp_path / "k.yaml").read_text() == "mine"
    assert "k.yaml is there already" in capsys.readouterr().err
