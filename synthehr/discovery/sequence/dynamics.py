"""Votes on how each column goes on from one row to the next, and on what ends a sequence."""

import re
from collections.abc import Sequence

import numpy as np

from synthehr import shares
from synthehr.cells import names
from synthehr.cells.text import AFFIRMATIVE
from synthehr.columns.column import Column, ColumnSpec
from synthehr.columns.kind import Source
from synthehr.discovery.analyst import Analyst
from synthehr.privacy.answers import SIGNIFICANT, Noisy
from synthehr.records.queries import PairMarginal, Recurrences
from synthehr.records.views import Change, Move
from synthehr.schema.fields import Field, Schema
from synthehr.schema.history import Dynamics

# A rule holds if its exceptions are noise or this small a share of what chance would give: faults in the data.
_FAULTS = 0.02
# A rule that no name suggests needs so many exceptions by chance that their absence shows.
_EVIDENCE_SIGMAS = 8
# A number that keeps its level this many times as often as by chance changes slowly.
_SLOW = 2
_DEAD = re.compile(r"(?i)\b(died|dead|death|deceased|expired)\b")
# A list of events is narrow, and its events come from more than a few kinds.
_LIST_WIDTH, _LIST_LEVELS = 10, 5
# Of chance: the most that a list's values recur.
_LIST_RATIO = 0.8
# Fewer recurrences than this many sigmas are none. A false repeat in a list is worse than a lost one.
_NEVER_SIGMAS = 4.5


def _holds(exceptions: float, by_chance: float, sigma: float, suggested: bool = False) -> bool:
    shown = suggested or by_chance > _EVIDENCE_SIGMAS * sigma
    return shown and exceptions < (SIGNIFICANT + suggested) * sigma + _FAULTS * by_chance


def _agreement(field: Field) -> tuple[float, float]:
    """The chances that two independent rows have the same level, and the same cell."""
    parts = np.array(field.mass) / sum(field.mass)
    values = np.ones(len(parts))
    if field.view.source.ordered:
        values[field.view.first_interval :] = np.diff(field.edges)
    values[1 + len(field.view.words) : field.view.first_interval] = np.inf
    return float((np.bincount(field.levels, parts) ** 2).sum()), float((parts**2 / values).sum())


def vote_on_changes(analyst: Analyst, schema: Schema, exempt: Sequence[str]) -> dict[str, Noisy]:
    """The Moves of each column that is learned or made up, but for those in `exempt`."""
    sources = {
        column.name: schema.fields[column.fields[0]].view.source.model_copy(update={"since": None})
        if column.fields
        else Source(column=column.name)
        for column in schema.shown
        if (column.fields or column.type.made_up) and column.name not in exempt and column.per is None
    }
    share = shares.CHANGES * min(1, 2 * len(sources) / analyst.width)
    answers = analyst.vote([Change(source=source) for source in sources.values()], share, sharpness=4)
    return dict(zip(sources, answers, strict=True))


def settle_dynamics(
    schema: Schema,
    specs: Sequence[ColumnSpec],
    moves: dict[str, Noisy],
    pairs: float,
    final: dict[int, tuple[int, ...]],
) -> Dynamics:
    """`pairs` is the noisy weight of the rows that have one before them."""
    declared = {spec.name: spec.declared.constant for spec in specs}
    constant: list[str] = []
    rising: list[str] = []
    counting: list[str] = []
    for column in (column for column in schema.shown if column.name in moves):
        counts, sigma = moves[column.name].values, moves[column.name].sigma
        field = schema.fields[column.fields[0]] if column.fields else None
        ordered = field is not None and field.view.source.ordered
        # Where only two cells can be filled, the others hold nothing but noise.
        changed, spread = (counts[Move.LOWER :].sum(), 2 * sigma) if ordered else (counts[Move.OTHER], sigma)
        by_chance = pairs * (1 - _agreement(field)[1]) if field else pairs
        suggested = (
            names.never_changes(column.name)
            or names.tells_of_death(column.name)
            or (field is None and names.names_a_patient(column.name))
        )
        steady = _holds(changed, by_chance, spread, suggested) and not set(column.fields) & set(final)
        if steady if declared[column.name] is None else declared[column.name]:
            constant.append(column.name)
        elif (
            field
            and field.ranked
            and _holds(counts[Move.LOWER], counts[Move.ONE_HIGHER : Move.OTHER].sum(), sigma, names.is_age(column.name))
        ):
            by_one = _holds(counts[Move.SAME] + counts[Move.HIGHER], counts[Move.ONE_HIGHER], 2**0.5 * sigma)
            if not field.view.source.since and column.fields[0] not in final:
                (counting if by_one and not names.is_age(column.name) else rising).append(column.name)
    return Dynamics(constant=tuple(constant), rising=tuple(rising), counting=tuple(counting), final=final)


def within_levels(
    schema: Schema, moves: dict[str, Noisy], pairs: float, same_level: dict[int, float]
) -> dict[str, dict[str, float]]:
    """The `repeats` and `drifts` with which cells that keep their level go on as the real ones do."""
    repeats, drifts = {}, {}
    for column in (column for column in schema.shown if column.name in moves and column.fields):
        field, level = schema.fields[column.fields[0]], same_level.get(column.fields[0])
        levels, bins = _agreement(field)
        if level and not field.view.source.since and bins < 0.95 * levels:
            luck, same = bins / levels, moves[column.name].values[Move.SAME] / pairs
            repeats[column.name] = round(float(np.clip((same / level - luck) / (1 - luck), 0, 1)), 3)
            if field.ranked and level > _SLOW * levels:
                # Small normal steps leave a level 0.8 times as often as their spread is wide.
                drifts[column.name] = round((1 - level) / 0.8, 3)
    return {"repeats": repeats, "drifts": drifts}


def _death_levels(column: Column, field: Field) -> np.ndarray:
    mass, filled = field.level_mass(), np.array([rule is not None for rule in field.rules])
    if column.type.calendar:
        return filled & names.tells_of_death(column.name)
    found = np.zeros(field.view.size, dtype=bool)
    for place, word in enumerate(field.view.words, start=1):
        dead = _DEAD.search(word) or (names.tells_of_death(column.name) and word[1:].lower() in AFFIRMATIVE)
        found[field.levels[place]] |= bool(dead) and field.mass[place] > mass[field.levels[place]] / 2
    if names.tells_of_death(column.name) and field.view.source.ordered and field.high == 2:
        found[field.levels[field.view.first_interval :][field.edges[:-1] == 1]] = True
    return found


def deaths(schema: Schema) -> dict[int, np.ndarray]:
    """For each field that tells of a death, going by its column's name and its words, the levels that do."""
    found = {
        c.fields[0]: _death_levels(c, schema.fields[c.fields[0]]) for c in schema.shown if c.fields and c.per is None
    }
    return {place: levels for place, levels in found.items() if levels.any() and not levels.all()}


def vote_on_ends(analyst: Analyst, schema: Schema, last: int, continuing: float) -> dict[int, tuple[int, ...]]:
    """The levels that no row follows. `last` is that flag's variable, and `continuing` the share without it."""
    # Levels of death are judged together. An outcome in codes has a cell for each level, and no name to go by.
    named = {place: np.where(levels, 0, -1) for place, levels in deaths(schema).items()}
    outcomes = [
        c for c in schema.shown if c.fields and not c.type.calendar and c.per is None and names.tells_of_outcome(c.name)
    ]
    bins = {c.fields[0]: np.arange(schema.fields[c.fields[0]].view.size) for c in outcomes} | named
    queries = [PairMarginal(place, last, np.column_stack([own, own * 0 - 1])) for place, own in bins.items()]
    found = {}
    for (place, own), answer in zip(
        bins.items(), analyst.vote(queries, shares.FINAL_LEVELS, sharpness=20), strict=True
    ):
        by_chance = np.bincount(own + 1, schema.fields[place].level_mass())[1:] * continuing
        counts = zip(answer.values, by_chance, strict=True)
        holds = np.array([_holds(exceptions, chance, answer.sigma, place in named) for exceptions, chance in counts])
        # A death that stands in all of a patient's rows has as many exceptions as chance would give.
        final = np.append(holds & (answer.values < by_chance / 2), False)[own]
        if final.any() and not final.all():
            found[place] = tuple(np.flatnonzero(final).tolist())
    return found


def vote_on_list(analyst: Analyst, schema: Schema, pairs: float, constant: Sequence[str]) -> tuple[str | None, bool]:
    """The column whose values recur less than by chance, and whether they never do."""
    words = [c for c in schema.shown if len(c.fields) == 1 and not c.type.ordered and c.name not in constant]
    fields = {c.name: schema.fields[c.fields[0]] for c in words if schema.fields[c.fields[0]].view.size >= _LIST_LEVELS}
    if len(schema.fields) > _LIST_WIDTH or not fields:
        return None, False
    answers = analyst.vote([Recurrences(name) for name in fields], shares.RECURRENCES, sharpness=4)
    # A row with one row before it repeats that one at least this often, and later rows more often still.
    found = [
        (answer.values[0] / (pairs * _agreement(own)[0]), name, answer)
        for (name, own), answer in zip(fields.items(), answers, strict=True)
    ]
    ratio, name, answer = min(found, key=lambda own: own[0])
    return (name, bool(answer.values[0] < _NEVER_SIGMAS * answer.sigma)) if ratio < _LIST_RATIO else (None, False)
