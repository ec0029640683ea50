"""What is observed of each series in each sequence, and the summaries of that. Real and drawn rows share this code.

Every value depends on one sequence alone.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import ndtri

from synthehr.documents import Record

SummaryKind = Literal["count", "rate", "level", "trend", "first", "occasions", "start", "end", "span"]
"""Of a series: its number of observations, their share of the occasions, the mean and the slope of their normal
scores, and the time of the first. Of a sequence: its number of occasions, its first and last time, and its span."""

# Spreads are exact at these lengths, and interpolated between them.
_LENGTHS = np.unique(np.geomspace(1, 1024, 40).round())
# The count at which spreads are as stated, and that beyond which they grow no more.
_PLAIN, _MOST_GROWN = 6, 64


class Memory(Record):
    """The variance of a series' normal scores, in parts: the sequence's own level, an AR(1) process, and noise."""

    steady: float
    fading: float
    noise: float
    decay: float
    growth: float = 0
    """Patients who are measured often vary more. All spreads grow with this power of the count."""

    def scale(self, counts: np.ndarray) -> np.ndarray:
        return np.asarray((np.clip(counts, 1, _MOST_GROWN) / _PLAIN) ** self.growth)

    def has_level(self, counts: np.ndarray) -> np.ndarray:
        """The mean of several values that alternate says nothing."""
        return np.asarray(counts == 1 if self.decay < 0 else counts > 0)

    def spreads(self, counts: np.ndarray) -> list[np.ndarray]:
        """The standard deviations of the mean of this many scores, and of their component along a straight line."""
        return [np.interp(counts, _LENGTHS, own) * self.scale(counts) for own in _spreads(self)]


@functools.lru_cache(maxsize=512)
def _spreads(memory: Memory) -> np.ndarray:
    n, lag = _LENGTHS[:, None], np.arange(1, _LENGTHS[-1])
    pairs = 2 * (n - lag).clip(0) * memory.decay**lag / n
    # The second factor is the autocorrelation of a straight line.
    line = pairs * (n**2 - 1 - 2 * lag * n - 2 * lag**2) / np.maximum(n**2 - 1, 1)
    within = memory.noise + memory.fading * (1 + np.array([pairs.sum(axis=1), line.sum(axis=1)]))
    return np.sqrt(np.array([memory.steady + within[0] / _LENGTHS, within[1]]).clip(1e-9))


class Summary(Record):
    """One number for each sequence, in bins. It is undefined where, say, the series was never observed."""

    kind: SummaryKind
    series: int | None = None
    memory: Memory | None = None
    """A level or a trend is divided by its spread, so that short and long series are on one scale."""
    edges: tuple[float, ...]
    scores: tuple[float, ...] = ()
    """Its feature: where it is undefined, then in each bin."""

    def bins(self, values: np.ndarray) -> np.ndarray:
        """0 where it is undefined. Values beyond the edges are in the outer bins."""
        return np.where(np.isnan(values), 0, 1 + np.searchsorted(self.edges[1:-1], values, side="right"))

    def feature(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.array(self.scores)[self.bins(values)])


class Runs:
    """Items that stand together by sequence, `counts` of them in each."""

    def __init__(self, counts: np.ndarray) -> None:
        self.counts, self.starts = counts, np.cumsum(counts) - counts
        self.owner = np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def position(self) -> np.ndarray:
        return np.asarray(np.arange(len(self.owner)) - self.starts[self.owner])

    @cached_property
    def line(self) -> np.ndarray:
        """In each sequence a straight line of mean 0 and norm 1."""
        n = self.counts.astype(float)
        return np.asarray((self.position - ((n - 1) / 2)[self.owner]) / np.sqrt((n**3 - n).clip(1) / 12)[self.owner])

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, values, len(self.counts))

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.sums(values) / np.maximum(self.counts, 1))

    def firsts(self, values: np.ndarray) -> np.ndarray:
        """NaN where a sequence has no item."""
        return np.where(self.counts > 0, np.append(values, np.nan)[self.starts], np.nan)


@dataclass(frozen=True, eq=False)
class Observations:
    occasions: Runs
    """The moments at which anything was recorded. A series has at most one observation in each."""
    times: np.ndarray
    """Of each occasion, in ticks."""
    at: Sequence[np.ndarray]
    """For each series, its occasions in order."""
    ranks: Sequence[np.ndarray]
    """For each series, where each of its values lies in its density, from 0 to 1."""

    @cached_property
    def counts(self) -> np.ndarray:
        """Series by sequences."""
        return np.array([np.bincount(self.occasions.owner[at], minlength=len(self.occasions.counts)) for at in self.at])

    def runs(self, series: int) -> Runs:
        return Runs(self.counts[series])

    def scores(self, series: int) -> np.ndarray:
        return np.asarray(ndtri(self.ranks[series]))

    def window(self) -> np.ndarray:
        """Each sequence's first time, and its last."""
        starts = self.occasions.starts
        return np.array([extreme.reduceat(self.times, starts) for extreme in (np.fmin, np.fmax)]).reshape(
            2, len(starts)
        )

    def values(self, summary: Summary) -> np.ndarray:
        """For each sequence; NaN where it is undefined."""
        occasions, series = self.occasions, summary.series
        if series is None:
            start, end = self.window()
            span = np.where(occasions.counts > 1, end - start, np.nan)
            return {"occasions": occasions.counts.astype(float), "start": start, "end": end, "span": span}[summary.kind]
        counts = np.where(self.counts[series] > 0, self.counts[series], np.nan)
        if summary.kind == "first":
            return self.runs(series).firsts(self.times[self.at[series]])
        if summary.memory is None:
            return counts / occasions.counts if summary.kind == "rate" else counts
        runs, (of_mean, of_line) = self.runs(series), summary.memory.spreads(counts)
        if summary.kind == "level":
            return np.where(summary.memory.has_level(counts), runs.means(self.scores(series)) / of_mean, np.nan)
        return np.where(counts > 1, runs.sums(self.scores(series) * runs.line) / of_line, np.nan)

    def features(self, summaries: Sequence[Summary]) -> np.ndarray:
        """Sequences by summaries."""
        found = [summary.feature(self.values(summary)) for summary in summaries]
        return np.reshape(found, (len(summaries), len(self.occasions.counts))).T


def spread_over(features: np.ndarray, owners: np.ndarray, parents: int, otherwise: Sequence[float]) -> np.ndarray:
    """The features of sequences, as those of all rows of the parent table. Those without rows have `otherwise`."""
    found = np.tile(np.array(otherwise, dtype=float), (parents, 1))
    found[owners] = features
    return found
