"""Pins an Intel GPU's clock. The host does it, so a worker's crash cannot leave it pinned."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from runner.errors import RunError, Unsupported
from runner.measuring.worker import sysfs

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
Limits = dict[str, int]  # MHz for min, max and, where the driver has it, boost


@contextlib.contextmanager
def pinned_clock(pci_address: str | None, mhz: int | None) -> Iterator[None]:
    if mhz is None:
        yield
        return
    card = sysfs.find_card(pci_address)
    if card is None or card.file("min") is None:
        raise Unsupported("device.clock_mhz needs an Intel GPU with the i915 or xe driver")
    clock = _Clock(card)
    saved = clock.limits_to_restore(mhz)
    try:
        clock.pin(mhz)
        yield
    finally:
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        try:
            clock.restore(saved)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class _Clock:
    """The limits of one card's render GT."""

    def __init__(self, card: sysfs.Card) -> None:
        self.card = card
        files = {name: card.file(name) for name in ("min", "max", "boost")}
        self.files: dict[str, Path] = {name: file for name, file in files.items() if file}

    def limits_to_restore(self, mhz: int) -> Limits:
        """Raises Unsupported, with nothing written, unless pinning can be both done and undone."""
        lowest, highest = self._required("lowest"), self._required("highest")
        if not lowest <= mhz <= highest:
            raise Unsupported(f"this GPU's clock runs from {lowest} to {highest} MHz")
        limits = {name: self._required(name) for name in self.files}
        for name, file in self.files.items():
            if not os.access(file, os.W_OK):
                raise Unsupported(f"cannot write {file}: it needs root")
            if not lowest <= limits[name] <= highest:
                problem = f"{file} is {limits[name]}, which the driver would not take back"
                raise Unsupported(f"{problem}: set it from {lowest} to {highest} first")
        return limits

    def _required(self, name: str) -> int:
        if (mhz := self.card.number(name)) is None:
            raise Unsupported(f"this GPU does not tell its {name} clock, so it is left alone")
        return mhz

    def pin(self, mhz: int) -> None:
        for name in self._order(mhz):
            try:
                self._write(name, mhz)
            except OSError as error:
                raise Unsupported(f"cannot write {self.files[name]}: {error.strerror}") from None
            if (actual := self._required(name)) != mhz:
                raise Unsupported(f"the driver rounds {mhz} MHz to {actual}: ask for that")

    def restore(self, saved: Limits) -> None:
        """One write that fails keeps no other from being tried, and is itself tried again."""
        for name in self._order(saved["min"]) * 2:
            with contextlib.suppress(OSError):
                self._write(name, saved[name])
        if left := [name for name in saved if self.card.number(name) != saved[name]]:
            remedy = ", and ".join(f"{saved[name]} to {self.files[name]}" for name in left)
            raise RunError(f"could not restore the GPU's clock: write {remedy}")

    def _order(self, new_minimum: int) -> list[str]:
        """i915 refuses a minimum above the maximum, even for a moment."""
        must_raise_maximum = new_minimum > (self.card.number("max") or 0)
        first = "max" if must_raise_maximum else "min"
        return sorted(self.files, key=lambda name: name != first)

    def _write(self, name: str, mhz: int) -> None:
        if self.card.number(name) != mhz:
            self.files[name].write_text(f"{mhz}\n")
