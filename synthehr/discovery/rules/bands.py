"""Columns that a threshold on a number decides: a flag, a band, or a cell that is filled only at some ages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from synthehr.cells import names
from synthehr.columns.column import Bands
from synthehr.discovery.rules.confirming import TO_COMPUTE, TO_FORBID, Candidate
from synthehr.discovery.rules.drawn import Drawn, by_chance
from synthehr.privacy.answers import Noisy
from synthehr.privacy.gate import Gate
from synthehr.records.views import Crossed, Partition
from synthehr.schema.draws import quantiles
from synthehr.schema.fields import Field

# A rule is suggested if the model breaks it at most this often, relative to independent columns.
_SUGGESTIVE = 0.3
# Below an age that few patients are under, even the youngest level is partly filled.
_BY_AGE = 0.75
_MOST_BANDS, _OLDEST = 20, 140
# A threshold is looked for among this many cuts, within this share of the rows of where the model puts it.
_CUTS, _REACH = 24, 0.025
_SPACINGS = np.outer(10.0 ** np.arange(16), [1, 2, 5]).ravel()
# A rounder threshold is preferred unless its exceptions are this many sigmas more.
_ROUNDER_SIGMAS = 2
# Placing a threshold takes exceptions by chance of this many sigmas of its histogram.
_TO_PLACE = 12


@dataclass(frozen=True, eq=False)
class Suggestion:
    number: int
    follower: int
    """Fields."""
    bins: tuple[int | None, ...]
    """As in `Bands`."""
    windows: list[np.ndarray]
    """For each threshold, the ticks at which it may lie."""
    by_chance: float
    rate: float = 1
    """The share of cells that are filled where they may be."""

    @property
    def needs(self) -> float:
        return TO_FORBID if None in self.bins else TO_COMPUTE


def _window(field: Field, low: float, high: float) -> np.ndarray:
    """Cuts between two shares of the rows: every tick, or else the round ones, each counted up and down."""
    first, last = quantiles(field.edges, field.interval_mass + 1e-12, np.clip([low, high], 0, 1)) + np.array([-1, 1])
    spacing = _SPACINGS[np.argmax((last - first) / _SPACINGS <= _CUTS / np.where(_SPACINGS > 1, 2, 1))]
    rounded = np.arange(np.floor(first / spacing), np.ceil(last / spacing) + 1) * spacing
    return np.unique(np.clip([*rounded, *(rounded + 1)], field.low + 1, field.high - 1))


def suggest_bands(drawn: Drawn, first: int, second: int, table: np.ndarray) -> Iterator[Suggestion]:
    number, follower = drawn.schema.fields[first], drawn.schema.fields[second]
    if not {first, second} <= drawn.columns.keys() or number.view.source.since or not number.ranked:
        return
    name, other = drawn.columns[first].name, drawn.columns[second].name
    if name not in drawn.quantities or number.view.source.type.calendar or drawn.quantities[name].distinct <= 3:
        return
    if other in drawn.steady and name not in drawn.steady:
        return
    table = table[np.unique(number.levels[number.view.first_interval :][number.interval_mass > 0])]
    if len(table) < 2:
        return
    blank = follower.blank_levels
    for bins, windows, *evidence in (*_as_bands(table, number, follower), *_as_filled(table, number, blank)):
        yield Suggestion(first, second, bins, windows, *evidence)


_Found = Iterator[tuple[tuple[int | None, ...], list[np.ndarray], float, float]]


def _as_bands(table: np.ndarray, number: Field, follower: Field) -> _Found:
    view, levels = follower.view, follower.levels
    named = np.arange(len(levels)) <= len(view.words)
    named[view.first_interval :] = np.diff(follower.edges) == 1 if view.source.ordered else False
    bins = np.flatnonzero(named & (np.array(follower.mass) > 0) & ~follower.blank_levels[levels])
    if view.source.since or not 1 < len(bins) <= min(_MOST_BANDS, number.high - number.low - 1):
        return
    # Bins that share a level are too rare for the model to tell apart, and are taken in their own order.
    table = table[:, levels[bins]] * (np.array(follower.mass)[bins] / follower.level_mass()[levels[bins]])
    if (
        table.sum()
        < follower.level_mass()[~follower.blank_levels].sum() * number.interval_mass.sum() / sum(number.mass) / 2
    ):
        return
    order = np.argsort(np.arange(len(table)) @ table / table.sum(axis=0).clip(1e-9), kind="stable")
    table = table[:, order]
    ends, limits = (np.append(0, np.cumsum(table.sum(axis=axis))) / table.sum() for axis in (1, 0))
    apart = (ends[1:, None] < limits[:-1] - _REACH / 2) | (ends[:-1, None] > limits[1:] + _REACH / 2)
    if table[apart].sum() < _SUGGESTIVE * by_chance(table)[apart].sum():
        windows = [_window(number, share - _REACH, share + _REACH) for share in limits[1:-1]]
        yield tuple(bins[order].tolist()), windows, table.sum() * (1 - (np.diff(limits) ** 2).sum()), 1


def _as_filled(table: np.ndarray, number: Field, blank: np.ndarray) -> _Found:
    source = number.view.source
    named = names.tells_age(source.column)
    # Other numbers, such as the days to a death, often go with blanks and seldom decide them.
    if blank.all() or not blank.any() or not (named or (number.low >= 0 and number.high * source.step < _OLDEST)):
        return
    rows, filled = table.sum(axis=1), table[:, ~blank].sum(axis=1)
    rates, ends = filled / rows.clip(1e-9), np.append(0, np.cumsum(rows)) / rows.sum()
    usual = float(rates @ filled / max(filled.sum(), 1e-9))
    ratio = _BY_AGE if named else _SUGGESTIVE
    sides = []
    for way in (1, -1):
        # From this end, the levels up to the first that is filled as usual, and what they lack.
        lacking = (1 - rates / max(usual, 1e-9))[::way]
        count = int(np.argmax(lacking < 1 - _BY_AGE)) + 1
        share = float(lacking[:count].clip(0) @ rows[::way][:count] / rows.sum())
        if rates[::way][0] < ratio * usual:
            reach = max(2 * _REACH, np.diff(ends)[::way][:count].max() * 0.7)
            middle = share if way > 0 else 1 - share
            sides.append((way, _window(number, middle - reach, middle + reach), share * filled.sum()))
    for way, window, evidence in sides:
        yield (0, None)[::way], [window], evidence, usual
    if len(sides) == 2:
        yield (0, None, 0), [sides[0][1], sides[1][1]], sides[0][2] + sides[1][2], usual


def place_thresholds(
    gate: Gate, cost: float, drawn: Drawn, suggestions: Sequence[Suggestion]
) -> list[Candidate[tuple[str, Bands]]]:
    """One histogram for each, of the follower's bands around the thresholds. It may leave `cost` unspent."""
    ranked = sorted(suggestions, key=lambda own: -own.by_chance)
    # Each further one makes every histogram noisier.
    asked = [own for k, own in enumerate(ranked, start=1) if own.by_chance > _TO_PLACE * (k / cost) ** 0.5]
    views = []
    for own in asked:
        cuts = np.unique(np.concatenate(own.windows))
        views.append(
            _crossed(drawn, own, cuts, np.arange((len(cuts) + 1) * len(set(own.bins))).reshape(len(cuts) + 1, -1))
        )
    found = []
    for own, view, answer in zip(
        asked, views, gate.sums("rules", views, [cost / max(len(views), 1)] * len(views)), strict=True
    ):
        cuts = _thresholds(own, np.array(view.first.cuts), answer)
        if (np.diff(cuts) > 0).all():
            groups = list(dict.fromkeys(own.bins))
            fine = np.array([[band is None or band == group for group in groups] for band in own.bins])
            name = drawn.columns[own.number].name
            bands = Bands(of=name, cuts=tuple(cuts.tolist()), bins=own.bins, text=_text(drawn, own, cuts))
            effect = (drawn.columns[own.follower].name, bands)
            found.append(
                Candidate(_crossed(drawn, own, cuts, -fine.astype(int)), _evidence(drawn, own, cuts), effect, own.needs)
            )
    return found


def _evidence(drawn: Drawn, own: Suggestion, cuts: np.ndarray) -> float:
    """A threshold may turn out to lie where hardly any rows are beyond it."""
    number = drawn.schema.fields[own.number]
    below = np.interp(cuts, number.edges, np.append(0, np.cumsum(number.interval_mass)))
    rows = np.diff([0, *below, number.interval_mass.sum()])
    return min(own.by_chance, 2 * float(rows.sum() - rows.max()))


def _crossed(drawn: Drawn, own: Suggestion, cuts: np.ndarray, bins: np.ndarray) -> Crossed:
    """`bins` are the intervals of the number by the distinct entries of `own.bins`."""
    number, follower = drawn.schema.fields[own.number], drawn.schema.fields[own.follower]
    groups, places = list(dict.fromkeys(own.bins)), np.full(len(follower.mass), len(set(own.bins)))
    if None in groups:
        places[:] = groups.index(None)
        places[[0, *np.flatnonzero(follower.blank_levels[follower.levels])]] = groups.index(0)
    else:
        places[np.array(groups)] = np.arange(len(groups))
    padded = np.pad(bins, ((1, 0), (0, 1)), constant_values=-1)
    return Crossed(
        first=Partition(source=number.view.source, cuts=tuple(cuts.tolist())),
        second=follower.view.model_copy(update={"merged": tuple(places.tolist())}),
        bins=tuple(map(tuple, padded.tolist())),
    )


def _thresholds(own: Suggestion, cuts: np.ndarray, answer: Noisy) -> np.ndarray:
    groups, found = list(dict.fromkeys(own.bins)), []
    counts = answer.values.reshape(len(cuts) + 1, len(groups))
    for window, below, above in zip(own.windows, own.bins, own.bins[1:], strict=False):
        # A blank is weak evidence where many cells are blank anyway.
        weights = np.array([own.rate / (2 - own.rate) if side == 0 else 1 for side in (below, above)])
        wrong = counts[:, [groups.index(below), groups.index(above)]] @ (weights * [-1, 1])
        places = np.searchsorted(cuts, window)
        errors = np.cumsum(wrong)[places]
        noise = answer.sigma * np.linalg.norm(weights) * np.abs(places - places[errors.argmin()]) ** 0.5
        close = np.flatnonzero(errors <= errors.min() + _ROUNDER_SIGMAS * noise)
        found.append(
            window[max(close, key=lambda k: (max(_roundness(window[k]), _roundness(window[k] - 1)), -errors[k]))]
        )
    return np.array(found)


def _roundness(tick: float) -> float:
    """Even numbers are no rounder than odd ones."""
    return float(max(spacing for spacing in _SPACINGS if tick % spacing == 0 and spacing != 2))


def _text(drawn: Drawn, own: Suggestion, cuts: np.ndarray) -> str:
    source = drawn.schema.fields[own.number].view.source
    limits = [f"{value:.12g}" for value in source.scale.in_units(cuts, source.step)]
    if None not in own.bins:
        return f"follows from {source.column!r}, changing at {', '.join(limits)}"
    sides = ["at least" if band == 0 else "below" for band in own.bins[:-1]]
    return f"filled only when {source.column!r} is " + " and ".join(map(" ".join, zip(sides, limits, strict=True)))
