"""What one sample of a loop takes in and leaves, so that two loops can be shown to do one job."""

import functools
import json
from dataclasses import dataclass, field
from typing import Self

from runner.measuring import wire
from runner.measuring.records.fingerprints import Fingerprint


@dataclass(frozen=True)
class Input:
    """Data that a sample starts from."""

    name: str
    checksum: int  # of its initial data
    sent_bytes: int  # those of it that the sample uploads
    is_prepared: bool = False  # whether untimed steps write it first


@dataclass(frozen=True)
class Product:
    """Numbers that a sample leaves, on the host or on the device, and has no further use for."""

    fingerprint: Fingerprint
    is_on_host: bool
    scalar: str  # their type
    count: int
    written_bytes: int | None  # unless a kernel updates them, which may be any of them
    times: int  # how often the sample makes them anew from the same data

    @property
    def name(self) -> str:
        return self.fingerprint.name

    def is_shaped_like(self, other: Self) -> bool:
        ours, theirs = ((p.is_on_host, p.scalar, p.count) for p in (self, other))
        return ours == theirs


@dataclass(frozen=True)
class Footprint:
    """Scratch space is in neither list."""

    inputs: list[Input] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    obstacle: str | None = None  # why it could not be taken, in words that follow the loop's name

    def as_text(self) -> str:
        return json.dumps(wire.encode(self))


@functools.lru_cache(maxsize=1024)  # the ways to drive one loop all have the same
def footprint_in(text: str) -> Footprint:
    return wire.decode(Footprint, json.loads(text))
