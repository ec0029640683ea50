"""What the gate returns. Whatever is computed from these alone is post-processing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A count is believed from this many sigmas: about one empty bin in 700 passes.
SIGNIFICANT = 3.0
# A blank, a word or a format that is not in the data would be a visible fault, and needs more.
FIRM = 3.5


@dataclass(frozen=True, eq=False)
class Noisy:
    values: np.ndarray
    sigma: float

    def significant(self, sigmas: float = SIGNIFICANT) -> np.ndarray:
        """The counts, with those that noise alone could explain set to zero."""
        return np.where(self.values > sigmas * self.sigma, self.values, 0)

    def parts(self, sizes: Sequence[int]) -> list["Noisy"]:
        """The histograms of these sizes that stand end to end in it."""
        return [Noisy(values, self.sigma) for values in np.split(self.values, np.cumsum(sizes)[:-1])]


@dataclass(frozen=True, eq=False)
class FoundValues:
    counts: list[dict[str, float]]
    """For each column asked, its frequent values in sorted order with their noisy counts."""
    sigma: float


def combine(answers: Sequence[Noisy]) -> Noisy:
    """The best estimate from several answers to one query."""
    precisions = [answer.sigma**-2 for answer in answers]
    return Noisy(np.average([answer.values for answer in answers], axis=0, weights=precisions), sum(precisions) ** -0.5)
