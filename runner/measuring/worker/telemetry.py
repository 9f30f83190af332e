"""Reads a GPU's clock and power state, just before and just after a block of samples."""

import ctypes
import time
from dataclasses import dataclass
from typing import Protocol

from runner.backends.spec import DeviceInfo
from runner.measuring.records.measurements import DeviceState
from runner.measuring.worker import sysfs

NVML_CLOCK_SM = 1


@dataclass(frozen=True)
class Reading:
    """A device at one moment."""

    clock_mhz: int | None = None
    power_state: str | None = None
    power_w: float | None = None
    rc6_ms: int | None = None
    at_ms: float = 0


class Sensor(Protocol):
    """Reads one device, and changes nothing on it."""

    def read(self) -> Reading: ...


class NoSensor:
    """For a device that tells nothing."""

    def read(self) -> Reading:
        return Reading()


class SysfsSensor:
    """For Intel's and AMD's GPUs."""

    def __init__(self, card: sysfs.Card) -> None:
        self.card = card

    def read(self) -> Reading:
        card = self.card
        return Reading(
            card.clock_mhz(),
            card.power_state(),
            card.power_w(),
            card.rc6_ms(),
            time.monotonic() * 1000,
        )


class NvmlSensor:
    """For NVIDIA's GPUs."""

    def __init__(self, info: DeviceInfo) -> None:
        self.nvml, self.device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        look_up, name = self.nvml.nvmlDeviceGetHandleByUUID, f"GPU-{info.device_id}"
        if info.pci_address:
            look_up, name = self.nvml.nvmlDeviceGetHandleByPciBusId_v2, info.pci_address
        if self.nvml.nvmlInit_v2() or look_up(name.encode(), ctypes.byref(self.device)):
            raise OSError("NVML does not know this device")

    def _get(self, name: str, *arguments: int) -> int | None:
        value = ctypes.c_uint()
        failed = self.nvml[f"nvmlDeviceGet{name}"](self.device, *arguments, ctypes.byref(value))
        return None if failed else value.value

    def read(self) -> Reading:
        clock = self._get("ClockInfo", NVML_CLOCK_SM)
        level, milliwatts = self._get("PerformanceState"), self._get("PowerUsage")
        return Reading(
            clock, None if level is None else f"P{level}", milliwatts and milliwatts / 1000
        )


def find_sensor(info: DeviceInfo) -> Sensor:
    if "NVIDIA" in info.platform_name and info.device_type == "gpu":
        try:
            return NvmlSensor(info)
        except OSError:
            return NoSensor()
    card = sysfs.find_card(info.pci_address)
    return SysfsSensor(card) if card else NoSensor()


def compare(before: Reading, after: Reading) -> DeviceState:
    asleep = None
    if before.rc6_ms is not None and after.rc6_ms is not None and after.at_ms > before.at_ms:
        asleep = min(100 * (after.rc6_ms - before.rc6_ms) / (after.at_ms - before.at_ms), 100)
    return DeviceState(
        clock_before_mhz=before.clock_mhz,
        clock_mhz=after.clock_mhz,
        power_state=after.power_state,
        power_w=after.power_w,
        rc6_percent=asleep,
    )
