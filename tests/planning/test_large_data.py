"""Data files that stay on the disk."""

import io
import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import runner
from runner.errors import UsageError
from runner.measuring import wire
from runner.measuring.host import delivery
from runner.measuring.records.jobs import Job
from runner.measuring.worker.comparing import mismatch
from runner.script.data import initial_data
from runner.settings.inputs.arrays import PIECE, LargeFile, numbers_in
from runner.settings.inputs.files import stored_name
from tests.lab import HOSTS
from tests.support import QUICK, assert_verified, cli, measure, own_kernel, plan, script

COUNT = 2 * PIECE + 2
NUMBERS = np.arange(COUNT, dtype=np.float32)
SAVERS = {
    "same.npy": np.save,
    "raw.bin": lambda path, numbers: numbers.tofile(path),
    "wide.npy": lambda path, numbers: np.save(path, numbers.astype(">f8")),
    "columns.npy": lambda path, numbers: np.save(path, np.asfortranarray(numbers.reshape(2, -1))),
}


def words_for(path):
    return f"kernel.args.a.init={path}", "kernel.args.a.type=float", f"kernel.items={COUNT}"


@pytest.mark.parametrize("name", SAVERS)
def test_its_stored_form_is_numpys_own(tmp_path, name):
    SAVERS[name](tmp_path / name, NUMBERS)
    np.save(stream := io.BytesIO(), NUMBERS)
    large = plan(*words_for(tmp_path / name)).inputs[stored_name(stream.getvalue(), ".npy")]
    assert isinstance(large, LargeFile)
    assert np.array_equal(numbers_in(large), NUMBERS)


def test_initial_data_is_mapped_and_the_file_is_safe(tmp_path):
    np.save(path := tmp_path / "a.npy", NUMBERS)
    buffer, inputs = script(*words_for(path)).buffers["a"], plan(*words_for(path)).inputs
    tracemalloc.start()
    data = initial_data(buffer, inputs)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    data[:] = 0
    assert peak < NUMBERS.nbytes / 10
    assert np.array_equal(np.load(path), NUMBERS)


def test_bad_large_files(tmp_path):
    np.save(path := tmp_path / "a.npy", np.append(NUMBERS[1:], 1e300))
    with pytest.raises(UsageError, match=r"holds 1e\+300, which is no float32"):
        plan(*words_for(path))
    for size, cause in ((NUMBERS.nbytes, "no whole array"), (2**31 + 2**20, "limit of 2 GiB")):
        with path.open("r+b") as file:
            file.truncate(size)
        with pytest.raises(UsageError, match=cause):
            plan(*words_for(path))


def test_it_follows_its_job_to_another_host(tmp_path):
    NUMBERS.tofile(path := tmp_path / "a.bin")
    job = Job("1", "run", None, 0, {}, {"k.cl": b"text", "a.npy": LargeFile(str(path), "f4")}, {})
    stream = io.BytesIO(sent := b"".join(delivery.packed(job)))
    path.unlink()
    with delivery.unpacked(wire.decode(Job, json.loads(stream.readline())), stream) as received:
        assert received.inputs["k.cl"] == b"text"
        assert np.array_equal(np.load(copy := received.inputs["a.npy"].path), NUMBERS)
    assert not Path(copy).exists()
    cut = io.BytesIO(sent.partition(b"\n")[2][:-100])
    with pytest.raises(ConnectionError), delivery.unpacked(job, cut):
        pass


def test_a_mismatch_is_counted_over_all_stretches():
    argument = replace(plan().tasks[0].config.kernel.buffers[0], type="float", length=COUNT)
    actual, known = NUMBERS.copy(), NUMBERS % 2 == 1
    actual[[PIECE + 2, PIECE + 3, COUNT - 1]] = -1
    problem = mismatch(actual, NUMBERS, argument, argument.parts[0], known)
    assert problem.startswith(f"2 of {COUNT // 2} elements are wrong; element {PIECE + 3} is -1")


def negating(tmp_path):
    source = "kernel void k(global float *x) { x[get_global_id(0)] *= -1; }"
    description = f"items: {COUNT}\nargs: {{x: {{type: float, init: x.bin, expect: y.npy}}}}"
    words = own_kernel(tmp_path, source, description)
    NUMBERS.tofile(tmp_path / "conf/kernel/x.bin")
    np.save(tmp_path / "conf/kernel/y.npy", -NUMBERS.astype(float))
    return words


def test_a_worker_maps_it(tmp_path, intel):
    assert_verified(measure(tmp_path, *negating(tmp_path), *intel))


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["ssh", "slurm"])
def test_lab_hosts_get_it(tmp_path, intel, launcher, request):
    servers, folder = request.getfixturevalue(launcher), tmp_path / "run"
    words = servers.overrides(HOSTS[:1]) if launcher == "ssh" else ["launcher=slurm"]
    done = cli(*negating(tmp_path), *intel, *words, *QUICK, f"output={folder}", env=servers.env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert_verified(runner.load(folder))
