"""Each patient's rows in order, with times that can be set against those of other tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synthehr.cells import names, numbers
from synthehr.cells.formats import Format
from synthehr.columns.column import ColumnSpec
from synthehr.discovery.sequence.clock import clock_column, serial_order
from synthehr.evaluation.family import Member, everyone, places_in
from synthehr.evaluation.features import Feature
from synthehr.records.patients import NOBODY
from synthehr.spec.declared import DeclaredColumn

MOST_PATIENTS, MOST_ROWS = 50_000, 3_000_000
CALENDAR = "(calendar)"
FAULTS = 0.01
"""A share of the real rows this small is taken for faults in the data."""
# A column with no telling name is a clock if it never falls down the file, and rises at this share of its steps.
_RISING = 0.2
_UNIT = r"minute|hour|day|week|month|year|offset|time"


@dataclass(frozen=True, eq=False)
class Ordered:
    """One side's rows of a table, by patient and then in order."""

    rows: np.ndarray
    """Places in the study."""
    patients: np.ndarray
    """Numbered from 0 to `people`, alike in all tables."""
    people: int
    times: np.ndarray
    """On the timeline's scale; NaN where unknown."""
    steps: np.ndarray
    """Rises from one of a patient's moments to the next. Rows of one moment share it; NaN where it is unknown."""
    parents: np.ndarray
    """Places in the parent's timeline, or NOBODY."""


@dataclass(frozen=True, eq=False)
class Timeline:
    member: Member
    parent: "Timeline | None"
    """None where the parent is the patient."""
    order_by: int | None
    """The feature that orders the rows."""
    clock: Feature | None
    """What the times are read from. It may be an ancestor's. Without one, they only number the rows."""
    scale: str
    """Two tables' times can be compared if this is the same."""
    sides: list[Ordered]
    lists_patients: bool
    """Whether it is the table of patients, which holds no history."""

    @property
    def name(self) -> str:
        return self.member.relation.name

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.member.study.features[: self.member.own]

    def values(self, side: int, place: int) -> np.ndarray:
        return np.asarray(self.member.study.sides[side].values[:, place][self.sides[side].rows])


def lowest(patients: np.ndarray, values: np.ndarray, people: int) -> np.ndarray:
    """For each patient, the least of their values; NaN if they have none."""
    found = np.full(people, np.nan)
    np.fmin.at(found, patients, values)
    return found


def highest(patients: np.ndarray, values: np.ndarray, people: int) -> np.ndarray:
    return -lowest(patients, -values, people)


def _specs(member: Member) -> list[ColumnSpec]:
    specs = []
    for feature, values in zip(member.study.features[: member.own], member.study.real.values.T, strict=False):
        specs.append(ColumnSpec(feature.name, DeclaredColumn(), feature.kind))
        specs[-1].formats[Format.BINARY] = np.isfinite(values).sum()
    return specs


def find_clock(member: Member) -> int | None:
    """The feature that says when a row happened, chosen as a fit would."""
    study, declared = member.study, member.declared.order_by
    timed = clock_column(_specs(member), declared if study.place(declared or "") is not None else None)
    return None if timed is None else study.place(timed.name)


def serial_numbers(member: Member, side: int) -> np.ndarray | None:
    """Each row's visit number or the like, by which a fit orders a table that has no clock."""
    study = member.study
    serial = serial_order(
        [*_specs(member), *(ColumnSpec(n, DeclaredColumn(), "identifier") for n in study.identifiers)]
    )
    if serial is None or serial.column not in study.tables[side].names:
        return None
    column = study.tables[side].column(serial.column)
    return np.asarray(numbers.parse_numbers(column.values)[column.index[study.sides[side].source]])


def _unnamed_clock(member: Member) -> int | None:
    """The date in a table of deaths, or the number that rises most steadily down each patient's rows."""
    real, features = member.study.real, member.study.features[: member.own]
    if not member.repeats:
        deaths = (p for p, own in enumerate(features) if own.type.calendar and names.tells_of_death(own.name))
        return next((place for place in deaths if np.isfinite(real.values[:, place]).mean() > 0.5), None)
    order = np.lexsort((real.source, real.patients))
    together, rising = np.diff(real.patients[order]) == 0, {}
    for place, feature in enumerate(features):
        if feature.type.numeric and len(feature.knots) > 2:
            steps = np.diff(real.values[:, place][order])[together]
            if (steps >= 0).mean() >= 1 - FAULTS and (steps > 0).mean() >= _RISING:
                rising[place] = (steps > 0).mean()
    return max(rising, key=lambda place: rising[place], default=None)


def _scale(clock: Feature) -> str:
    """Numbers of one unit are taken to count from one origin, such as the patient's entry into a study."""
    unit = re.search(_UNIT, names.words(clock.name))
    return CALENDAR if clock.type.calendar else unit[0] if unit else names.words(clock.name)


def find_timelines(members: Sequence[Member], rng: np.random.Generator) -> list[Timeline]:
    """Of a random sample of the patients, with all their rows. Parents come before their children."""
    chosen = []
    for side in range(3):
        people, rows = everyone(members, side), sum(len(member.patients[side]) for member in members)
        chosen.append(rng.permutation(people)[: max(min(MOST_PATIENTS, len(people) * MOST_ROWS // rows), 1)])
    found: dict[str | None, Timeline] = {}
    for member in members:
        parent = found.get(member.relation.parent) if member.nested else None
        top = not found and not member.repeats and bool(np.isin(chosen[0], member.patients[0]).all())
        found[member.relation.name] = _timeline(member, parent, chosen, top)
    return list(found.values())


def _timeline(member: Member, parent: Timeline | None, chosen: Sequence[np.ndarray], top: bool) -> Timeline:
    study, place = member.study, find_clock(member)
    place = _unnamed_clock(member) if place is None else place
    clock = None if place is None else study.features[place]
    scale = f"rows of {member.relation.name}" if clock is None else _scale(clock)
    own = [None if place is None else rows.values[:, place] for rows in study.sides]
    above = [np.full(len(rows), NOBODY) for rows in study.sides]
    if parent is None:
        times = [_row_numbers(member, side) if values is None else values for side, values in enumerate(own)]
    else:
        above = [
            places_in(ordered.rows, parent.member.places(side, member.parents[side]))
            for side, ordered in enumerate(parent.sides)
        ]
        times = [np.append(ordered.times, np.nan)[rows] for ordered, rows in zip(parent.sides, above, strict=True)]
        # A number may count from the start of the parent row, and then only orders the rows within it.
        counted_alike = own[0] is not None and scale == parent.scale and (own[0] < times[0]).mean() <= FAULTS
        if scale == CALENDAR or counted_alike:
            times = [values for values in own if values is not None]
        else:
            clock, scale = parent.clock, parent.scale
    sides = [_ordered(member, side, chosen[side], times[side], own[side], above[side]) for side in range(3)]
    return Timeline(member, parent, place, clock, scale, sides, top)


def _row_numbers(member: Member, side: int) -> np.ndarray:
    source, serial = member.study.sides[side].source.astype(float), serial_numbers(member, side)
    return source if serial is None or np.isnan(serial).any() else serial


def _ordered(
    member: Member, side: int, chosen: np.ndarray, times: np.ndarray, within: np.ndarray | None, parents: np.ndarray
) -> Ordered:
    patients = places_in(chosen, member.patients[side])
    within = np.zeros(len(times)) if within is None else np.nan_to_num(within)
    rows = np.lexsort((member.study.sides[side].source, within, times, patients))
    rows = rows[patients[rows] != NOBODY]
    moves = [np.diff(own[rows], prepend=np.nan) != 0 for own in (patients, times, within)]
    steps = np.where(np.isnan(times[rows]), np.nan, np.cumsum(np.any(moves, axis=0)))
    return Ordered(rows, patients[rows], len(chosen), times[rows], steps, parents[rows])
