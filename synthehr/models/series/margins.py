"""Which summaries a table's series get, and the distribution of each from one noisy histogram."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit, ndtr, ndtri, softmax

from synthehr.privacy.answers import Noisy
from synthehr.records.series.observations import Memory, Summary, SummaryKind
from synthehr.schema.density import Density, fit_density
from synthehr.schema.draws import quantiles
from synthehr.schema.fields import Field
from synthehr.schema.history import MOST_ROWS_OF_A_PARENT
from synthehr.schema.series import Margin

_SCORE_EDGES = np.array([-3.4, -2.2, -1.4, -0.8, -0.27, 0.27, 0.8, 1.4, 2.2, 3.4])
_RATE_EDGES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.999, 1])
_TIME_QUANTILES = np.array([0.002, 0.02, *np.linspace(0.07, 0.93, 13), 0.98, 0.998])
# A single time with this share of the rows, such as the day of entry, gets a bin of its own.
_SPIKE = 0.015
# A count's bins reach this many times its typical size, and each is wider than the last by this factor.
_REACH, _WIDER = 40, 1.35
# Every sequence has a number of occasions, so that can have finer bins.
_WIDER_OCCASIONS = 1.15
# A bin's prior has this relative spread. One that is further than so many sigmas from it is believed as counted.
_PRIOR_SPREAD, _SURPRISE = 0.4, 3.2
# With more bins and a total of more sigmas than these, the counts are smoothed instead.
_FEW_BINS, _CLEAR = 3, 40
# A count goes on for this many bins past the last that shows.
_UNSEEN_BINS = 2
# Times begin one bin before their running sum has this many sigmas.
_TAIL_SIGMAS = 1.5
# Trends matter less than levels, and larger features would add to the noise in all others.
_IMPORTANCE = {"trend": 0.55}
# A rare summary's feature is raised by this power of its rarity, and at most so much.
_RARITY, _MOST_BOOST = 0.25, 2.5


@dataclass(frozen=True, eq=False)
class Wanted:
    """A summary that is yet to be counted."""

    summary: Summary
    priors: np.ndarray
    """Smooth distributions that it may be near, by its bins."""
    defined: float
    """The share of the sequences in which it is."""


def _wanted(kind: SummaryKind, series: int | None, edges: np.ndarray, priors: np.ndarray, defined: float) -> Wanted:
    summary, priors = Summary(kind=kind, series=series, edges=tuple(edges.tolist())), priors.clip(1e-9)
    return Wanted(summary, priors / priors.sum(axis=1, keepdims=True), defined)


def _normals(edges: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The shares between these edges, for every mean with every spread."""
    return np.diff(ndtr((edges - means[:, None, None]) / spreads[:, None])).reshape(-1, len(edges) - 1)


def score(kind: SummaryKind, series: int, memory: Memory, defined: float) -> Wanted:
    priors = _normals(_SCORE_EDGES, np.linspace(-0.6, 0.6, 7), np.linspace(0.7, 1.2, 6))
    found = _wanted(kind, series, _SCORE_EDGES, priors, defined)
    return replace(found, summary=found.summary.model_copy(update={"memory": memory}))


def rate(series: int, defined: float) -> Wanted:
    odds = logit(_RATE_EDGES)
    return _wanted(
        "rate", series, _RATE_EDGES, _normals(odds, np.linspace(-3, 4, 15), np.geomspace(0.5, 3, 5)), defined
    )


def count(kind: SummaryKind, series: int | None, typical: float, defined: float, once: bool = False) -> Wanted:
    """For whole numbers from 1, or for positions from 0. `typical` is their geometric mean."""
    most = 2 if once else min(_REACH * typical, MOST_ROWS_OF_A_PARENT)
    wider = _WIDER_OCCASIONS if kind == "occasions" else _WIDER
    near = np.append(np.arange(1, 9), np.arange(-3, 5) + round(typical)).clip(1, most)
    edges = np.union1d(np.geomspace(1, most, 2 + int(np.log(most) / np.log(wider))).round(), near.round())
    logs = np.append(-np.inf, np.log(edges[1:] - 0.5))
    priors = _normals(logs, np.log(typical) + np.linspace(-1, 1, 17), np.linspace(0.25, 1.15, 7))
    return _wanted(kind, series, edges - (kind == "first"), priors, defined)


def time(kind: SummaryKind, series: int | None, field: Field, defined: float) -> Wanted:
    edges, mass = field.edges, field.interval_mass
    spikes = edges[:-1][(np.diff(edges) == 1) & (mass > _SPIKE * mass.sum())]
    inner = quantiles(edges, mass, _TIME_QUANTILES)
    # The day of entry may be common for one label and rare among all rows.
    own = np.unique(np.clip([*edges[[0, -1]], *inner, *spikes, *(spikes + 1), 0, 1], edges[0], edges[-1]))
    ranks = np.interp(own, edges, np.append(0, np.cumsum(mass))) / mass.sum()
    priors = _normals(ndtri(ranks.clip(0, 1)), np.linspace(-1, 1, 11), np.linspace(0.6, 1.2, 4))
    # A day that is common among all rows may be rare for this label.
    smooth = priors * ((np.diff(own) > 1) | (np.diff(own).max() == 1))
    return _wanted(kind, series, own, np.vstack([priors, smooth]), defined)


def span(times: Field) -> Wanted:
    longest = max(times.high - times.low, 2)
    edges = np.unique([0, *np.geomspace(1, longest, 20).round(), *np.linspace(0, longest, 28).round()])
    priors = _normals(np.sqrt(edges / longest), np.linspace(0, 0.8, 17), np.geomspace(0.02, 0.3, 8))
    return _wanted("span", None, edges, priors, 1)


def boost(defined: float, power: float = _RARITY, most: float = _MOST_BOOST) -> float:
    return float(min(max(defined, 1e-9) ** -power, most))


def margin(wanted: Wanted, answer: Noisy, sequences: float, importance: float) -> Margin:
    """Each bin's count is shrunk toward the smooth distributions that fit, by as much as its noise warrants.

    `sequences` is the weight of all of them.
    """
    counts, variance, candidates = answer.values, answer.sigma**2, wanted.priors * wanted.defined * sequences
    spreads = variance + (_PRIOR_SPREAD * candidates) ** 2
    # Student's t, so that one spike does not decide among them.
    fits = softmax(-(np.log(spreads) / 2 + 2.5 * np.log1p((counts - candidates) ** 2 / spreads / 4)).sum(axis=1))
    expected = fits @ candidates
    doubt = (_PRIOR_SPREAD * expected) ** 2 + ((counts - expected) ** 2 - _SURPRISE**2 * variance).clip(0) * _SURPRISE
    shares = (expected + (counts - expected) * doubt / (doubt + variance)).clip(0)
    kind, edges = wanted.summary.kind, np.array(wanted.summary.edges)
    if kind not in ("rate", "level", "trend") and len(counts) > _FEW_BINS and shares.sum() > _CLEAR * answer.sigma:
        # No simple family has the sharp edges of times and counts, and its tail would be invented.
        free = (np.diff(edges) == 1) & (counts > _SURPRISE * answer.sigma)
        start = Density(edges, np.maximum(shares, expected / 10 + 1e-6))
        shares = fit_density(start, free, ((1, 1),), [(np.arange(len(counts)), answer)]).mass
    if kind in ("count", "occasions"):
        # A little noise in a far bin would add many rows.
        shown = np.convolve(counts, np.ones(3))[: len(counts)] > _SURPRISE * 3**0.5 * answer.sigma
        shown = (shown & (counts > answer.sigma)) | (counts > _SURPRISE * answer.sigma) | (shares == shares.max())
        shares[np.flatnonzero(shown)[-1] + 1 + _UNSEEN_BINS :] = 0
    elif kind in ("first", "start", "end") and shares.sum() > _CLEAR * answer.sigma:
        # So would it give a label times at which it never occurs.
        for side in (slice(None), slice(None, None, -1)):
            shown = np.cumsum(counts[side]) > _TAIL_SIGMAS * answer.sigma * np.sqrt(1 + np.arange(len(counts)))
            shares[side][: max(int(shown.argmax()) - 1, 0)] = 0
    shares = shares / shares.sum() if shares.any() else fits @ wanted.priors
    absent = 1 - wanted.defined if kind in ("count", "rate") else 0
    size = min(1, 4 * wanted.defined) ** _RARITY if absent else boost(wanted.defined)
    scores = _rank_scores(np.append(absent, (1 - absent) * shares)) * size * importance * _IMPORTANCE.get(kind, 1)
    scores[0] *= kind in ("count", "rate")
    summary = wanted.summary.model_copy(update={"scores": tuple(scores.round(4).tolist())})
    return Margin(summary=summary, shares=tuple(shares.tolist()), absent=absent)


def _rank_scores(shares: np.ndarray) -> np.ndarray:
    """Mid-ranks with mean 0 and variance 1, or less if one bin has nearly all."""
    ranks = np.cumsum(shares) - shares / 2 - 0.5
    return np.asarray(ranks / max(np.sqrt(shares @ ranks**2), 0.02))


def entropy(own: Margin) -> float:
    shares = np.array(own.shares)
    return float(-shares @ np.log(shares + 1e-12))


def split(answer: Noisy, wanted: Sequence[Wanted], boosts: Sequence[float]) -> list[Noisy]:
    parts = answer.parts([own.priors.shape[1] for own in wanted])
    return [Noisy(part.values / own, part.sigma / own) for part, own in zip(parts, boosts, strict=True)]
