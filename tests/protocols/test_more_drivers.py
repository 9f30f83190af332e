"""The drivers that .ci/unpack-drivers keeps out of the system's list."""

import json

import pytest

from tests.conftest import require
from tests.support import ROOT, assert_verified, cli, measure, planted, write

pytestmark = pytest.mark.slow

DRIVERS = ROOT / ".drivers"
LIBRARIES = DRIVERS / "debian" / "usr" / "lib"
OF_THIS_MACHINE = LIBRARIES / "x86_64-linux-gnu"
SIMULATED = {
    "NEOReadDebugKeys": "1",
    "SetCommandStreamReceiver": "1",
    "ProductFamilyOverride": "tgllp",
    "AUBDumpCaptureFileName": "/dev/null",
}
NOTHING_RAN = (
    "element 0 is nan",
    "the device accepted a",
    "transfers arrived",
    "a request or a reply was skipped",
)


@pytest.fixture
def use_driver(tmp_path, monkeypatch):
    def use(library, **variables):
        require(None if library.exists() else "a driver is missing: run .ci/unpack-drivers")
        variables["OCL_ICD_VENDORS"] = write(tmp_path / "vendors", {"one.icd": f"{library}\n"})
        if LIBRARIES in library.parents:
            variables["LD_LIBRARY_PATH"] = f"{OF_THIS_MACHINE}:{LIBRARIES}"
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return use


@pytest.fixture
def intel_gpu(use_driver):
    use_driver(OF_THIS_MACHINE / "intel-opencl" / "libigdrcl.so", **SIMULATED)


def checked(*words, env=None):
    """The exit status of `launchlab check`, and each capability's answers, with their reasons."""
    done = cli("check", *words, env=env)
    sections = [section.splitlines() for section in done.stdout.split("## ")[2:]]
    answers, reasons = (
        {row[0]: row[1:] for line in lines[4:] if (row := line.strip("| ").split(" | "))[1:]}
        for lines in sections
    )

    def explained(answer):
        word, _, number = answer.strip().rstrip(")").partition(" (")
        return (word, *reasons.get(number, [""]))

    return done.returncode, {name: list(map(explained, row)) for name, row in answers.items()}


def test_intels_gpu_driver_accepts_everything_and_runs_no_kernel(tmp_path, intel_gpu, sycl):
    one_worker = """
        from runner.measuring.records import requests
        def __init__(self, *given, honest=requests.Reply.__init__, **named):
            honest(self, *given, **named | {"is_tainted": False})
        requests.Reply.__init__ = __init__
        """
    path = planted(tmp_path, one_worker).partition("=")[2]
    status, answers = checked("--device", "Graphics", env={"PYTHONPATH": path})
    assert status == 1
    for word, reason in (answer for row in answers.values() for answer in row):
        assert word in ("", "no") or word == "WRONG_RESULT", reason
        assert word != "WRONG_RESULT" or any(text in reason for text in NOTHING_RAN), reason
    lacking = {name for name, row in answers.items() if all(a[0] != "WRONG_RESULT" for a in row)}
    assert lacking == {"recorded", "double"}
    not_in_opencl = {name for name, row in answers.items() if row[0][0] == "no"}
    assert not_in_opencl - lacking == {"copy to accessor", "map accessor", "direct shared"}


def test_a_warm_start_finds_the_cache_of_intels_gpu_driver(tmp_path, intel_gpu):
    log = tmp_path / "found"
    fault = f"""
        import os, pathlib, sys
        if folder := os.environ.get("cl_cache_dir"):
            with open("{log}", "a") as log:
                print(len(list(pathlib.Path(folder).glob("*.cl_cache"))), file=log)
            from runner.measuring.worker import prediction
            prediction.Prediction.compare = lambda *_: True  # since no kernel runs
        """
    words = "protocol=coldstart", "device=gpu", planted(tmp_path, fault)
    for state, is_cached in ("warm", True), ("cold", False):
        assert measure(tmp_path, *words, f"coldstart.cache={state}").status.tolist() == ["ok"]
        assert (json.loads(log.read_text().split()[-1]) > 0) == is_cached


def test_pocl_7_through_opencl_and_sycl(use_driver, sycl):
    use_driver(DRIVERS / "pocl7" / "lib" / "libpocl.so")
    status, answers = checked("--device", "pocl")
    assert status == 0
    assert {answer for name in ("spin", "resident") for answer in answers[name]} == {
        ("yes, host USM", "")
    }
    lacking = {name for name, row in answers.items() if not any("yes" in a[0] for a in row)}
    assert lacking == {"throttle"}
    assert answers["recorded"] == answers["SPIR-V"] == [("yes", "")] * 2


def test_a_very_slow_device_gets_what_its_memory_allows(tmp_path, use_driver):
    """Oclgrind interprets kernels, and never lets a running one see the host's writes."""
    headers = next((OF_THIS_MACHINE / "oclgrind").glob("*"), "")
    use_driver(LIBRARIES / "oclgrind" / "liboclgrind-rt-icd.so", OCLGRIND_PCH_DIR=headers)
    words = "protocol=pingpong", "access=direct", "sync=finish,spin", "dispatch=enqueue,resident"
    summary = measure(tmp_path, "device.match=oclgrind", *words)
    assert len(assert_verified(summary, "dispatch == 'resident'")) == 2
    assert "a running kernel and the host" in summary.reason.dropna().item()
