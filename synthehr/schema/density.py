"""One smooth density from several noisy histograms of a quantity. Pure post-processing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synthehr.privacy.answers import Noisy
from synthehr.schema.draws import multiples, quantiles

Heaps = tuple[tuple[float, float], ...]

# The prior on the log-density's curvature, on a scale that is linear near the median and logarithmic in
# the tails. Bending down is cheap, which allows sharp edges and thin tails; a dip needs evidence.
_USUAL_BEND, _BEND_UP, _BEND_DOWN = -1.0, 3.0, 3.0
_KNOT_QUANTILES = np.array([0.003, 0.01, 0.03, *np.linspace(0.06, 0.94, 23), 0.97, 0.99, 0.997])
_ITERATIONS = 40


def room(edges: np.ndarray, heaps: Heaps) -> np.ndarray:
    """The width of each interval, with round ticks counted as often as they are chosen."""
    return np.sum([share * spacing * multiples(edges, spacing) for spacing, share in heaps], axis=0)


@dataclass(frozen=True, eq=False)
class Density:
    edges: np.ndarray
    mass: np.ndarray

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        return quantiles(self.edges, self.mass, shares)

    def on(self, edges: np.ndarray) -> np.ndarray:
        return np.diff(np.interp(edges, self.edges, np.append(0, np.cumsum(self.mass)))).clip(0)


def fit_density(
    start: Density, spiked: np.ndarray, heaps: Heaps, histograms: Sequence[tuple[np.ndarray, Noisy]]
) -> Density:
    """Refit `start`, whose intervals of mass 0 stay empty and whose `spiked` ones are free of the curve.

    Each histogram comes with the place that it counts each interval in, or -1.
    """
    live = start.mass > 0
    smooth = live & ~spiked
    counting = np.vstack([(bins == np.arange(len(h.values))[:, None]) / h.sigma for bins, h in histograms])[:, live]
    seen = counting.any(axis=1)
    counting, observed = counting[seen], np.concatenate([h.values / h.sigma for _, h in histograms])[seen]
    basis, bending, spans = _curve(start, smooth)
    design = np.zeros((len(live), basis.shape[1] + (live & spiked).sum()))
    design[smooth, : basis.shape[1]] = basis
    design[live & spiked, basis.shape[1] :] = np.eye((live & spiked).sum())
    design, bending = design[live], np.pad(bending, ((0, 0), (0, design.shape[1] - basis.shape[1])))
    offset = np.log(np.where(spiked, 1, room(start.edges, heaps)))[live]
    wanted = np.log(start.mass[live]) - offset
    theta = np.linalg.solve(
        design.T @ design + 1e-3 * bending.T @ bending + 1e-9 * np.eye(design.shape[1]), design.T @ wanted
    )

    def assess(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        mass = np.exp(np.minimum(offset + design @ theta, 30))
        bend = bending @ theta - _USUAL_BEND * np.sqrt(spans)
        scale = np.where(bend > 0, _BEND_UP, _BEND_DOWN)
        # A pseudo-Huber penalty: one sharp corner costs less than it would under a Gaussian prior.
        root = np.sqrt(1 + (bend / scale) ** 2)
        return (
            float(((counting @ mass - observed) ** 2).sum() / 2 + root.sum()),
            mass,
            bend,
            1 / (scale**2 * root),
        )

    damping = 1.0
    loss, mass, bend, stiffness = assess(theta)
    for _ in range(_ITERATIONS):
        jacobian = (counting * mass) @ design
        slope = jacobian.T @ (counting @ mass - observed) + bending.T @ (stiffness * bend)
        curvature = jacobian.T @ jacobian + (bending.T * stiffness) @ bending
        step = np.linalg.solve(curvature + (damping + 1e-12 * curvature.max()) * np.eye(len(theta)), slope)
        trial = assess(theta - step)
        if trial[0] >= loss:
            damping *= 8
            continue
        gain, theta, damping = loss - trial[0], theta - step, damping / 4
        loss, mass, bend, stiffness = trial
        if gain < 0.01 and damping < 0.1:
            break
    fitted = np.zeros(len(live))
    fitted[live] = np.maximum(mass, 1e-9)
    return Density(start.edges, fitted)


def _curve(start: Density, smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A piecewise-linear basis on the smooth intervals, its scaled second differences, and their spans."""
    middles = ((start.edges[:-1] + start.edges[1:]) / 2)[smooth]
    if len(middles) < 3:
        return np.eye(len(middles)), np.zeros((0, len(middles))), np.zeros(0)
    lower, centre, upper = start.quantiles(np.array([0.16, 0.5, 0.84]))
    body = Density(start.edges, start.mass * smooth)
    if body.mass.sum() < start.mass.sum() / 2:
        lower, centre, upper = body.quantiles(np.array([0.16, 0.5, 0.84]))
    scale = max((upper - lower) / 2, 1)
    places = np.arcsinh((middles - centre) / scale)
    ranked = np.arcsinh((body.quantiles(_KNOT_QUANTILES) - centre) / scale)
    wanted = np.append(ranked, np.linspace(places[0], places[-1], 12))
    chosen = np.unique(np.abs(places - wanted[:, None]).argmin(axis=1))
    knots = places[chosen]
    knots = knots[np.append(True, np.diff(knots) > 1e-3)]
    basis = np.column_stack([np.interp(places, knots, unit) for unit in np.eye(len(knots))])
    spans = (knots[2:] - knots[:-2]) / 2
    slopes = np.diff(np.eye(len(knots)), axis=0) / np.diff(knots)[:, None]
    return basis, np.diff(slopes, axis=0) / np.sqrt(spans)[:, None], spans
