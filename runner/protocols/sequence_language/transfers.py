"""The commands that move or fill a buffer's contents, each for one pass of its instruction."""

import functools
import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from runner.errors import BadKey
from runner.protocols.sequence_language.commands import Pass, in_bytes
from runner.protocols.sequence_language.instructions import Instruction
from runner.script.paths import host_side, touches
from runner.script.steps import Command, Copy, Fill, HostTransfer, Map, Prefetch, Read, Unmap, Write
from runner.settings import formulas
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import put, why_unfit

Moving = TypeVar("Moving", HostTransfer, Copy)
MAX_PITCH_BYTES = 2**31 - 1  # as CUDA has it


def transfer(given: Instruction, at: Pass) -> Command:
    name, verb = given.what or "", given.do
    is_rectangle = bool(given.rows or given.pitch or given.to_pitch)
    is_whole = verb in ("write", "read") and not (given.offset or given.length or is_rectangle)
    argument = at.buffer(name, verb, may_be_image=is_whole)
    if verb in ("map", "unmap"):
        return (Map if verb == "map" else Unmap)(name, given.is_blocking)
    if verb == "prefetch":
        if given.to not in (None, "device", "host"):
            raise BadKey("to", f"is {given.to}. A prefetch goes to `device` or to `host`.")
        return Prefetch(name, to_host=given.to == "host")
    kind = Write if verb == "write" else Read
    if is_whole:
        return kind(name, given.is_blocking)
    if is_rectangle and not (given.rows and given.pitch and given.length):
        raise BadKey(
            verb, "a rectangle needs `rows`, `pitch`, and the `length` of a row. Add them."
        )
    first = at.count(given.offset or "0", "offset", 0)
    length = at.count(given.length, "length", 1) if given.length else argument.length - first
    offset, nbytes = _bytes_within(name, argument, first, max(length, 1))
    rest = f"{argument.length} - ({given.offset})" if at.formula("", given.offset) else None
    part = at.formula("offset", in_bytes(given.offset, argument))
    part += at.formula("nbytes", in_bytes(given.length or rest, argument))
    if verb == "fill":
        as_pattern = functools.partial(_pattern, argument)
        pattern = as_pattern(at.value(given.value, "value"))
        part += at.formula("pattern", given.value, convert=as_pattern)
        return Fill(name, offset, nbytes, pattern, formulas=part)
    if verb == "copy":
        target, target_offset = _target(given, at, first, length)
        part += at.formula("target_offset", in_bytes(given.to_offset or given.offset, argument))
        copy = Copy(name, offset, nbytes, target, target_offset, formulas=part)
        return _apart(_rectangle(copy, given, at) if is_rectangle else copy, at)
    step: HostTransfer = kind(name, given.is_blocking, offset=offset, nbytes=nbytes, formulas=part)
    return _rectangle(step, given, at) if is_rectangle else step


def _target(given: Instruction, at: Pass, first: int, length: int) -> tuple[str, int]:
    """Of a copy, and the byte at which it starts there."""
    if given.to is None:
        raise BadKey("to", "is missing. Write `{copy: a, to: b}`.")
    source, target = at.buffer(given.what, "copy"), at.buffer(given.to, "to")
    if source.dtype != target.dtype:
        problem = f"{given.what} holds {source.type} and {given.to} {target.type}"
        raise BadKey("to", f"{problem}. A copy does not convert: give them one type.")
    target_first = at.count(given.to_offset, "to_offset", 0) if given.to_offset else first
    return given.to, _bytes_within(given.to, target, target_first, length)[0]


def _apart(copy: Copy, at: Pass) -> Copy:
    read, written = touches(copy, at.buffers)
    if copy.buffer == copy.target and copy.pitch != copy.other_pitch:
        raise BadKey("to_pitch", "must be `pitch` in a copy within one buffer. Remove it.")
    if copy.buffer == copy.target and read.overlaps(written):
        raise BadKey("to", "overlaps what is copied. Set length and to_offset so that it does not.")
    return copy


def _rectangle(step: Moving, given: Instruction, at: Pass) -> Moving:
    """`pitch` is the source's, which for a write is the host's copy."""
    argument = at.buffers[step.buffer].argument
    length, size = at.count(given.length, "length", 1), argument.dtype.itemsize
    rows, varying = at.count(given.rows, "rows", 1), at.formula("rows", given.rows)
    fields = ("other_pitch", "pitch") if isinstance(step, Write) else ("pitch", "other_pitch")
    texts = {"pitch": given.pitch, "to_pitch": given.to_pitch or given.pitch}
    pitches = {}
    for field, (option, text) in zip(fields, texts.items(), strict=True):
        pitches[field] = at.count(text, option, length) * size
        if pitches[field] > MAX_PITCH_BYTES:
            raise BadKey(option, "is past the limit of 2 GiB from one row to the next. Lower it.")
        varying += at.formula(field, in_bytes(text, argument))
    step = replace(
        step,
        rows=rows,
        pitch=pitches["pitch"],
        other_pitch=pitches["other_pitch"],
        formulas=step.formulas + varying,
    )
    touched = touches(step, at.buffers)
    if isinstance(step, HostTransfer) and not given.data:
        touched.append(host_side(step, at.buffers))
    for touch in touched:
        whole = at.buffers[touch.buffer].argument
        if touch.stop > whole.nbytes:
            last = touch.stop // size - 1
            problem = f"reach element {last:,} of {touch.buffer}, which has {whole.length:,}"
            raise BadKey("rows", f"{problem}. Lower them, the pitch or the offset.")
    return step


def _bytes_within(name: str, buffer: BufferArgument, first: int, length: int) -> tuple[int, int]:
    if first + length > buffer.length:
        problem = f"reaches element {first + length - 1:,} of {name}, which has {buffer.length:,}"
        raise BadKey("length", f"{problem}. Lower the offset or the length.")
    return first * buffer.dtype.itemsize, length * buffer.dtype.itemsize


def _pattern(buffer: BufferArgument, value: formulas.Numbers) -> bytes:
    if buffer.fields:
        if value != 0:
            raise BadKey("value", "must be 0 for a buffer of structs. Use `write` for other data.")
        return bytes(math.gcd(buffer.dtype.itemsize, 4))
    (part,) = buffer.parts
    if problem := why_unfit(part, value):
        raise BadKey("value", f"{problem}. Change the value or the buffer's type.")
    if not isinstance(value, tuple):
        return np.array(value, part.dtype).tobytes()
    put(part, element := np.zeros(1, buffer.dtype), value)
    return element.tobytes()
