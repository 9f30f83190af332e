"""Where i915, xe and amdgpu keep a card's clock and power files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")


def _i915(render_gts: str, cards: str) -> list[str]:
    """The render GT's file. The card's writes to every GT, so it serves only before Linux 5.19."""
    return [f"drm/card*/gt/gt0/{render_gts}", f"drm/card*/{cards}"]


def _i915_mhz(name: str) -> list[str]:
    return _i915(f"rps_{name}_freq_mhz", f"gt_{name}_freq_mhz")


# Globs under the card's PCI folder. The first that finds a file counts.
FILES = {
    "i915": {
        "clock": _i915_mhz("act"),
        "rc6": _i915("rc6_residency_ms", "power/rc6_residency_ms"),
        "min": _i915_mhz("min"),
        "max": _i915_mhz("max"),
        "boost": _i915_mhz("boost"),
        "lowest": _i915_mhz("RPn"),
        "highest": _i915_mhz("RP0"),
    },
    "xe": {
        "clock": ["tile0/gt0/freq0/act_freq"],
        "state": ["tile0/gt0/gtidle/idle_status"],
        "rc6": ["tile0/gt0/gtidle/idle_residency_ms"],
        "min": ["tile0/gt0/freq0/min_freq"],
        "max": ["tile0/gt0/freq0/max_freq"],
        "lowest": ["tile0/gt0/freq0/rpn_freq"],
        "highest": ["tile0/gt0/freq0/rp0_freq"],
    },
    "amdgpu": {
        "clock_hz": ["hwmon/hwmon*/freq1_input"],
        "state": ["power_dpm_force_performance_level"],
        "microwatts": ["hwmon/hwmon*/power1_average", "hwmon/hwmon*/power1_input"],
    },
}


@dataclass(frozen=True)
class Card:
    """A GPU's folder in sysfs, and the kernel driver that decides what is in it."""

    folder: Path
    driver: str

    def _files(self, name: str) -> Iterator[Path]:
        for pattern in FILES[self.driver].get(name, ()):
            yield from sorted(self.folder.glob(pattern))

    def file(self, name: str) -> Path | None:
        return next(self._files(name), None)

    def number(self, name: str) -> int | None:
        return _number(self.file(name))

    def clock_mhz(self) -> int | None:
        hertz = self.number("clock_hz")
        return self.number("clock") if hertz is None else hertz // 10**6

    def power_state(self) -> str | None:
        return _read(self.file("state") or self.folder / "power_state")

    def power_w(self) -> float | None:
        # Some kernels have both files, of which one refuses to be read.
        readings = map(_number, self._files("microwatts"))
        return next((microwatts / 10**6 for microwatts in readings if microwatts is not None), None)

    def rc6_ms(self) -> int | None:
        return self.number("rc6")


def _number(file: Path | None) -> int | None:
    text = _read(file)
    return int(text) if text and text.isdecimal() else None


def _read(file: Path | None) -> str | None:
    try:
        return file.read_text().strip() if file else None
    except OSError:  # absent, or the card is suspended
        return None


def find_card(pci_address: str | None) -> Card | None:
    if not pci_address:
        return None
    driver = (PCI_DEVICES / pci_address / "driver").resolve().name
    return Card(PCI_DEVICES / pci_address, driver) if driver in FILES else None
