"""A few numbers that stand for an output, so that two workers' results can be compared.

The output is cut into blocks, and each block is summed with fixed random signs. Rounding errors
then add up as the block's norm does, while a single wrong element shows at its full size.
"""

import json
import math
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from runner.measuring import wire
from runner.script.buffers import Array

BLOCKS = 32
LEAST_RTOL = 5e-5  # two maths libraries may differ by more than a kernel does from its formula
MARGIN = 2  # on each side's tolerance, since a sum of errors can exceed its usual size


@dataclass(frozen=True)
class Fingerprint:
    """Of one buffer, or of one field of its structs."""

    name: str
    block: int  # elements in each
    sums: list[float]
    leeways: list[float]  # how far rounding may have moved each sum
    exact: list[int]  # for each block, a checksum of what no rounding can change

    @classmethod
    def of(cls, name: str, values: Array, rtol: float, atol: float, period: float | None) -> Self:
        block, is_real = math.ceil(len(values) / BLOCKS), values.dtype.kind == "f"
        signs = np.random.default_rng(0).choice([-1.0, 1.0], values[:block].size)
        sums, norms, exact = [], [], []
        for start in range(0, len(values), block):
            piece = np.ascontiguousarray(values[start : start + block]).reshape(-1)
            with np.errstate(all="ignore"):
                reals = np.nan_to_num(piece.astype(float), nan=0, posinf=0, neginf=0)
                reals = np.sin(2 * np.pi / period * reals) * period if period else reals
                sums.append(float(np.sum(reals * signs[: reals.size])))
                norms.append(float(np.linalg.norm(reals)))
            kinds = np.isnan(piece) + 2 * np.isposinf(piece) + 3 * np.isneginf(piece)
            exact.append(zlib.crc32((kinds if is_real or atol else piece).tobytes()))
        # What nearly cancels keeps the rounding of its terms, so no block counts as a small one.
        scales = np.maximum(norms, np.median(norms))
        leeways = (max(rtol, LEAST_RTOL) if is_real else 0) * scales + atol * math.sqrt(signs.size)
        return cls(name, block, sums, (MARGIN * leeways).tolist(), exact)

    def first_difference(self, other: Self) -> range | None:
        """The elements among which the two first differ beyond rounding."""
        apart = np.abs(np.subtract(self.sums, other.sums)) > np.add(self.leeways, other.leeways)
        differing = np.flatnonzero(apart | np.not_equal(self.exact, other.exact))
        if not differing.size:
            return None
        start = int(differing[0]) * self.block
        return range(start, start + self.block)


def as_text(fingerprints: list[Fingerprint]) -> str | None:
    return json.dumps(wire.encode(fingerprints)) if fingerprints else None


def from_text(text: str) -> dict[str, Fingerprint]:
    fingerprints = wire.decode(list[Fingerprint], json.loads(text))
    return {fingerprint.name: fingerprint for fingerprint in fingerprints}
