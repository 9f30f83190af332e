"""The devices that a backend finds."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from runner.backends.spec import DeviceInfo
from runner.errors import DriverError


@dataclass
class Listing:
    """The devices that a backend can use, each with the bindings' object for it."""

    usable: list[tuple[DeviceInfo, Any]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each other one, and what it raised

    @contextlib.contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """One broken driver must not take the others with it."""
        try:
            yield
        except Exception as error:
            self.skipped.append(f"{what} raised {type(error).__name__}: {error}".splitlines()[0])

    def at(self, slot: str) -> tuple[DeviceInfo, Any]:
        for info, device in self.usable:
            if info.device_slot == slot:
                return info, device
        raise DriverError(f"the device {slot} is gone. {'; '.join(self.skipped)}".strip())


def slots(platforms: list[str]) -> list[str]:
    """A name for each device, given its platform's."""
    seen: Counter[str] = Counter()
    names = []
    for platform in platforms:
        names.append(f"{platform}:{seen[platform]}")
        seen[platform] += 1
    return names
