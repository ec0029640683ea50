"""How long a series remembers its values, from their squared differences at a few lags."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import ndtri

from synthehr.privacy.answers import SIGNIFICANT, Noisy
from synthehr.records.series.observations import Memory
from synthehr.records.series.queries import LAGS, MOMENTS

# The prior's means and spreads: the correlation at lag 1, the part of it that never fades, and the decay of the rest.
_USUAL, _SPREADS = np.array([0.65, 0.65, 0.75]), np.array([0.25, 0.3, 0.2])
_MOST = np.array([0.9999, 1, 0.99])
# Series that are long enough for the later lags differ from the others, so no difference is known better than this.
_MODEL_ERROR = 0.03
# The prior's spread of the variance among a lag's pairs, and what keeps its growth with the count modest.
_VARIANCE_SPREAD, _RIDGE, _MOST_GROWTH = 0.3, 0.1, 0.25


def bin_ranks(mass: np.ndarray) -> np.ndarray:
    """Each bin's mid-rank."""
    return np.asarray(((np.cumsum(mass) - mass / 2) / mass.sum()).clip(1e-3, 1 - 1e-3))


def variances(mass: np.ndarray) -> tuple[float, float]:
    """Of the ranks of values with this distribution, and of their normal scores."""
    ranks = bin_ranks(mass)
    first, second = (float(np.cov(own, aweights=mass, bias=True)) for own in (ranks, ndtri(ranks)))
    return max(first, 1e-3), max(second, 1e-3)


def fit_memory(answer: Noisy, variance: float, cap: float) -> Memory:
    """`answer` is one series' part of the Variograms under this `cap`, and `variance` that of its normal scores."""
    sums = answer.values.reshape(len(LAGS), -1)
    seen = sums[:, 0] > 2 * answer.sigma
    noise, (squares, mean, excess) = answer.sigma / sums[seen, 0], (sums[seen, 1:] / sums[seen, :1]).T
    # The variance among each lag's pairs, against that of all values.
    shrinking = 1 / (1 + (noise / MOMENTS / _VARIANCE_SPREAD) ** 2)
    among = (1 + shrinking * excess / MOMENTS - (shrinking * mean / MOMENTS) ** 2).clip(0.4, 2)
    differences = (squares / among).clip(0, 2)
    errors = np.hypot(noise * np.hypot(1, 1.5 * differences), _MODEL_ERROR * differences + 1e-4)
    growth = _growth(np.log(np.array(LAGS)[seen] + cap), np.log(among), shrinking)
    if seen[0] and min(squares[0], differences[0]) > 1 + SIGNIFICANT * errors[0]:
        # A record of changes, such as starting and stopping to smoke, alternates.
        return Memory(steady=0, fading=variance, noise=0, decay=max(1 - squares[0], -_MOST[2]))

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
    return Memory(steady=parts[0], fading=parts[1], noise=parts[2], decay=decay, growth=growth)


def _growth(log_counts: np.ndarray, log_variances: np.ndarray, weights: np.ndarray) -> float:
    """A ridge regression. The variance of ranks grows about as the spread of their normal scores does."""
    centred = log_counts - np.average(log_counts, weights=weights) if len(weights) else log_counts
    slope = (weights * centred) @ log_variances / ((weights * centred) @ centred + _RIDGE)
    return float(np.clip(slope, -_MOST_GROWTH, _MOST_GROWTH))
