"""A bad device, an unwritable home or a stray signal costs only what it must."""

import re

import pytest

from runner.measuring.host import devices
from tests.support import (
    assert_verified,
    cli,
    measure,
    plan,
    planted,
    quickened,
    table_of,
    write,
)


@pytest.mark.parametrize("name", ["HOME", "XDG_CACHE_HOME"])
def test_no_place_for_caches(tmp_path, monkeypatch, intel, pocl, name):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(name, "/dev/null")
    assert len(assert_verified(measure(tmp_path, "device=all", "device.match=OpenCL,pocl"))) == 2


def test_pocl_by_its_usual_name(pocl):
    (selection,) = devices.select(plan("device.match=pocl").tasks, {}).values()
    assert [device.platform_name for device in selection.devices] == ["Portable Computing Language"]


@pytest.mark.parametrize("backend", ["opencl", "sycl"])
def test_a_device_that_raises_is_named_and_skipped(tmp_path, pocl, sycl, backend):
    fault = f"""
        import importlib, sys
        if "runner.measuring.worker" in sys.orig_argv:
            from runner import backends
            backends.load("{backend}")
            module = importlib.import_module("runner.backends.{backend}.devices")
            def describe(device, slot, *rest, honest=module._describe):
                if "Portable" in slot:
                    raise RuntimeError("no timer")
                return honest(device, slot, *rest)
            module._describe = describe
        """
    word = planted(tmp_path, fault)
    summary = assert_verified(measure(tmp_path, f"backend={backend}", "device=all", word))
    notes = table_of(summary, "provenance").set_index("key").value["notes"]
    named = "Portable Computing Language:0 raised RuntimeError: no timer"
    assert named in notes
    assert named in cli("devices", env={"PYTHONPATH": word.partition("=")[2]}).stdout


@pytest.mark.parametrize("victim", [0, 1])
def test_a_worker_that_is_killed_as_it_starts_is_tried_again(tmp_path, intel, victim):
    fault = f"""
        import os, pathlib
        count = len(list(pathlib.Path("{tmp_path}").glob("started*")))
        pathlib.Path("{tmp_path}", f"started{{count}}").touch()
        if count == {victim}:
            os.kill(os.getpid(), 9)
        """
    assert (
        len(assert_verified(measure(tmp_path, *intel, "batch=1,2", planted(tmp_path, fault)))) == 2
    )


def test_a_recording_may_be_pending_twice_where_the_driver_allows_it(tmp_path, pocl):
    check = """
        from runner.backends.opencl import extensions
        def properties(device, honest=extensions._recording_properties):
            assert list(honest(device)) == [0x1293, 1, 0]
            return honest(device)
        extensions._recording_properties = properties
        """
    words = "protocol=pingpong", "dispatch=recorded", "sync=poll", "samples=500"
    assert_verified(measure(tmp_path, *pocl, *words, planted(tmp_path, check)))


def test_the_total_is_steady_when_cells_drop_out_and_on_resume(tmp_path, intel):
    def counts(done):
        return [tuple(map(int, pair)) for pair in re.findall(r"(\d+) of (\d+) meas", done.stderr)]

    words = *intel, "queue.priority=null,high", "rounds=3", f"output={tmp_path}"
    done = cli("-m", *quickened(words))
    assert counts(done) == [(2, 6), (3, 6), (4, 6)]
    assert "4 of 6 measured, 2 skipped" in done.stderr
    stored = (tmp_path / "plan.json").read_text()
    write(tmp_path, {"plan.json": stored.replace('"rounds": 3', '"rounds": 5')})
    assert counts(cli("resume", tmp_path)) == [(5, 10), (6, 10)]
