"""Pins an Intel GPU's clock. The host does it, so a worker's crash cannot leave it pinned."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path

from runner.errors import RunError, Unsupported
from runner.worker import sysfs

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def pinned_clock(pci_address: str | None, mhz: int | None) -> Iterator[None]:
    if mhz is None:
        yield
        return
    card = sysfs.find_card(pci_address)
    if card is None or card.file("min") is None:
        raise Unsupported("device.clock_mhz needs an Intel GPU with the i915 or xe driver")
    lowest, highest = card.number("lowest") or 0, card.number("highest") or 0
    if not lowest <= mhz <= highest:
        raise Unsupported(f"this GPU's clock runs from {lowest} to {highest} MHz")
    saved = _limits(card)
    try:
        try:
            _set(card, dict.fromkeys(saved, mhz))
        except OSError as error:
            raise Unsupported(
                f"cannot write {error.filename}: {error.strerror}; it needs root"
            ) from None
        if set((actual := _limits(card)).values()) != {mhz}:
            raise Unsupported(f"the driver rounds {mhz} MHz to {actual['min']}: ask for that")
        yield
    finally:
        _restore(card, saved)


def _limits(card: sysfs.Card) -> dict[str, int]:
    found = {name: card.number(name) for name in ("min", "max", "boost")}
    return {name: mhz for name, mhz in found.items() if mhz is not None}


def _set(card: sysfs.Card, limits: dict[str, int]) -> None:
    # i915 refuses a minimum above the maximum, even for a moment.
    now = _limits(card)
    for name in ("max", "min", "boost") if limits["min"] > now["max"] else ("min", "max", "boost"):
        file: Path | None = card.file(name)
        if file and limits[name] != now[name]:
            file.write_text(f"{limits[name]}\n")


def _restore(card: sysfs.Card, saved: dict[str, int]) -> None:
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        _set(card, saved)
    except OSError as error:
        raise RunError(
            f"could not restore {error.filename}: set the limits back to {saved}"
        ) from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
