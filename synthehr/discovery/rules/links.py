"""Levels that never occur together, such as a date of death for a living patient."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from synthehr.cells import names
from synthehr.discovery.rules.confirming import TO_FORBID, Candidate
from synthehr.discovery.rules.drawn import Drawn, by_chance
from synthehr.records.queries import PairMarginal
from synthehr.schema.fields import Field, Link

# A rule is suggested if the model breaks it at most this often, relative to independent columns.
_SUGGESTIVE = 0.12
# A weak model blurs even a strict rule, and these are the commonest: a column that is filled only for some values
# of another or follows from it. Names may hint at more: a sex, or `bleed` and `bleed_date`.
_FILLED, _HINTED = 0.4, 0.9
# A link is implied by others unless this share of the wrong cells that it catches is new.
_NEW = 0.3


def _ranges(field: Field) -> np.ndarray:
    """The levels of a quantity that hold several values."""
    widths = np.diff(field.edges) * (field.interval_mass > 0) if field.view.source.ordered and field.ranked else None
    if widths is None:
        return np.zeros(field.view.size, dtype=bool)
    return np.bincount(field.levels[field.view.first_interval :], widths, field.view.size) > 1


def _masks(table: np.ndarray, first: Field, second: Field) -> Iterator[tuple[np.ndarray, float]]:
    """The level pairs that a rule from `first` to `second` would forbid, and how often the model may break it."""
    chance, blank = by_chance(table), second.blank_levels
    sexed = names.tells_sex(first.view.source.column)
    if blank.any():
        ranges = _ranges(first)
        for side in (~blank, blank):
            made = table[:, side].sum(axis=1, keepdims=True) / chance[:, side].sum(axis=1, keepdims=True).clip(1e-9)
            # A rule does not begin where a decile happens to. Thresholds are found apart.
            made[ranges] = made[ranges].max(initial=0)
            yield from (
                ((made < ratio) & side, ratio)
                for ratio in (
                    _SUGGESTIVE,
                    _HINTED if sexed or second.view.source.column.startswith(first.view.source.column) else _FILLED,
                )
            )
    # Dividing by the root of the margin keeps a common level from claiming every rare row.
    likeliest = (table / np.sqrt(table.sum(axis=0).clip(1e-9))).argmax(axis=1)
    yield np.arange(table.shape[1]) != likeliest[:, None], _FILLED
    # Where two categories nearly decide each other, the rule may hold one way only.
    if not (first.ranked or second.ranked):
        rare = np.where(table < _SUGGESTIVE * chance, chance, 0)
        yield (rare == rare.max()) & (rare > 0), _SUGGESTIVE
    if sexed and (not second.ranked or (~blank).sum() == 2):
        yield table < _FILLED * chance, _FILLED


def suggest_links(drawn: Drawn, first: int, second: int, table: np.ndarray) -> Iterator[Candidate[Link]]:
    chance, fields = by_chance(table), drawn.schema.fields
    for mask, ratio in _masks(table, fields[first], fields[second]):
        evidence = float(chance[mask].sum())
        if not (mask.all(axis=0).any() or mask.all(axis=1).any()) and table[mask].sum() < ratio * evidence:
            link = Link(first=first, second=second, forbidden=tuple(map(tuple, np.argwhere(mask).tolist())))
            yield Candidate(PairMarginal(first, second, mask.astype(int) - 1), evidence, link, TO_FORBID)


def without_implied(drawn: Drawn, links: Sequence[Link]) -> list[Link]:
    """Those that join fields which earlier links have not, or that catch wrong cells which those let through.

    A patient who breaks many alike links at once would count for little against each, and go unseen.
    """
    own, wrong = drawn.levels, np.roll(drawn.levels, 1, axis=1)
    caught, joined, kept = np.zeros(own.shape, dtype=bool), DisjointSet(range(len(own))), []
    for link in links:
        a, b = link.first, link.second
        mask = np.zeros([drawn.schema.fields[place].view.size for place in (a, b)], dtype=bool)
        mask[tuple(np.array(link.forbidden).T)] = True
        broken = np.array([mask[wrong[a], own[b]], mask[own[a], wrong[b]]])
        if joined.merge(a, b) or ((broken & ~caught[[a, b]]).sum(axis=1) > _NEW * broken.sum(axis=1)).any():
            caught[[a, b]] |= broken
            kept.append(link)
    return kept


def is_about_blanks(link: Link, place: int, field: Field) -> bool:
    """Whether it treats all filled levels of this field alike."""
    own, filled = int(place == link.second), ~field.blank_levels
    banned = Counter(pair[1 - own] for pair in link.forbidden if filled[pair[own]])
    return all(count == filled.sum() for count in banned.values())


def pairs_of(link: Link) -> frozenset[frozenset[tuple[int, int]]]:
    """What a link forbids, whichever way round it is written."""
    return frozenset(frozenset([(link.first, a), (link.second, b)]) for a, b in link.forbidden)
