"""A second look, by whole sequences, at the columns that seldom change.

A flag that comes on once in a hundred rows looks constant to a count of rows.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from synthehr import shares
from synthehr.columns.column import ColumnSpec
from synthehr.discovery.analyst import Analyst
from synthehr.privacy.answers import FIRM, Noisy
from synthehr.records.series.queries import Switches
from synthehr.records.views import Move
from synthehr.schema.fields import Field, Schema
from synthehr.schema.history import Dynamics

# Few sequences change in more than this many of these columns, both ways counted.
_MOST_SWITCHES = 3
# A flag that was seen to change needs this many sigmas of onsets, for the absence of any return to show.
_EVIDENCE_SIGMAS = 8
# So many returns for each onset are faults in the data. So are changes in this share of the sequences.
_RETURNS, _FAULTS = 0.03, 0.08
# A flag keeps its level in this share of the rows at least. Two kinds of event that come in one order do not.
_STAYING = 0.4


def two_levels(field: Field) -> Field | None:
    """The field as a flag, if noise explains all of its levels but two. A column of 'Yes' is given a few 'No'."""
    mass, levels = field.level_mass(), field.levels
    others, kept = np.split(np.argsort(mass), [-2])
    if len(mass) < 2 or (mass[others] > FIRM * field.sigma).any():
        return None
    view = field.view.model_copy(update={"merged": tuple((levels == kept.max()).astype(int).tolist())})
    rules = tuple(field.rules[level] for level in sorted(kept))
    return field.model_copy(
        update={"view": view, "mass": tuple((field.mass * np.isin(levels, kept)).tolist()), "rules": rules}
    )


def vote_on_switches(
    analyst: Analyst,
    schema: Schema,
    specs: Sequence[ColumnSpec],
    found: Dynamics,
    moves: Mapping[str, Noisy],
    pairs: float,
) -> tuple[Dynamics, dict[int, int]]:
    """The dynamics of the columns in `moves` corrected, and for each flag that comes on and stays on, its level before.

    `pairs` is the noisy weight of the rows that have one before them.
    """
    open_ = {spec.name for spec in specs if spec.name in moves and not spec.declared.constant}
    places = {
        column.fields[0]: column.name
        for column in schema.shown
        if column.name in open_ and len(column.fields) == 1 and column.fields[0] not in found.final
        if not (field := schema.fields[column.fields[0]]).view.source.since
        if two_levels(field) or (field.view.size > 2 and column.name in found.constant)
    }
    if not places:
        return found, {}
    query = Switches(tuple(places), bound=min(len(places), _MOST_SWITCHES) ** 0.5)
    (answer,) = analyst.vote([query], shares.SWITCHES, sharpness=8)
    sigma, onsets, changing, rising = answer.sigma, {}, set(), []
    for (place, name), (up, down) in zip(places.items(), answer.values.reshape(-1, 2), strict=True):
        field, most = schema.fields[place], max(up, down)
        needed = FIRM if name in (*found.constant, *found.rising) else _EVIDENCE_SIGMAS
        one_way = most > needed * sigma and min(up, down) < min(3 * sigma + _RETURNS * most, most / 2)
        if one_way and two_levels(field) and moves[name].values[Move.SAME] > _STAYING * pairs:
            onsets[place] = int(down > up)
        elif one_way and field.ranked and up > down and None not in field.rules:
            rising.append(name)
        elif name not in found.constant or most < FIRM * sigma + _FAULTS * pairs:
            continue
        changing.add(name)
    kept = {key: tuple(name for name in getattr(found, key) if name not in changing) for key in ("constant", "rising")}
    return found.model_copy(update=kept | {"rising": (*kept["rising"], *rising)}), onsets
