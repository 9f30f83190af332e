"""The one format between worker, host and parent: a JSON object on each line."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from runner.script.steps import Array

Record = dict[str, Any]


def to_line(record: Record) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def pack(values: Array) -> str:
    data = np.ascontiguousarray(values, "<i8").tobytes()
    return base64.b64encode(zlib.compress(data, 1)).decode()


def unpack(text: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")


def pack_files(files: dict[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def unpack_files(files: dict[str, str]) -> dict[str, bytes]:
    return {name: base64.b64decode(text) for name, text in files.items()}
