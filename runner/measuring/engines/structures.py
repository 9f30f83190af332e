"""backends/steps.h for ctypes, and the libraries that are built from it, checked as they load."""

import ctypes
import functools
import importlib.util
import itertools
import zlib
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from enum import IntEnum, auto
from pathlib import Path
from typing import Any

from runner.errors import DriverError

NONE = -1
HEADER = Path(__file__).parents[2] / "backends" / "steps.h"
REBUILD = "run `pip install -e .` in the checkout"


class Outcome(IntEnum):
    """How a step ended, unless with a driver's own, negative code."""

    DONE = 0
    CALL_FAILED = auto()
    WRONG_REPLY = auto()
    NO_REPLY = auto()
    KERNEL_LEFT = auto()
    ABANDONED = auto()
    REPLY_DIFFERS = auto()


def _fields(kind: Any, *names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names]


class _Strict(Structure):
    """ctypes would take a misspelt field as a new attribute, which C never sees."""

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(type(self), name)
        super().__setattr__(name, value)


class CMemory(_Strict):
    """`struct memory`."""

    _fields_ = (
        *_fields(c_void_p, "outgoing", "incoming", "view", "handle"),
        ("bytes", c_size_t),
        *_fields(c_int32, "is_pointer", "code"),
        ("region", c_size_t * 3),
        *_fields(c_void_p, "owner", "source"),
        ("flags", ctypes.c_uint64),
    )


class CLaunch(_Strict):
    """`struct launch`."""

    _fields_ = (
        ("kernel", c_void_p),
        ("dimensions", c_size_t),
        *_fields(c_size_t * 3, "global_size", "local_size"),
        ("global_offset", POINTER(c_size_t)),
        *_fields(c_size_t, "local_bytes", "starts_early", "argument_count"),
        ("arguments", POINTER(c_void_p)),
        ("argument_types", POINTER(c_int)),
    )


class CStep(_Strict):
    """`struct step`."""

    _fields_ = (
        *_fields(c_int32, "op", "column", "event", "after_count"),
        ("after", POINTER(c_int32)),
        *_fields(c_void_p, "queue", "launch", "memory", "target", "host"),
        *_fields(c_size_t, "offset", "target_offset", "nbytes", "host_bytes"),
        *_fields(c_size_t, "rows", "pitch", "other_pitch"),
        *_fields(c_void_p, "task", "arithmetic"),
        *_fields(c_void_p, "handle", "own_event", "versions", "comparisons"),
        *_fields(c_int32, "count", "blocking", "flags", "skip"),
        *_fields(c_int64, "to_host", "number_type"),
        ("place", c_void_p),
        *_fields(c_int32, "index", "alive_index"),
        *_fields(c_int64, "value", "nanoseconds", "limit_ns"),
        *_fields(ctypes.c_double, "low", "high"),
    )


class CComparison(_Strict):
    """`struct comparison`."""

    _fields_ = (
        ("mask", c_void_p),
        *_fields(c_size_t, "start", "count", "size"),
        ("kind", c_int64),
        *_fields(ctypes.c_double, "rtol", "atol", "period"),
    )


class CInstruction(_Strict):
    """`struct instruction`."""

    _fields_ = (
        *_fields(c_int64, "code", "number_type"),
        ("address", c_void_p),
        ("length", c_size_t),
    )


class CStatement(_Strict):
    """`struct statement`."""

    _fields_ = (
        ("instructions", POINTER(CInstruction)),
        *_fields(c_int64, "count", "ending"),
        ("length", c_size_t),
        ("result", c_void_p),
    )


class CMeeting(_Strict):
    """`struct meeting`."""

    _fields_ = _fields(c_int64, "lanes", "arrivals", "is_abandoned", "spins_before_yielding")


class CBackend(_Strict):
    """`struct backend`."""

    _fields_ = (
        ("call_names", POINTER(c_char_p)),
        ("state_bytes", c_size_t),
        ("prepare", CFUNCTYPE(None, c_void_p)),
        *_fields(c_void_p, "perform", "failure"),
    )


class CLane(_Strict):
    """`struct lane`."""

    _fields_ = (
        ("backend", POINTER(CBackend)),
        ("calls", POINTER(c_void_p)),
        ("state", POINTER(c_int64)),
        *_fields(POINTER(c_void_p), "events", "wait_list"),
        ("meeting", POINTER(CMeeting)),
        *_fields(c_int64, "meetings", "relaunches", "requests", "kernel_end"),
        *_fields(c_int32, "event_count", "failed_step"),
        *_fields(c_uint32, "token", "token_step", "reply"),
    )


class _Member(Structure):
    _fields_ = (("name", c_char_p), *_fields(c_size_t, "offset", "size"))


def _declared() -> set[tuple[str, int, int]]:
    members = set()
    for structure in _Strict.__subclasses__():
        name = structure.__name__.removeprefix("C").lower()
        members.add((name, 0, ctypes.sizeof(structure)))
        for field, *_ in structure._fields_:
            place = getattr(structure, field)
            members.add((f"{name}.{field}", place.offset, place.size))
    return members


def _library(package: str) -> ctypes.CDLL:
    """The library that setup.py builds from a package's C files, if it is of these very files."""
    folder = Path(importlib.import_module(package).__path__[0])
    sources = [HEADER, *sorted(folder.glob("[!.]*.[ch]"))]
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in sources))
    spec = importlib.util.find_spec(f"{package}._native")
    library = ctypes.CDLL(spec.origin) if spec else None
    if library is None or c_uint32.in_dll(library, "source_checksum").value != checksum:
        raise DriverError(f"the native loop is not built from this source: {REBUILD}")
    return library


def _array_in(library: ctypes.CDLL, kind: Any, name: str) -> Any:
    """One whose length only its last element shows."""
    return ctypes.pointer(kind.in_dll(library, name))


def names_in(array: Any) -> list[str]:
    return [name.decode() for name in itertools.takewhile(bool, array)]


class Loop:
    """loop.c, once it has been shown to agree with this file."""

    def __init__(self) -> None:
        library = _library("runner.measuring.engines")
        listed = itertools.takewhile(lambda m: m.name, _array_in(library, _Member, "members"))
        members = {(member.name.decode(), member.offset, member.size) for member in listed}
        differing = {name for name, _, _ in members ^ _declared()}
        if names_in(_array_in(library, c_char_p, "outcome_names")) != list(Outcome.__members__):
            differing.add("the outcomes")
        if differing:
            raise DriverError(f"C and Python disagree on {', '.join(sorted(differing))}")
        op_names = names_in(_array_in(library, c_char_p, "op_names"))
        self.ops = {name: number for number, name in enumerate(op_names)}  # by a step's class
        code_names = names_in(_array_in(library, c_char_p, "code_names"))
        self.codes = {name: number for number, name in enumerate(code_names)}  # of computing.h
        self.spin_for = ctypes.cast(library.spin_for, c_void_p).value
        self.replay = library.replay
        self.replay.argtypes = [c_void_p, c_void_p, c_int, c_int, c_void_p, c_int64, c_int64]


load_loop = functools.cache(Loop)


@functools.cache
def load_steps(backend: str) -> CBackend:
    return CBackend.in_dll(_library(f"runner.backends.{backend}"), "backend")
