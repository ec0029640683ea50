"""From a field's levels to its bins, and from its intervals to ticks."""

import numpy as np

from synthehr.schema.fields import Field


def multiples(edges: np.ndarray, spacing: float) -> np.ndarray:
    """How many multiples of `spacing` each interval holds."""
    return np.diff(np.ceil(edges / spacing))


def quantiles(edges: np.ndarray, mass: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each share, the first tick with at least that much mass below it."""
    below = np.append(0, np.cumsum(mass))
    place = np.searchsorted(below, shares * below[-1]).clip(1, len(mass)) - 1
    within = (shares * below[-1] - below[place]) / np.maximum(mass[place], 1e-300)
    return np.ceil(edges[place] + within.clip(0, 1) * np.diff(edges)[place])


def draw_bins(field: Field, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    mass, level_of = np.array(field.mass), field.levels
    live = np.flatnonzero(mass)
    order = live[np.argsort(level_of[live], kind="stable")]
    if len(order) == field.view.size:
        return order[levels]
    bounds = np.cumsum(mass[order] / field.level_mass()[level_of[order]])
    # Within a level, rows take evenly spaced places, so that the bins come out in their exact shares.
    shuffled = rng.permutation(len(levels))
    rows = shuffled[np.argsort(levels[shuffled], kind="stable")]
    sizes = np.bincount(levels, minlength=field.view.size)
    own = levels[rows]
    places = own + (np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[own] + rng.uniform(1e-6, 1 - 1e-6)) / sizes[own]
    first, last = (np.searchsorted(level_of[order], np.arange(len(sizes)), side=side) for side in ("left", "right"))
    bins = np.empty(len(levels), dtype=np.int64)
    bins[rows] = order[np.searchsorted(bounds, places).clip(first[own], last[own] - 1)]
    return bins


def draw_ticks(
    field: Field, intervals: np.ndarray, rng: np.random.Generator, within: np.ndarray | None = None
) -> np.ndarray:
    """`within` are the ranks within the intervals, if they are not to be drawn."""
    edges, spacings = field.edges, np.array([spacing for spacing, _ in field.heaps])
    counts = np.array([multiples(edges, spacing) for spacing in spacings])
    heap = np.zeros(len(intervals), dtype=np.int64)
    if len(spacings) > 1:
        weights = np.cumsum(counts * np.array([spacing * share for spacing, share in field.heaps])[:, None], axis=0)
        heap = (rng.random(len(intervals)) >= (weights[:-1] / weights[-1])[:, intervals]).sum(axis=0)
    spacing = spacings[heap]
    within = rng.random(len(intervals)) if within is None else within
    return (np.ceil(edges[intervals] / spacing) + np.floor(within * counts[heap, intervals])) * spacing


def bins_at(mass: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bins at these ranks from 0 to 1, and the ranks within those bins."""
    live = np.flatnonzero(mass)
    below = np.append(0, np.cumsum(mass[live])) / mass.sum()
    place = np.searchsorted(below[1:-1], ranks, side="right")
    return live[place], ((ranks - below[place]) / (mass[live] / mass.sum())[place]).clip(0, 1 - 1e-9)


def ticks_at(field: Field, mass: np.ndarray, ranks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The ticks at these ranks, if the field's intervals had this mass."""
    intervals, within = bins_at(mass, ranks)
    return draw_ticks(field, intervals, rng, within)
