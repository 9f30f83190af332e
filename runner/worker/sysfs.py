"""Where i915, xe and amdgpu keep a card's clock and power files."""

from dataclasses import dataclass
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
# Globs under the card's PCI folder.
FILES = {
    "i915": {
        "clock": "drm/card*/gt_act_freq_mhz",
        "rc6": "drm/card*/power/rc6_residency_ms",
        "min": "drm/card*/gt_min_freq_mhz",
        "max": "drm/card*/gt_max_freq_mhz",
        "boost": "drm/card*/gt_boost_freq_mhz",
        "lowest": "drm/card*/gt_RPn_freq_mhz",
        "highest": "drm/card*/gt_RP0_freq_mhz",
    },
    "xe": {
        "clock": "tile0/gt0/freq0/act_freq",
        "state": "tile0/gt0/gtidle/idle_status",
        "rc6": "tile0/gt0/gtidle/idle_residency_ms",
        "min": "tile0/gt0/freq0/min_freq",
        "max": "tile0/gt0/freq0/max_freq",
        "lowest": "tile0/gt0/freq0/rpn_freq",
        "highest": "tile0/gt0/freq0/rp0_freq",
    },
    "amdgpu": {
        "clock_hz": "hwmon/hwmon*/freq1_input",
        "state": "power_dpm_force_performance_level",
        "microwatts": "hwmon/hwmon*/power1_average",
    },
}


@dataclass(frozen=True)
class Card:
    """A GPU's folder in sysfs, and the kernel driver that decides what is in it."""

    folder: Path
    driver: str

    def file(self, name: str) -> Path | None:
        pattern = FILES[self.driver].get(name)
        return min(self.folder.glob(pattern), default=None) if pattern else None

    def number(self, name: str) -> int | None:
        text = _read(self.file(name))
        return int(text) if text and text.isdecimal() else None

    def clock_mhz(self) -> int | None:
        hertz = self.number("clock_hz")
        return self.number("clock") if hertz is None else hertz // 10**6

    def power_state(self) -> str | None:
        return _read(self.file("state") or self.folder / "power_state")

    def power_w(self) -> float | None:
        microwatts = self.number("microwatts")
        return None if microwatts is None else microwatts / 10**6

    def rc6_ms(self) -> int | None:
        return self.number("rc6")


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
