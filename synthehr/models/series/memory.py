"""How long a series remembers its values, from their squared differences at a few lags."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import ndtri

from synthehr.privacy.answers import SIGNIFICANT, Noisy
from synthehr.records.series.observations import Memory
from synthehr.records.series.queries import LAGS

# The prior's means and spreads: the correlation at lag 1, the part of it that never fades, and the decay of the rest.
_USUAL, _SPREADS = np.array([0.65, 0.65, 0.75]), np.array([0.25, 0.3, 0.2])
_MOST = np.array([0.9999, 1, 0.99])
# Series that are long enough for the later lags differ from the others, so no difference is known better than this.
_MODEL_ERROR = 0.03


def bin_ranks(mass: np.ndarray) -> np.ndarray:
    """Each bin's mid-rank."""
    return np.asarray(((np.cumsum(mass) - mass / 2) / mass.sum()).clip(1e-3, 1 - 1e-3))


def variances(mass: np.ndarray) -> tuple[float, float]:
    """Of the ranks of values with this distribution, and of their normal scores."""
    ranks = bin_ranks(mass)
    first, second = (float(np.cov(own, aweights=mass, bias=True)) for own in (ranks, ndtri(ranks)))
    return max(first, 1e-3), max(second, 1e-3)


def fit_memory(answer: Noisy, variance: float) -> Memory:
    """`answer` is one series' part of the Variograms, and `variance` that of its normal scores."""
    pairs, squares = answer.values.reshape(-1, 2).T
    seen = pairs > 2 * answer.sigma
    differences = (squares[seen] / pairs[seen]).clip(0, 2)
    errors = np.hypot(answer.sigma * np.hypot(1, differences) / pairs[seen], _MODEL_ERROR * differences + 1e-4)

    if seen[0] and differences[0] > 1 + SIGNIFICANT * errors[0]:
        # A record of changes, such as starting and stopping to smoke, alternates.
        return Memory(steady=0, fading=variance, noise=0, decay=max(1 - differences[0], -_MOST[2]))

    def misfit(guess: np.ndarray) -> np.ndarray:
        first, lasting, decay = guess
        made = np.minimum(first * (lasting + (1 - lasting) * decay ** (np.array(LAGS)[seen] - 1)), 1)
        # No part of the variance may be negative, that of the noise included.
        excess = max(first * (lasting + (1 - lasting) / decay) - 1, 0)
        ranked = 6 / np.pi * np.arcsin(made / 2)
        return np.array([*(1 - ranked - differences) / errors, *(guess - _USUAL) / _SPREADS, 100 * excess])

    first, lasting, decay = least_squares(misfit, _USUAL, bounds=([0, 0, 0.2], _MOST)).x
    steady = first * lasting
    fading = min((first - steady) / decay, 1 - steady)
    parts = variance * np.array([steady, fading, max(1 - steady - fading, 0)])
    return Memory(steady=parts[0], fading=parts[1], noise=parts[2], decay=decay)
