"""A buffer's numbers as a run stores them: an .npy file with one row, of the buffer's type.

A large one is never read whole. It is hashed, copied and sent in pieces, and mapped by its users.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

LARGE_BYTES = 2**22
PIECE = 2**20  # numbers


@dataclass(frozen=True)
class LargeFile:
    """Stands for the stored form of an .npy or .bin file, which stays on the disk."""

    path: str  # absolute
    dtype: str

    def __bytes__(self) -> bytes:
        return b"".join(pieces_of(self))


Content = bytes | LargeFile


def mapped(path: Path, dtype: str, mode: Literal["r", "c"] = "r") -> NDArray[Any]:
    """As the file has them. With the mode "c" they can be changed, and the file is not."""
    if path.suffix.lower() == ".bin":
        return np.asarray(np.memmap(path, dtype, mode))
    return np.asarray(np.lib.format.open_memmap(path, mode))


def numbers_in(content: Content) -> NDArray[Any]:
    """The caller's own to change. A large file's take no memory until they are changed."""
    if isinstance(content, bytes):
        return np.lib.format.read_array(io.BytesIO(content))
    return mapped(Path(content.path), content.dtype, "c").ravel().astype(content.dtype, copy=False)


def in_pieces(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Row after row, whatever their order in memory."""
    row = values.reshape(-1) if values.flags.c_contiguous else values.flat
    return (row[start : start + PIECE] for start in range(0, values.size, PIECE))


def stored_form(values: NDArray[Any], dtype: str) -> Iterator[bytes]:
    """What `numpy.save` would write for them as one row of that type."""
    header = io.BytesIO()
    described = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (values.size,)}
    np.lib.format.write_array_header_1_0(header, described)
    yield header.getvalue()
    for piece in in_pieces(values):
        with np.errstate(all="ignore"):
            converted = piece.astype(dtype, copy=False)
        yield converted.tobytes()


def pieces_of(content: Content) -> Iterator[bytes]:
    if isinstance(content, bytes):
        return iter([content])
    return stored_form(mapped(Path(content.path), content.dtype), content.dtype)


def content_of(stored: Path) -> Content:
    """Of a file that is in its stored form already."""
    if stored.suffix != ".npy" or stored.stat().st_size <= LARGE_BYTES:
        return stored.read_bytes()
    return LargeFile(str(stored.absolute()), np.lib.format.open_memmap(stored, "r").dtype.name)
