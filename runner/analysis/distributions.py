"""Histograms of whole samples, made a batch at a time so that any number of samples fits."""

from collections.abc import Iterable

import numpy as np

from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.script.buffers import Array

PER_DECADE = 50
EDGES_US = np.logspace(-2, 9, 11 * PER_DECADE + 1)
# For two modes: the samples, each mode's share of them, and the factors between the modes' times
# and between the lower peak and the valley.
FEWEST_SAMPLES, LEAST_SHARE, APART, DEPTH = 200, 0.2, 1.3, 5


def histograms(results: Results, rows: Iterable[Row]) -> dict[Row, Array]:
    """A run whose samples are damaged has empty ones."""
    counts = {row: np.zeros(len(EDGES_US) - 1, np.int64) for row in rows}
    by_key = {row.key: histogram for row, histogram in counts.items()}
    for run_id, stored in results.runs.items():
        for key, times in stored.sample_times():
            if (histogram := by_key.get((run_id, *key))) is not None:
                bins = np.searchsorted(EDGES_US[1:-1], times / 1000)
                histogram += np.bincount(bins, minlength=len(histogram))
    return counts


def two_modes(histogram: Array) -> tuple[float, float] | None:
    """Two peaks, each with a fifth of the samples, 30% apart and with a deep valley between."""
    total = histogram.sum()
    if total < FEWEST_SAMPLES:
        return None
    smooth, below = np.convolve(histogram, np.ones(3), "same"), np.cumsum(histogram)
    cuts = np.flatnonzero((below >= total * LEAST_SHARE) & (below <= total * (1 - LEAST_SHARE)))
    if not len(cuts):
        return None
    valley = cuts[smooth[cuts].argmin()]
    low, high = smooth[: valley + 1].argmax(), valley + smooth[valley:].argmax()
    if EDGES_US[high] < APART * EDGES_US[low] or smooth[valley] * DEPTH > min(
        smooth[low], smooth[high]
    ):
        return None
    centres = np.sqrt(EDGES_US[:-1] * EDGES_US[1:])
    return float(centres[low]), float(centres[high])
