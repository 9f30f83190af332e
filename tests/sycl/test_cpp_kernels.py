"""Kernels in SYCL C++. Each build takes seconds, so few of them test much."""

import re
import shlex
import shutil
import subprocess

import pytest

from runner.__main__ import main
from tests.support import QUICK, ROOT, assert_verified, cli, measure, plan, write

MANUAL = (ROOT / "docs" / "sycl.md").read_text()
SOURCE = """\
    #include <sycl/sycl.hpp>
    #include "twice.hpp"
    namespace oneapi = sycl::ext::oneapi;
    using oneapi::experimental::nd_range_kernel;
    struct Pair { float factor; int count; };
    using OUT = std::conditional_t<N == 1, T *, sycl::accessor<T>>;
    namespace lib {
    template <class V> KERNEL(2)
    void mixed(sycl::accessor<T, 1, sycl::access_mode::read> x, int unused, OUT out, Pair pair,
               sycl::float4 vector, sycl::local_accessor<T> row,
               oneapi::experimental::work_group_memory<int[]> ones) {
        auto item = oneapi::this_work_item::get_nd_item<2>();
        size_t i = item.get_global_linear_id(), column = item.get_local_id(1);
        row[column] = x[i];
        ones[column] = V(N) / N;
        sycl::group_barrier(item.get_group());
        out[i] = twice(row[row.size() - 1 - column]) + ones[0] + x.size() + item.get_global_id(0)
                 + pair.factor * pair.count + vector[3];
    }
    }
    using namespace std;
    SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((oneapi::experimental::single_task_kernel))
    void fill(int *out) { *out = 7; }

    int main() { sycl::queue().single_task([] {}).wait(); }
    """
MIXED = """\
    file: program.cpp
    entry: lib::mixed<T>
    defines: {T: float, N: 1}  # names that SYCL's own headers use
    global_size: [3, 8]
    local_size: [1, 8]
    args:
      x: {type: float, access: read, init: i}
      unused: {type: int, value: 0}
      out: {type: float, access: write, expect: 2 * (i ^ 7) + 1 + 24 + i // 8 + 6 + 4}
      pair: {fields: {factor: {type: float, value: 2}, count: {type: int, value: 3}}}
      vector: {type: float4, value: [1, 2, 3, 4]}
      row: {kind: local, type: float, length: 8}
      ones: {kind: local, type: int, length: 8}
    """


@pytest.fixture
def mixed(tmp_path):
    files = {"kernel/program.cpp": SOURCE, "kernel/mixed.yaml": MIXED}
    files["kernel/twice.hpp"] = "#pragma once\ntemplate <class U> U twice(U u) { return 2 * u; }\n"
    files["kernel/twice.hpp"] += (
        "#define KERNEL(D) SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((nd_range_kernel<D>))"
    )
    files["kernel/fill.yaml"] = """
        {file: program.cpp, entry: fill, defines: {T: float, N: 1}, items: 1,
         args: {out: {type: int, length: 1, access: write, expect: 7}}}
        """
    return "--config-dir", write(tmp_path / "conf", files), "kernel=mixed"


def by_label(tmp_path, words, **cases):
    listed = ",".join(f"{{label:{label},{keys}}}" for label, keys in cases.items())
    return measure(tmp_path, *words, f"sweep.cases=[{listed}]").set_index("label")


def test_every_kind_of_parameter_and_each_misfit(tmp_path, sycl, mixed):
    summary = by_label(
        tmp_path,
        (*sycl, *mixed),
        right="memory:accessor",
        declared="memory:accessor,kernel.defines.N:2",
        graph="memory:accessor,dispatch:recorded",
        usm="memory:device",
        scalar="memory:accessor,kernel.args.unused.type:float",
        vector="memory:accessor,kernel.args.vector.type:int4",
        struct="memory:accessor,kernel.args.pair.fields.count.type:long",
        sizes="memory:accessor,kernel.global_size:24,kernel.local_size:8",
        mode="memory:accessor,kernel.args.x.access:read_write",
        option="memory:accessor,kernel.options:-include",
    )
    assert summary.status.tolist() == [*["ok"] * 3, "unsupported", *["error"] * 6]
    assert summary.verified[:3].all()
    assert "use memory=accessor" in summary.reason["usm"]
    assert "takes a int scalar" in summary.reason["scalar"]
    assert "takes a float4 scalar" in summary.reason["vector"]
    assert "of 8 bytes, not 16" in summary.reason["struct"]
    assert "nd_range_kernel<2>" in summary.reason["sizes"]
    assert "takes a read-only accessor there. Set it to read." in summary.reason["mode"]
    assert "Put an #include in program.cpp" in summary.reason["option"]


def test_a_single_task_runs_once_whatever_its_name(tmp_path, sycl, mixed):
    summary = measure(tmp_path, *sycl, *mixed[:2], "kernel=fill", "kernel.items=1,64")
    assert summary.verified.tolist()[0]
    assert "would run 64 times. Set it to [1]." in summary.reason[1]


def test_a_later_steps_size_is_checked_too(tmp_path, sycl, mixed):
    write(mixed[1], {"sequence/s.yaml": "steps: [launch, {launch: fill, global_size: 8}, finish]"})
    words = "kernel=fill", "protocol=sequence", "sequence=s", "memory=device,accessor"
    reasons = measure(tmp_path, *sycl, *mixed[:2], *words).reason
    assert ["would run 8 times" in reason for reason in reasons] == [True, True]


def test_a_build_that_fails_names_the_users_line_or_key(tmp_path, sycl, mixed):
    reasons = by_label(
        tmp_path, (*sycl, *mixed), log="kernel.defines.N:oops", entry="kernel.entry:mixd"
    ).reason
    assert "program.cpp:6:32: error: use of undeclared identifier 'oops'" in reasons["log"]
    assert reasons["entry"] == "kernel.entry: program.cpp has no kernel mixd. Did you mean mixed?"


def test_the_manuals_kernel_is_compiled_once(tmp_path, monkeypatch, sycl):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYCL_CACHE_DIR", str(tmp_path / "cache"))
    write(tmp_path, dict(re.findall(r"(?s)```\w+\n(?:#|//) (configs/\S+)\n(.*?)```", MANUAL)))
    (command,) = re.findall(r"^launchlab (--config-dir configs .*)", MANUAL, re.M)
    assert main([*shlex.split(command), *QUICK, *sycl[1:]]) == 0
    cached = {file: file.stat().st_mtime_ns for file in tmp_path.glob("cache/**/*.bin")}
    summary = measure(tmp_path, *shlex.split(command), *sycl[1:], "engine=native,python")
    assert_verified(summary, "memory == 'accessor' and engine == 'python'")
    assert cached
    assert {file: file.stat().st_mtime_ns for file in tmp_path.glob("cache/**/*.bin")} == cached


def test_other_backends_and_new_name_the_way(tmp_path, intel, mixed):
    assert "use backend=sycl" in measure(tmp_path, *intel, *mixed).reason[0]
    assert "docs/sycl.md" in cli("new", mixed[1] / "kernel" / "program.cpp").stderr


def test_opencl_c_in_a_cpp_file_stays_opencl_c(tmp_path):
    files = {"kernel/k.cpp": "// not sycl::\nkernel void k() {}"}
    folder = write(tmp_path, files | {"kernel/k.yaml": "{file: k.cpp, items: 1}"})
    assert plan("kernel=k", folder=folder).tasks[0].config.kernel.source.endswith(".cl")


def test_a_module_from_icpx(tmp_path, sycl):
    """icpx takes 3.4 GB, so its output is kept. Where it is installed, it is run instead."""
    folder = shutil.copytree(ROOT / "tests" / "fixtures" / "icpx", tmp_path / "kernel")
    if shutil.which("icpx"):
        subprocess.run(re.search(r"^icpx .*", MANUAL, re.M)[0].split(), cwd=folder, check=True)
    described = """
        file: scale.spv
        entry: {}
        items: 64
        args:
          x: {{type: float, access: read, init: i}}
          y: {{type: float, access: write, expect: x {} number}}
          number: {{type: float, value: 3}}
        """
    write(folder, {"function.yaml": described.format("__sycl_kernel_scale", "*")})
    # A lambda's arguments are in the order in which it captures them.
    first, *rest = described.format("_ZTS5Shift", "+").split("          ")
    write(folder, {"lambda.yaml": "          ".join([first, rest[1], rest[0], rest[2]])})
    words = "--config-dir", tmp_path, "kernel=function,lambda", "memory=device,accessor"
    assert len(assert_verified(measure(tmp_path, *sycl, *words))) == 4
