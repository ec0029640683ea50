"""Correlations over patients, with their sampling errors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from synthehr.evaluation.fitness.findings import MANY


@dataclass(frozen=True)
class Correlation:
    value: float = 0
    error: float = math.inf

    @property
    def known(self) -> bool:
        return math.isfinite(self.error)

    def distance(self, other: "Correlation") -> float:
        """In standard errors."""
        return abs(self.value - other.value) / math.hypot(self.error, other.error)


def correlation(first: np.ndarray, second: np.ndarray) -> Correlation:
    """Spearman's, among those who have both values."""
    both = ~np.isnan(first + second)
    if both.sum() < MANY or not (np.ptp(first[both]) and np.ptp(second[both])):
        return Correlation()
    x, y = (stats.zscore(stats.rankdata(own[both])) for own in (first, second))
    value = float(np.mean(x * y))
    # By the delta method, since the usual error is far too small for two rare flags. The usual one is the floor.
    spread = max(float(np.std(x * y - value * (x**2 + y**2) / 2)), 1 - value**2, 1 / math.sqrt(len(x)))
    return Correlation(value, spread / math.sqrt(len(x)))


def recurrence(first: np.ndarray, second: np.ndarray) -> Correlation:
    """For categories: how much more often than by chance the second value is the first, as Scott's pi."""
    shares = np.unique([first, second], return_counts=True)[1] / max(2 * len(first), 1)
    if len(first) < MANY or (room := 1 - float((shares**2).sum())) <= 0:
        return Correlation()
    differing = int((first != second).sum())
    error = math.sqrt((differing + 1) * (len(first) - differing + 1) / (len(first) + 2) ** 3)
    return Correlation(1 - differing / len(first) / room, max(error / room, 1 / math.sqrt(len(first))))
