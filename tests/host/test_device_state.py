"""Reading and pinning the clocks of made-up cards."""

import itertools
import os
import signal
import subprocess
import sys

import pytest

from runner.errors import RunError, Unsupported
from runner.measuring.host.clock import pinned_clock
from runner.measuring.worker import telemetry
from tests.host.made_up_cards import ADDRESS, CARDS, MadeUpCard, plain_write
from tests.support import measure, planted, table_of

METEOR_LAKE = "i915 with a media GT"
INTELS = [kind for kind in CARDS if not kind.startswith("amdgpu")]
READINGS = {
    "i915": (450, "D0", None, 70),
    "xe": (450, "gt-c6", None, 70),
    "amdgpu": (450, "auto", 35, None),
}


@pytest.mark.parametrize("kind", CARDS)
def test_readings(tmp_path, monkeypatch, kind):
    card = MadeUpCard(tmp_path, monkeypatch, kind).card
    state = telemetry.SysfsSensor(card).read()
    found = state.clock_mhz, state.power_state, state.power_w, state.rc6_ms
    assert found == READINGS[card.driver]


def test_rc6_is_a_share_of_the_samples_time():
    before, after = telemetry.Reading(rc6_ms=100, at_ms=0), telemetry.Reading(rc6_ms=130, at_ms=120)
    assert telemetry.compare(before, after).rc6_percent == 25


@pytest.mark.parametrize("kind", INTELS)
@pytest.mark.parametrize("mhz", [300, 700, 1300])
def test_only_the_render_gt_is_pinned_and_that_is_undone(tmp_path, monkeypatch, kind, mhz):
    card = MadeUpCard(tmp_path, monkeypatch, kind)
    before = card.files()
    with pytest.raises(ZeroDivisionError), pinned_clock(ADDRESS, mhz):
        assert set(card.limits()) - {None} == {mhz}
        assert not any("gt1" in name for name, _ in card.files().items() - before.items())
        raise ZeroDivisionError
    assert card.files() == before


@pytest.mark.parametrize("kind", INTELS)
def test_no_failed_write_leaves_a_limit_changed(tmp_path, monkeypatch, kind):
    for mhz, refused in itertools.product([700, 1250], range(6)):
        card = MadeUpCard(tmp_path / f"{mhz}-{refused}", monkeypatch, kind, [refused])
        before = card.files()
        try:
            with pinned_clock(ADDRESS, mhz):
                assert set(card.limits()) - {None} == {mhz}
        except Unsupported as error:
            assert "Input/output error" in str(error)
        assert card.files() == before


def test_a_limit_that_stays_is_named_with_its_value(tmp_path, monkeypatch):
    card = MadeUpCard(tmp_path, monkeypatch, METEOR_LAKE, refused=[4, 6])
    with (
        pytest.raises(RunError, match=r"write 1100 to \S+rps_max_freq_mhz$"),
        pinned_clock(ADDRESS, 700),
    ):
        pass
    assert card.limits() == (300, 700, 1300)


@pytest.mark.parametrize(
    ("kind", "mhz", "changed", "reason"),
    [
        ("amdgpu", 450, {}, "Intel GPU"),
        ("xe", 2000, {}, "300 to 1300"),
        (METEOR_LAKE, 100, {}, "300 to 1300"),
        (METEOR_LAKE, 700, {"min": 4250}, "would not take back"),
        (METEOR_LAKE, 700, {"boost": ""}, "does not tell its boost"),
    ],
)
def test_what_cannot_be_pinned_is_not_written(tmp_path, monkeypatch, kind, mhz, changed, reason):
    card = MadeUpCard(tmp_path, monkeypatch, kind)
    for name, value in changed.items():
        plain_write(card.card.file(name), f"{value}\n")
    with pytest.raises(Unsupported, match=reason), pinned_clock(ADDRESS, mhz):
        pytest.fail("pinned")
    assert card.writes == 0


def test_one_file_that_cannot_be_written_keeps_the_others_as_they_are(tmp_path, monkeypatch):
    card = MadeUpCard(tmp_path, monkeypatch, METEOR_LAKE)
    monkeypatch.setattr(os, "access", lambda file, _: "boost" not in file.name)  # also for root
    with pytest.raises(Unsupported, match="needs root"), pinned_clock(ADDRESS, 700):
        pytest.fail("pinned")
    assert card.writes == 0


def test_a_clock_that_the_driver_rounds(tmp_path, monkeypatch):
    card = MadeUpCard(tmp_path, monkeypatch, METEOR_LAKE)
    with pytest.raises(Unsupported, match="rounds 710 MHz to 700"), pinned_clock(ADDRESS, 710):
        pytest.fail("pinned")
    assert card.limits() == (300, 1100, 1300)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_clock(tmp_path, monkeypatch, number):
    card = MadeUpCard(tmp_path, monkeypatch, METEOR_LAKE)
    program = f"""
import pathlib, time
from runner.measuring.host import clock, signals
clock.sysfs.PCI_DEVICES = pathlib.Path("{tmp_path}")
with signals.stoppable(), clock.pinned_clock("{ADDRESS}", 700):
    print(flush=True)
    time.sleep(60)"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert card.limits() == (700, 700, 700)
        process.send_signal(number)
    assert card.limits() == (300, 1100, 1300)


def test_a_sweep_pins_only_when_asked_and_records_the_clock(tmp_path, monkeypatch, intel):
    card = MadeUpCard(tmp_path, monkeypatch, METEOR_LAKE)
    as_a_card = f"""
        import pathlib
        from runner.backends.opencl import devices
        from runner.measuring.worker import sysfs
        devices._pci_address = lambda device: "{ADDRESS}"
        sysfs.PCI_DEVICES = pathlib.Path("{tmp_path}")
        sysfs.FILES["i915"]["clock"] = sysfs.FILES["i915"]["max"]
        """
    summary = measure(
        tmp_path, *intel, "device.clock_mhz=null,300,1300", planted(tmp_path, as_a_card)
    )
    assert summary.clock_mhz.tolist() == [1100, 300, 1300]
    assert table_of(summary, "rounds").rc6_percent.tolist() == [0, 0, 0]
    assert card.limits() == (300, 1100, 1300)
