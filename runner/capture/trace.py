"""Reads what the layer has written of one process. layer/layer.h has the other side."""

import bisect
import functools
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Contents = int  # the hash of some bytes, which names their file
UNSAVED, ZEROS = 0, 1
MOST_RECORDS = 2**22
MAP_READ = 1  # among a map's flags
RECORD = np.dtype(
    [
        *(("outline", "u8"), ("began_ns", "i8"), ("ended_ns", "i8"), ("paused_ns", "i8")),
        *(("gap_ns", "u4"), ("allocating_ns", "u4"), ("thread", "u4")),
        *(("verb", "u1"), ("waits", "?"), ("is_saved", "?"), ("has_failed", "?")),
    ]
)


class Verb(IntEnum):
    """What a command does."""

    LAUNCH, WRITE, READ, COPY, FILL, MAP, UNMAP, BARRIER, FLUSH, FINISH, WAIT, POLL = range(12)
    OTHER = 12  # no step can do it


class Family(IntEnum):
    """The call that made some memory."""

    BUFFER, IMAGE, SVM, FINE_SVM, USM_DEVICE, USM_HOST, USM_SHARED = range(7)


class Form(IntEnum):
    """What a program was made from."""

    UNKNOWN, SOURCE, SPIRV, BINARY = range(4)


class Recipe(NamedTuple):
    """How a program was made."""

    form: int
    code: Contents
    build: Contents  # its options and headers


class Entry(NamedTuple):
    """One kernel of one program."""

    recipe: Recipe
    name: str


class Queue(NamedTuple):
    """One of the program's command queues."""

    device: str
    is_in_order: bool
    is_profiled: bool


@dataclass(frozen=True)
class Memory:
    """A whole buffer, image or allocation."""

    id: int
    family: Family
    nbytes: int
    flags: int
    format: tuple[int, ...]  # an image's channel order and channel type
    sides: tuple[int, ...]
    role: int  # equal for those that each pass makes at the same place
    born: int  # the index of the first command after its creation
    is_odd: bool  # of a kind that no sequence has


class Place(NamedTuple):
    """Where in some memory a command or an argument starts."""

    memory: int
    offset: int
    part_bytes: int  # of a sub-buffer, or else 0
    pitch: int


@dataclass(frozen=True)
class Given:
    """What a launch got for one argument. Local memory has only a size."""

    nbytes: int
    place: Place | None = None
    value: bytes | None = None
    sampler: tuple[int, ...] | None = None  # normalized, address and filter, as OpenCL has them
    points: bool = False  # whether the value is or holds an address


@dataclass(frozen=True)
class Command:
    """One call that enqueues, flushes or waits."""

    index: int  # among the process's records
    verb: Verb
    waits: bool
    call: str = ""
    queue: int = 0
    after: tuple[int, ...] = ()  # events are handles, which a driver may use again
    event: int = 0
    place: Place | None = None
    target: Place | None = None
    nbytes: int = 0  # of a row, if it has rows
    rows: int = 0
    data: Contents = UNSAVED  # what a write sends; for a map, what the host gets to see
    pattern: bytes = b""
    is_pinned: bool = False  # whether the host's side is memory of the driver's
    map_flags: int = 0
    entry: Entry | None = None
    follows_pointers: bool = False
    arguments: tuple[Given, ...] = ()
    global_size: tuple[int, ...] = ()
    local_size: tuple[int, ...] = ()
    global_offset: tuple[int, ...] = ()

    @property
    def places(self) -> list[Place]:
        places = self.place, self.target, *(given.place for given in self.arguments)
        return [place for place in places if place]


class Release(NamedTuple):
    """The end of some memory, before the command of that index."""

    before: int
    contents: Contents | None  # None if the last state has them


@dataclass
class Notes:
    """All but the records. A state has the contents of all memory, before one command."""

    commands: dict[int, Any] = field(default_factory=dict)  # still as JSON has them
    states: set[int] = field(default_factory=set)
    changes: defaultdict[int, list[tuple[int, Contents]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    memories: dict[int, Memory] = field(default_factory=dict)
    releases: dict[int, Release] = field(default_factory=dict)
    # What the host has written with no call, by the index of the next command.
    host_writes: defaultdict[int, list[tuple[int, Contents]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    queues: dict[int, Queue] = field(default_factory=dict)
    entries: dict[int, Entry] = field(default_factory=dict)
    recipes: set[Recipe] = field(default_factory=set)
    origins: dict[Contents, Recipe] = field(default_factory=dict)  # of the binaries that it fetched
    remarks: list[tuple[int, str]] = field(default_factory=list)  # calls that are no commands
    unwatched: set[str] = field(default_factory=set)  # extensions that pass the layer by

    def take(self, note: Any) -> None:
        match note["is"]:
            case "command":
                self.commands[note["index"]] = note
            case "state":
                self.states.add(note["index"])
                for memory, contents in note["contents"]:
                    self.changes[memory].append((note["index"], contents))
            case "memory":
                self.memories[note["id"]] = _memory(note)
            case "release":
                contents = note["data"] if note["changed"] else None
                self.releases[note["memory"]] = Release(note["index"], contents)
            case "host_write":
                self.host_writes[note["index"]].append((note["memory"], note["data"]))
            case "queue":
                flags = note["flags"]
                self.queues[note["id"]] = Queue(_text(note["device"]), not flags & 1, flags & 2 > 0)
            case "kernel":
                self.entries[note["id"]] = Entry(Recipe(*note["recipe"]), _text(note["entry"]))
            case "build":
                self.recipes.add(Recipe(*note["recipe"]))
            case "origin":
                self.origins[note["binary"]] = Recipe(*note["recipe"])
            case "remark":
                self.remarks.append((note["index"], note["call"]))
            case "unwatched":
                self.unwatched.add(_text(note["name"]))


def _text(digits: str) -> str:
    return bytes.fromhex(digits).decode(errors="replace")


def _memory(note: Any) -> Memory:
    sides = tuple(filter(None, note["sides"]))
    facts = note["bytes"], note["flags"], tuple(note["format"]), sides, note["role"], note["born"]
    return Memory(note["id"], Family(note["family"]), *facts, is_odd=bool(note["odd"]))


class Store:
    """The files of contents, which all processes share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "contents"

    def path(self, contents: Contents) -> Path:
        return self.folder / f"{contents:016x}"

    def has(self, contents: Contents) -> bool:
        return contents == ZEROS or self.path(contents).exists()

    def bytes_of(self, contents: Contents, count: int) -> "np.ndarray[Any, np.dtype[np.uint8]]":
        if contents == ZEROS:
            return np.zeros(count, np.uint8)
        return np.memmap(self.path(contents), np.uint8, "r").view(np.ndarray)


class Trace:
    """One process. `records` has a row for each command, and `notes` has more for some."""

    def __init__(self, calls: Path) -> None:
        records = np.fromfile(calls, RECORD, calls.stat().st_size // RECORD.itemsize)
        self.records = records[: np.flatnonzero(records["thread"]).max(initial=-1) + 1]
        self.store, self.notes = Store(calls.parent), Notes()
        for line in _whole_lines(calls.with_suffix(".notes")):
            self.notes.take(json.loads(line))
        for changes in self.notes.changes.values():
            changes.sort(key=lambda change: change[0])
        self.command = functools.cache(self._command)

    def contents_at(self, memory: int, state: int) -> Contents:
        """Memory that nothing has written counts as zeros."""
        changes = self.notes.changes.get(memory, [])
        count = bisect.bisect_right(changes, state, key=lambda change: change[0])
        release = self.notes.releases.get(memory)
        if release and release.before <= state and release.contents is not None:
            return release.contents
        return changes[count - 1][1] if count else ZEROS

    def _command(self, index: int) -> Command:
        note, record = self.notes.commands[index], self.records[index]
        return Command(
            index=index,
            verb=Verb(record["verb"]),
            waits=bool(record["waits"]),
            call=note["call"],
            queue=note["queue"],
            after=tuple(note["after"]),
            event=note["event"],
            place=self._place(note.get("place")),
            target=self._place(note.get("target")),
            nbytes=note["bytes"],
            rows=note["rows"],
            data=note.get("data", UNSAVED),
            pattern=bytes.fromhex(note.get("pattern", "")),
            is_pinned=bool(note.get("pinned")),
            map_flags=note.get("map_flags", 0),
            entry=self.notes.entries.get(note.get("kernel")),
            follows_pointers=bool(note.get("follows_pointers")),
            arguments=tuple(map(self._given, note.get("arguments", ()))),
            global_size=tuple(note.get("global_size", ())),
            local_size=tuple(note.get("local_size", ())),
            global_offset=tuple(note.get("global_offset", ())),
        )

    def _place(self, numbers: list[int] | None) -> Place | None:
        """A forked child has no notes of what it has inherited."""
        return Place(*numbers) if numbers and numbers[0] in self.notes.memories else None

    def _given(self, note: Any) -> Given:
        value = bytes.fromhex(note["value"]) if "value" in note else None
        sampler = tuple(note["sampler"]) if "sampler" in note else None
        place = self._place(note.get("place"))
        return Given(note["bytes"], place, value, sampler, bool(note.get("points")))


def _whole_lines(file: Path) -> Iterator[bytes]:
    """The file ends with nulls, and with a part of a line if the process was killed."""
    lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
    return iter(lines)


def traces_in(folder: Path) -> list[Trace]:
    """In the order in which the processes began."""
    return [Trace(calls) for calls in sorted(folder.glob("*.calls"))]
