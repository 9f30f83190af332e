"""What only CUDA has. Each test that takes the fixture `driver` runs on the card too."""

import subprocess

import pytest

from tests.arguments.test_kinds import IMAGES, PIXELS
from tests.cuda.test_building import LANGUAGE
from tests.support import assert_verified, cli, measure, own_kernel, table_of, warnings_about, write

pytestmark = pytest.mark.gpu
BOTH = "engine=native,python"


def test_one_kernel_through_both_apis(tmp_path, cuda):
    words = "backend=opencl,cuda", "device=gpu", "--config-dir", LANGUAGE, "kernel=truths,groups"
    summary = assert_verified(measure(tmp_path, *words))
    assert summary.device_id.nunique() == summary.placement.nunique() == 1
    assert summary[summary.backend == "cuda"].build_options.str.contains("--prec-div=false").all()


def test_cudas_own_languages(tmp_path, cuda):
    words = *cuda, "--config-dir", LANGUAGE
    assert_verified(measure(tmp_path, *words, "kernel=reversed,doubled", BOTH))
    mistakes = "sweep.cases=[{kernel.args.added.type:long},{kernel.entry:double}]"
    reasons = measure(tmp_path, *words, "kernel=doubled", mistakes).reason
    assert "takes 4 bytes, not 8" in reasons[0]
    assert "Did you mean doubled?" in reasons[1]


def test_ptx_that_does_not_load_has_its_log(tmp_path, cuda):
    text = (LANGUAGE / "kernel" / "doubled.ptx").read_text().replace("mad.lo", "oops")
    write(tmp_path, {"kernel/k.ptx": text, "kernel/k.yaml": "file: k.ptx\nitems: 1"})
    assert "oops" in measure(tmp_path, *cuda, "--config-dir", tmp_path, "kernel=k").reason[0]


def test_graphs_and_gates_with_every_way_to_wait(tmp_path, cuda):
    words = "dispatch=gated,recorded", "sync=glob(*)", "sync.window=2", "batch=1,3", "threads=1,2"
    assert_verified(measure(tmp_path, *cuda, *words, BOTH))
    most = "dispatch=gated", "batch=256", "queue.profiling=true", "queue.count=1,3"
    assert_verified(measure(tmp_path, *cuda, *most))


def test_a_copy_behind_a_gate_runs_or_is_refused(tmp_path, cuda):
    steps = "steps: [{write: x}, {copy: x, to: y}, {fill: x, value: 0}, launch, {read: y}]"
    source = "kernel void k(global int *x, global int *y) { y[get_global_id(0)] += 1; }"
    described = "items: 64\nargs: {x: {type: int, init: random}, y: {type: int, expect: y + 1}}"
    words = *own_kernel(tmp_path, source, described, s=steps), "dispatch=gated", "timeout_s=10"
    summary = measure(tmp_path, *cuda, *words, "memory=host,shared,host_ptr,coherent")
    assert_verified(summary, "memory != 'shared'")


def test_a_blocking_wait_frees_the_core(tmp_path, cuda):
    words = "kernel=busy", "kernel.loops=2000000", "sync=finish,event", "sync.wait=spin,block"
    summary = assert_verified(measure(tmp_path, *cuda, *words, "samples=20"))
    assert (summary.thread_cpu_percent < 25).tolist() == (summary.sync_wait == "block").tolist()


def test_each_memory_kind_is_reached_directly(tmp_path, cuda):
    words = "protocol=pingpong", "access=direct", "memory=host,shared,host_ptr,coherent"
    summary = measure(tmp_path, *cuda, *words, "sync=finish,spin", "dispatch=enqueue,resident")
    assert assert_verified(summary).allocation.nunique() == 4


def test_images(tmp_path, cuda):
    words = own_kernel(tmp_path, IMAGES, PIXELS, s="steps: [{write: cube}, launch, {read: out}]")
    assert_verified(measure(tmp_path, *cuda, *words, BOTH, "reset=false,true"))


@pytest.mark.parametrize(("kind", "factor"), [("uchar4, normalized: true", 255), ("half4", 1)])
def test_pixels_are_converted_both_ways(tmp_path, cuda, kind, factor):
    source = """constant sampler_t EDGE = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
        kernel void k(read_only image2d_t in, write_only image2d_t out) {
            int2 at = (int2)(get_global_id(0), 0);
            write_imagef(out, at, read_imagef(in, EDGE, at + (int2)(1, 0)) + 2.0f / FACTOR);
        }"""
    image = f"kind: image, type: {kind}, shape: [4, 1]"
    described = f"""
        items: 4
        defines: {{FACTOR: {factor}}}
        args:
          in: {{{image}, access: read, init: 10 * i}}
          out: {{{image}, access: write, expect: (i + 1) % 4 * 10 + 2}}
        """
    words = "backend=opencl,cuda", "device=gpu", *own_kernel(tmp_path, source, described)
    assert_verified(measure(tmp_path, *words))


def test_a_kernel_that_faults_costs_only_its_cell(tmp_path, cuda):
    source = "kernel void k(global int *x) { x[FAR * 1000000000L] = 1; }"
    described = "items: 1\ndefines: {FAR: 0}\nargs: {x: {type: int, access: write, expect: 1}}"
    words = *own_kernel(tmp_path, source, described), "kernel.defines.FAR=0,1000", "batch=1,2"
    summary = measure(tmp_path, *cuda, *words)
    assert summary.status.tolist() == ["ok", "ok", "error", "error"]
    assert "ILLEGAL_ADDRESS" in summary.reason[2]


def test_timestamps_that_cuda_lacks_are_null(tmp_path, cuda):
    words = *cuda, "kernel=busy", "kernel.loops=1,200000", BOTH
    summary = assert_verified(measure(tmp_path, *words, "queue.profiling=true"))
    events = table_of(summary, "events")
    assert events[["queued_ns", "submitted_ns", "wake_max_ns"]].isna().all().all()
    assert events.valid.all()
    assert (summary.execution_us < summary.sample_median_us).all()
    assert (summary.execution_us[2:] > 200).all()  # no card does a step in under a nanosecond


def test_cold_starts(tmp_path, cuda):
    assert (assert_verified(measure(tmp_path, *cuda, "experiment=coldstart")).build_us > 0).all()


def test_the_studies_take_cuda_in(tmp_path, cuda):
    summary = measure(tmp_path, "experiment=cross_device", "device=gpu", "kernel.items=16")
    assert set(assert_verified(summary[summary.backend != "numpy"]).backend) == {"opencl", "cuda"}


LATE_FAULT = """kernel void k(global uint *x) {
    uint spun = *x;
    for (int n = 0; n < 3000000; n++) spun = spun * spun + 1;
    x[1000 * 1000000000L + spun % 2] = 1;
}"""


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_a_fault_ends_a_wait_that_the_driver_does_not_end(tmp_path, cuda, backend):
    own = own_kernel(tmp_path, LATE_FAULT, "items: 1\nargs: {x: {type: uint}}")
    words = f"backend={backend}", "device=gpu", "sync=callback,spin", BOTH, "timeout_s=8"
    summary = measure(tmp_path, *own, *words)
    assert summary.status.tolist() == ["error"] * 4, summary.reason.tolist()


def test_an_exported_callback_ends_at_a_fault(tmp_path, cuda):
    source = "kernel void k(global int *x) { x[0 * 1000000000L] = 1; }"
    own = own_kernel(tmp_path, source, "items: 1\nargs: {x: {type: int, expect: 1}}")
    folder, program = (
        measure(tmp_path, *cuda, *own, "sync=callback").attrs["folder"],
        tmp_path / "p",
    )
    assert cli("export", folder, "-o", program).returncode == 0
    translated = program / "kernels" / "k.cu"
    translated.write_text(translated.read_text().replace("0 * 1", "1000 * 1"))
    done = subprocess.run(
        ["make", "-C", program, "run"], capture_output=True, text=True, timeout=50
    )
    assert "failed with code 700" in done.stderr


def test_part_of_an_index_is_not_taken_for_the_global_id(tmp_path, cuda):
    source = """__global__ void tiles(const int *x, int *y) {
        int i = STRIDE * blockIdx.x * blockDim.x + threadIdx.x;
        y[i] = x[i] + 1; y[i + 32] = x[i + 32] + 1;
    }"""
    described = """
        file: tiles.cu
        items: 64
        local_size: [32]
        defines: {STRIDE: 2}
        args:
          x: {type: int, length: 128, access: read, init: random}
          y: {type: int, length: 128, access: write, expect: x + 1}
        """
    folder = write(tmp_path, {"kernel/tiles.cu": source, "kernel/tiles.yaml": described})
    words = "--config-dir", folder, "kernel=tiles", "dispatch=enqueue,fused"
    assert_verified(measure(tmp_path, *cuda, *words), "dispatch == 'fused'")


def test_both_apis_are_compared_with_no_expect(tmp_path, cuda):
    source = """kernel void k(global const float *x, global float *y) {
        size_t i = get_global_id(0);
        y[i] = pow(x[i], 1.5f) / (1 + atan2(x[i], 0.3f)) + (DIFFERS ? __OPENCL_VERSION__ : 0);
    }"""
    described = """
        items: 100000
        defines: {DIFFERS: 0}
        args: {x: {type: float, access: read, init: random}, y: {type: float, access: write}}
        """
    own = own_kernel(tmp_path, source, described)
    words = "backend=opencl,cuda", "device=gpu", "kernel.defines.DIFFERS=0,1"
    (warning,) = warnings_about(measure(tmp_path, *own, *words), "different results")
    assert "DIFFERS=1" in warning
