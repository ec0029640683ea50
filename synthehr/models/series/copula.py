"""Fits a Gaussian copula to one noisy, clipped sum of products, by the method of simulated moments.

The simulation has the same bins, gaps and clipping as the measurement, so none of them weakens the correlations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from synthehr.privacy.gate import Gate
from synthehr.records.series.queries import Products
from synthehr.schema.series import Copula

# The simulation undoes the clipping, so a tight bound costs no bias. It only lets unusual patients count for less.
_CLIP_QUANTILE = 0.7
# A round corrects at least a third of what is left.
_ROUNDS, _STEPS = 8, 30
# The sum for two rare features is steeply convex in their correlation, so a full step would overshoot.
_LONGEST_STEP = 0.4
# The prior on a correlation, and the weight of the log determinant that keeps the matrix from being singular.
_PRIOR_SPREAD, _BARRIER = 0.3, 2.0
# No correlation is trusted beyond this, times 1 less its square: the real data are not Gaussian.
_MODEL_ERROR = 0.015
# Known features that nearly repeat others add a direction with less variance than this, which is dropped.
_LEAST_VARIANCE = 0.03


def independent(known: int, size: int) -> Copula:
    return _copula(np.zeros((known, size)), np.eye(size))


def _copula(effects: np.ndarray, factor: np.ndarray) -> Copula:
    return Copula(effects=effects.round(5).tolist(), factor=factor.round(5).tolist())


@dataclass(frozen=True, eq=False)
class Trial:
    """Simulated rows."""

    known: np.ndarray
    weights: np.ndarray
    """They add up to the weight of the real rows."""
    run: Callable[[Copula], tuple[np.ndarray, np.ndarray]]
    """Gives the rows' normal variables and their features, from the same random numbers each time."""
    alike: Sequence[Sequence[bool]] = ()
    """Groups of variables whose correlations are shrunk toward their mean, and not toward 0."""


def fit_copula(gate: Gate, query: Products, cost: float, trial: Trial) -> Copula:
    known, size = trial.known, query.size
    spread = known.std(axis=0).clip(1e-6)
    standard = (known - known.mean(axis=0)) / spread
    variances, axes = np.linalg.eigh(standard.T @ standard / len(known))
    variances, axes = variances[variances > _LEAST_VARIANCE], axes[:, variances > _LEAST_VARIANCE]
    # The variables load on the principal components of the known features, and on their own independent noise.
    to_known, rank = (axes * np.sqrt(variances)).T, len(variances)
    loadings, copula, answer = np.eye(size, rank + size, rank), independent(query.known, size), None
    for _ in range(_ROUNDS):
        normal, own = trial.run(copula)
        features = np.hstack([known, own])
        norms = query.measurement.norms(features)
        if answer is None:
            query = replace(query, bound=float(np.quantile(np.append(norms[norms > 0], 1), _CLIP_QUANTILE)))
            (answer,) = gate.sums("series", [query], [cost])
            entries = query.measurement.entries[:, query.known :]
        weights = (trial.weights * query.bound / np.maximum(norms, query.bound))[:, None]
        error = np.zeros(entries.shape)
        error[entries] = answer.values - ((features * weights).T @ own)[entries]
        # By Stein's lemma this is the slope of each sum in its correlation, at 0. Elsewhere it errs on the high side.
        slopes = features * np.hstack([standard, normal - normal.mean(axis=0)])
        response = (slopes * weights).T @ slopes[:, query.known :]
        # Two rare features may hardly meet in the simulation, which would hide how well their link was measured.
        each = (slopes * weights).sum(axis=0)
        response = np.maximum(response, np.outer(each, each[query.known :]) / weights.sum()).clip(1e-9)
        now = _correlations(loadings, to_known)
        precision = entries / ((answer.sigma / response) ** 2 + (_MODEL_ERROR * (1.05 - now**2)) ** 2)
        wanted = (now + error / response).clip(-3, 3)
        total = precision + entries / _PRIOR_SPREAD**2
        usual = _usual(wanted, precision, trial.alike)
        step = usual + (wanted - usual) * precision / total.clip(1e-9) - now
        loadings = _nearest(loadings, to_known, now + step.clip(-_LONGEST_STEP, _LONGEST_STEP), total)
        copula = _copula(axes / np.sqrt(variances) / spread[:, None] @ loadings[:, :rank].T, loadings[:, rank:])
    return copula


def _usual(measured: np.ndarray, precision: np.ndarray, alike: Sequence[Sequence[bool]]) -> np.ndarray:
    """The prior's means: for each pair, the mean over all pairs of the same two groups."""
    size = measured.shape[1]
    groups = np.arange(len(measured))
    for group, members in enumerate(alike, start=len(measured)):
        groups[-size:][np.flatnonzero(members)] = group
    low, high = np.minimum.outer(groups, groups[-size:]), np.maximum.outer(groups, groups[-size:])
    pairs = np.unique(low * (groups.max() + 1) + high, return_inverse=True)[1].reshape(low.shape)
    weights = precision / (1 + precision * _PRIOR_SPREAD**2)
    sums, totals = (np.bincount(pairs.ravel(), own.ravel())[pairs] for own in (weights * measured, weights))
    # A pair is left out of its own mean.
    return np.asarray((sums - weights * measured) / (totals - weights + 2 / _PRIOR_SPREAD**2))


def _correlations(loadings: np.ndarray, to_known: np.ndarray) -> np.ndarray:
    """Of the known features, then of the variables, with the variables."""
    return np.vstack([(loadings[:, : len(to_known)] @ to_known).T, loadings @ loadings.T])


def _nearest(start: np.ndarray, to_known: np.ndarray, wanted: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The loadings, triangular and with rows of norm 1, whose correlations are nearest in weighted least squares."""
    rank, known = to_known.shape
    size = len(start)
    free, diagonal = np.tri(size, rank + size, rank, dtype=bool), np.eye(size, rank + size, rank, dtype=bool)
    # Variables that are measured well would otherwise take all of the optimiser's steps.
    scale = np.sqrt(precision.sum(axis=0) + precision[known:].sum(axis=1) + _BARRIER)[:, None]

    def unpacked(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.zeros(start.shape)
        rows[free] = flat
        norms = np.linalg.norm(rows, axis=1, keepdims=True)
        return rows / norms, norms

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loadings, norms = unpacked(flat)
        misfit, own = _correlations(loadings, to_known) - wanted, loadings[diagonal] ** 2 + 1e-12
        pull = precision * misfit
        slope = (pull[known:] + pull[known:].T) @ loadings
        slope[:, :rank] += (to_known @ pull[:known]).T
        slope[diagonal] -= _BARRIER * loadings[diagonal] / own
        slope -= loadings * (slope * loadings).sum(axis=1, keepdims=True)
        return float((pull * misfit).sum() - _BARRIER * np.log(own).sum()) / 2, (slope / norms)[free]

    return unpacked(minimize(loss, (start * scale)[free], jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x)[
        0
    ]
