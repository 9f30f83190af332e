"""Intel and AMD GPUs, which we lack, as sysfs trees laid out after the kernel's documentation."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from runner.errors import Unsupported
from runner.host.clock import pinned_clock
from runner.worker import sysfs, telemetry
from tests.support import measure, planted, table_of, write

ADDRESS = "0000:00:02.0"
I915 = {"act": 450, "min": 300, "max": 1100, "boost": 1300, "RPn": 300, "RP0": 1300}
XE = {"act": 450, "min": 300, "max": 1100, "rpn": 300, "rp0": 1300}
CARDS = {
    "i915": {f"drm/card1/gt_{name}_freq_mhz": mhz for name, mhz in I915.items()}
    | {"drm/card1/power/rc6_residency_ms": 70, "power_state": "D0"},
    "xe": {f"tile0/gt0/freq0/{name}_freq": mhz for name, mhz in XE.items()}
    | {"tile0/gt0/gtidle/idle_residency_ms": 70, "tile0/gt0/gtidle/idle_status": "gt-c6"},
    "amdgpu": {"hwmon/hwmon3/freq1_input": 450_000_000, "hwmon/hwmon3/power1_average": 35_000_000}
    | {"power_dpm_force_performance_level": "auto"},
}


def make_card(root, monkeypatch, driver):
    folder = write(root / ADDRESS, {name: f"{value}\n" for name, value in CARDS[driver].items()})
    (folder / "driver").symlink_to(root / driver)
    monkeypatch.setattr(sysfs, "PCI_DEVICES", root)
    return sysfs.find_card(ADDRESS)


def limits(card):
    return card.number("min"), card.number("max"), card.number("boost")


@pytest.mark.parametrize(
    ("driver", "expected"),
    [
        ("i915", (450, "D0", None, 70)),
        ("xe", (450, "gt-c6", None, 70)),
        ("amdgpu", (450, "auto", 35, None)),
    ],
)
def test_readings(tmp_path, monkeypatch, driver, expected):
    state = telemetry.SysfsSensor(make_card(tmp_path, monkeypatch, driver)).read()
    assert (state.clock_mhz, state.power_state, state.power_w, state.rc6_ms) == expected


def test_rc6_is_a_share_of_the_samples_time():
    before, after = telemetry.Reading(rc6_ms=100, at_ms=0), telemetry.Reading(rc6_ms=130, at_ms=120)
    assert telemetry.compare(before, after).rc6_percent == 25


@pytest.mark.parametrize("driver", ["i915", "xe"])
@pytest.mark.parametrize("mhz", [300, 700, 1300])
def test_pinning_never_crosses_the_limits_and_is_undone(tmp_path, monkeypatch, driver, mhz):
    card = make_card(tmp_path, monkeypatch, driver)
    before = limits(card)

    def checked_write(path, text, honest=Path.write_text):
        honest(path, text)
        assert card.number("min") <= card.number("max")

    monkeypatch.setattr(Path, "write_text", checked_write)
    with pytest.raises(ZeroDivisionError), pinned_clock(ADDRESS, mhz):
        assert set(limits(card)) - {None} == {mhz}
        raise ZeroDivisionError
    assert limits(card) == before


@pytest.mark.parametrize(
    ("driver", "mhz", "reason"), [("amdgpu", 450, "Intel GPU"), ("xe", 2000, "300 to 1300")]
)
def test_what_cannot_be_pinned(tmp_path, monkeypatch, driver, mhz, reason):
    make_card(tmp_path, monkeypatch, driver)
    with pytest.raises(Unsupported, match=reason), pinned_clock(ADDRESS, mhz):
        pytest.fail("pinned")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_clock(tmp_path, monkeypatch, number):
    card = make_card(tmp_path, monkeypatch, "i915")
    program = f"""
import pathlib, time
from runner.host import clock, signals
clock.sysfs.PCI_DEVICES = pathlib.Path("{tmp_path}")
with signals.stoppable(), clock.pinned_clock("{ADDRESS}", 700):
    print(flush=True)
    time.sleep(60)"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert limits(card) == (700, 700, 700)
        process.send_signal(number)
    assert limits(card) == (300, 1100, 1300)


def test_a_sweep_pins_only_when_asked_and_records_the_clock(tmp_path, monkeypatch, intel):
    card = make_card(tmp_path, monkeypatch, "i915")
    as_a_card = f"""
        import pathlib
        from runner.backends.opencl import devices
        from runner.worker import sysfs
        devices._pci_address = lambda device: "{ADDRESS}"
        sysfs.PCI_DEVICES = pathlib.Path("{tmp_path}")
        sysfs.FILES["i915"]["clock"] = sysfs.FILES["i915"]["max"]
        """
    summary = measure(
        tmp_path, *intel, "device.clock_mhz=null,300,1300", planted(tmp_path, as_a_card)
    )
    assert summary.clock_mhz.tolist() == [1100, 300, 1300]
    assert table_of(summary, "rounds").rc6_percent.tolist() == [0, 0, 0]
    assert limits(card) == (300, 1100, 1300)
