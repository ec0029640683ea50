"""The public grid on which a quantity is first counted, and which of its bins hold anyone."""

import numpy as np
from scipy.optimize import nnls

from synthehr.cells.formats import SMALL_LIMIT, Format
from synthehr.columns.column import ColumnSpec
from synthehr.privacy.answers import Noisy
from synthehr.schema.density import Heaps

_OCTAVES = 2.0 ** np.arange(54)
# The sigmas that a bin needs: on its own (a hundred empty ones compete), near others, and beside one.
_ALONE, _NEAR, _BESIDE = 4.8, 3.3, 1.8
# The sigmas that up to this many bins of a tail need together.
_TAIL, _TAIL_BINS = 2.6, 5
# A count that falls from this many sigmas to none within an octave, as ages do, has no long tail.
_CLIFF = 50
# The sigmas of a run of bins where nothing else shows: among all runs, and among the few of small numbers.
_RUN, _SMALL_RUN = 3.8, 2.5
# The other value of a flag is public, and so is the next value of a score. Noise passes these in one fit of 10 and of
# 44: a lost outcome costs more than a false 1 in a constant column, and an impossible score more than a lost one.
_RARE_FLAG, _RARE_CLASS = 1.3, 2.0
# Noise passes this many sigmas in one empty bin of 50 million.
_BEYOND_DOUBT = 5.5
# A last bin with fewer sigmas than this is where the data sink into the noise, not where they end.
_FADING = 25
# A spike of this share says nothing about how the other values are rounded.
_DOMINANT = 0.15


def _tick_bounds(spec: ColumnSpec) -> tuple[float, float]:
    """The first tick that may occur, and the one after the last."""
    source = spec.sources[0]
    low, high = spec.gap_bounds if source.since else np.array(spec.declared.bounds()) / source.step
    return float(np.ceil(low - 1e-6)), float(np.floor(high + 1e-6) + 1)


def first_grid(spec: ColumnSpec, one_by_one: bool) -> np.ndarray:
    source = spec.sources[0]
    if spec.declared.bins and not source.since:
        cuts = np.floor(np.array(spec.declared.bins) / source.step + 1e-6) + 1
        edges = np.array([-_OCTAVES[-1], *cuts, _OCTAVES[-1]])
    elif not source.since and (own := source.scale.grid(source)) is not None:
        edges = own
    else:
        units = np.arange(SMALL_LIMIT if one_by_one and spec.formats[Format.SMALL] else 2 + 2 * one_by_one)
        edges = np.concatenate([1 - _OCTAVES, units, _OCTAVES])
    return np.unique(edges.clip(*_tick_bounds(spec)))


def occupied(answer: Noisy, edges: np.ndarray, ranked: bool, small: bool = False) -> np.ndarray:
    """Which bins of the first grid to keep. `small` says that a vote has shown only small whole numbers."""
    z, single = answer.values / answer.sigma, np.diff(edges) == 1
    if small:
        # The vote showed no sign, so a negative number needs more than its neighbours: a flag must not come out as -1.
        z = np.where((edges[:-1] < 0) & (z < _BEYOND_DOUBT), np.minimum(z, 0), z)
    live = z > np.where(single, _ALONE - 0.8, _ALONE)
    if ranked:
        # A thin spread may show in three bins together and in none alone.
        thin = _around(np.minimum(z, _ALONE), 1) / np.sqrt(3) > _ALONE
        live |= thin & (z > _BESIDE)
    if not live.any():
        return _best_run(z, edges, small) if ranked else z > max(_NEAR, z.max() - 1e-9)
    flag = single & (edges[:-1] >= 0) & (edges[:-1] <= 1)
    beside = single & (edges[:-1] >= 0) & (_around(live, 1) > 0) & ~live
    if live.sum() == 1 and ((small and single[live].all()) or live[flag].any()):
        # A flag is coded 0 and 1, or 1 and 2. It has one other value at most.
        beside &= z == z[beside].max(initial=0)
        return live | (beside & (z > np.where(flag, _RARE_FLAG, _RARE_CLASS)))
    if not live[~flag].any():
        return live | (beside & (z > _NEAR))
    if small and live.sum() > 2:
        live |= beside & (z > _RARE_CLASS)
    for _ in range(len(z)):
        grown = (_around(live, 3) > 0) & (z > _NEAR)
        if ranked:
            grown |= (_around(live & (z < _FADING), 1) > 0) & (z > _BESIDE)
        if not (grown & ~live).any():
            break
        live |= grown
    for side in (slice(None), slice(None, None, -1)) if ranked else ():
        _follow_tail(live[side], z[side])
    if not ranked or live.sum() < 3:
        return live
    # The tail goes on a little way past the last count that shows, where a finer histogram may find it.
    fading = live & (z < _FADING)
    # Toward zero the bins are narrow, so looking further costs little.
    reach = np.where(single | (edges[:-1] < edges[np.argmax(live)]), _around(fading, 2), _around(fading, 1)) > 0
    same_side = np.isin(np.sign(edges[:-1]), np.sign(edges[:-1][live]))
    return live | (reach & same_side & (~single | (np.arange(len(z)) > np.argmax(live))))


def _best_run(z: np.ndarray, edges: np.ndarray, small: bool) -> np.ndarray:
    """The neighbouring bins that stand out most together, if they do. A sparse column shows in no bin alone."""
    allowed = (edges[:-1] >= 0) & (edges[1:] <= SMALL_LIMIT) if small else np.full(len(z), True)
    runs = [np.arange(start, start + n) for n in range(1, _TAIL_BINS + 1) for start in range(len(z) - n + 1)]
    scores = [z[run].sum() / np.sqrt(len(run)) if allowed[run].all() else 0 for run in runs]
    found = np.full(len(z), False)
    found[runs[np.argmax(scores)]] = max(scores) > (_SMALL_RUN if small else _RUN)
    return found


def firm_range(answer: Noisy, edges: np.ndarray, spikes: list[float]) -> tuple[float, float]:
    """The ticks from one bin below the beyond-doubt counts to one bin above them."""
    z = answer.values / answer.sigma
    bins = [
        *np.flatnonzero(z > _BEYOND_DOUBT),
        _around(z, 1).argmax(),
        *np.searchsorted(edges[1:-1], spikes, side="right"),
    ]
    return float(edges[max(min(bins) - 1, 0)]), float(edges[min(max(bins) + 2, len(z))])


def _follow_tail(live: np.ndarray, z: np.ndarray) -> None:
    """Add the bins after the last live one that are significant together, though not one by one."""
    last = np.flatnonzero(live)[-1] + 1
    together = np.cumsum(z[last : last + (1 if z[last - 1] > _CLIFF else _TAIL_BINS)])
    together /= np.sqrt(np.arange(1, len(together) + 1))
    if together.max(initial=0) > _TAIL:
        live[last : last + together.argmax() + 1] = True


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    return np.convolve(values.astype(float), np.ones(2 * reach + 1))[reach:-reach]


def heaping(spec: ColumnSpec, spikes: dict[float, Noisy]) -> Heaps:
    """The mixture of roundings that explains the vote on how round the values are."""
    source = spec.sources[0]
    if spec.roundness is None or (source.since and not source.type.numeric):
        return ((1.0, 1.0),)
    scale = source.scale
    votes, sigma = spec.roundness.values.copy(), spec.roundness.sigma
    for tick, count in spikes.items():
        if tick and not source.since and count.values[0] > _DOMINANT * spec.filled:
            votes[scale.roundness(np.array([tick * source.step]))] -= count.values[0]
    places = np.flatnonzero(source.step * 0.99 < scale.grains)
    grains = scale.grains[places]
    votes = np.append(votes[places[:-1]], votes[places[-1] :].clip(0).max())
    # Column g: how the multiples of grain g, rounded no further, would have voted.
    # Two days of minutes show every ratio between the grains.
    steps = np.arange(1, 2881)
    classes = [
        np.argmax(
            np.abs((ratio := steps[:, None] * grain / grains[: g + 1]) - np.rint(ratio)) < 1e-7 * ratio,
            axis=1,
        )
        for g, grain in enumerate(grains)
    ]
    shares = nnls(np.array([np.bincount(c, minlength=len(grains)) / len(steps) for c in classes]).T, votes)[0]
    shares[:-1] *= shares[:-1] > 3.5 * sigma
    shares[-1] = max(shares[-1], 0.02 * shares.sum(), 1e-9)
    spacings = np.rint(grains / source.step)
    return tuple((float(s), float(share / shares.sum())) for s, share in zip(spacings, shares, strict=True) if share)
