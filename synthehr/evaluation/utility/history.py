"""Summaries of what was known of a patient before the target, as further columns to predict it from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from synthehr.cells import dates, names
from synthehr.columns.kind import Source
from synthehr.evaluation.family import places_in
from synthehr.evaluation.features import quantity_feature
from synthehr.evaluation.study import Study
from synthehr.evaluation.timelines.flags import onsets
from synthehr.evaluation.timelines.order import CALENDAR, FAULTS, Timeline, highest, lowest, serial_numbers
from synthehr.evaluation.timelines.series import Contents
from synthehr.records.patients import NOBODY

MOST_SUMMARIES = 150
# A summary of fewer real patients than this teaches a model nothing.
_LEAST_PATIENTS = 20
# Times count from an index day if this share of them is negative.
_BEFORE_INDEX = 0.05
# A baseline is at most this share of the median record, even where all records are equally long.
_BASELINE = 0.25


@dataclass(frozen=True)
class History:
    """What the models saw beside the target's own row."""

    until: Literal["row", "baseline"]
    """The history ends at the time of the target's row or, if that has none, at the patient's baseline."""
    tables: list[str]
    summaries: int


def with_history(contents: Sequence[Contents], table: str, target: str) -> tuple[Study, History | None]:
    """One random row of each patient in the target's table, with summaries of their history after its columns."""
    aimed = next(own.timeline for own in contents if own.timeline.name == table)
    chosen = [_one_row_each(aimed, side) for side in range(3)]
    timelines, found = [own.timeline for own in contents], []
    for own in contents:
        if not own.timeline.lists_patients:
            known = [_known(own.timeline, aimed, timelines, side, chosen[side]) for side in range(3)]
            found += [(own.timeline, *summary) for summary in _summaries(own, known, aimed, target)]
    found = sorted((own for own in found if own[2] >= _LEAST_PATIENTS), key=lambda own: -own[2])[:MOST_SUMMARIES]
    study, sides = aimed.member.study, []
    if not found:
        return study, None
    for side, (rows, ordered) in enumerate(zip(study.sides, aimed.sides, strict=True)):
        patients = np.flatnonzero(chosen[side] != NOBODY)
        rows = rows.take(ordered.rows[chosen[side][patients]])
        values = np.column_stack([rows.values, *(columns[side][patients] for *_, columns in found)])
        sides.append(replace(rows, values=values, patients=np.arange(len(rows))))
    labels = [timeline.member.relation.label(name) for timeline, name, _, _ in found]
    pooled = np.vstack([sides[0].values, sides[1].values]).T[len(study.features) :]
    added = [
        quantity_feature(name, Source(column=name, kind="number"), values)
        for name, values in zip(labels, pooled, strict=True)
    ]
    study = replace(study, features=(*study.features, *added), real=sides[0], holdout=sides[1], synthetic=sides[2])
    tables = list(dict.fromkeys(timeline.name for timeline, *_ in found))
    return study, History("row" if _has_time(aimed) else "baseline", tables, len(found))


def _has_time(timeline: Timeline) -> bool:
    return not timeline.lists_patients and (timeline.member.repeats or timeline.clock is not None)


def _one_row_each(timeline: Timeline, side: int) -> np.ndarray:
    """For each patient a place in the timeline, or NOBODY. A study's rows are shuffled, so its first is random."""
    ordered = timeline.sides[side]
    first = lowest(ordered.patients, ordered.rows.astype(float), ordered.people)
    return places_in(ordered.rows, np.nan_to_num(first, nan=NOBODY).astype(int))


def _summaries(
    contents: Contents, known: Sequence[np.ndarray], aimed: Timeline, target: str
) -> Iterator[tuple[str, int, list[np.ndarray]]]:
    """Each one's name, the real patients whom it says something about, and its values on each side."""
    timeline = contents.timeline
    # The row already has its constants, and a flag that stays on would predict itself.
    hidden = {
        own.feature.name
        for own in contents.series
        if timeline is aimed and not own.test
        if own.constant or (own.feature.name == target and any(onsets(own)))
    }
    counts = [np.bincount(own.patients, kept, own.people) for own, kept in zip(timeline.sides, known, strict=True)]
    yield "rows (history: number)", int(np.count_nonzero(counts[0])), counts
    for series in (own for own in contents.series if own.measured and own.feature.name not in hidden):
        sides = [cells.take(kept[cells.rows]) for cells, kept in zip(series.sides, known, strict=True)]
        once, more = (int((sides[0].counts() > least).sum()) for least in (0, 1))
        yield f"{series.name} (history: mean)", once, [own.means() for own in sides]
        yield f"{series.name} (history: last)", more, [own.lasts() for own in sides]
    for code in (own for own in contents.codes if hidden.isdisjoint(own.columns)):
        counts = [cells.take(kept[cells.rows]).counts() for cells, kept in zip(code.sides, known, strict=True)]
        yield f"{code.name} (history: number)", int(np.count_nonzero(counts[0])), [own * 1.0 for own in counts]


def _known(
    timeline: Timeline, aimed: Timeline, timelines: Sequence[Timeline], side: int, chosen: np.ndarray
) -> np.ndarray:
    """Which of a table's rows were known at the time of their patient's chosen row in the table `aimed`."""
    rows, theirs = timeline.sides[side], aimed.sides[side]

    def at_target(values: np.ndarray) -> np.ndarray:
        return np.asarray(np.append(values, np.nan)[chosen][rows.patients])

    if not _has_time(aimed):
        return np.zeros(len(rows.rows), bool) if timeline is aimed else _baseline(timeline, timelines, side)
    if timeline is aimed:
        return np.asarray(rows.steps < at_target(theirs.steps))
    above = _ancestors(timeline, aimed, side)
    own_child = (above != NOBODY) & (above == chosen[rows.patients])
    if timeline.scale != aimed.scale:
        return np.asarray(own_child | (np.append(theirs.steps, np.nan)[above] < at_target(theirs.steps)))
    start, end = at_target(theirs.times), at_target(_ends(aimed, side))
    if timeline.clock is not None and timeline.clock.whole_days:
        # A date with no time of day may be later than a moment on that day.
        start = start // dates.DAY * dates.DAY
    return np.where(own_child, rows.times <= end, _recorded(timeline, side) < start)


def _recorded(timeline: Timeline, side: int) -> np.ndarray:
    """Each row's time. One that has none of its own, such as a stay's diagnosis, is known once its parent has ended."""
    parent, rows = timeline.parent, timeline.sides[side]
    if parent is None or timeline.clock is not parent.clock:
        return rows.times
    return np.asarray(np.append(np.fmax(_ends(parent, side), _recorded(parent, side)), np.nan)[rows.parents])


def _ancestors(timeline: Timeline, aimed: Timeline, side: int) -> np.ndarray:
    """For each row, the place in `aimed` of the row that it descends from, or NOBODY."""
    parents = timeline.sides[side].parents
    if timeline.parent is None or timeline.parent is aimed:
        return parents
    return np.asarray(np.append(_ancestors(timeline.parent, aimed, side), NOBODY)[parents])


def _ends(timeline: Timeline, side: int) -> np.ndarray:
    """When each row ended. A stay's end is the nearest of its dates that real rows never have before its start."""
    times, lengths = timeline.sides[side].times, {}
    for place, feature in enumerate(timeline.features if timeline.scale == CALENDAR else ()):
        if feature.type.calendar and place != timeline.order_by and not names.is_life_event(feature.name):
            gaps = timeline.values(0, place) - timeline.sides[0].times
            if np.isfinite(gaps).mean() > 0.5 and (gaps <= -dates.DAY).mean() <= FAULTS and (gaps > 0).any():
                lengths[place] = np.nanmedian(gaps)
    last = timeline.clock
    if lengths:
        place = min(lengths, key=lambda own: lengths[own])
        times, last = np.fmax(times, timeline.values(side, place)), timeline.features[place]
    return times + (dates.DAY - 1) * (last is not None and last.whole_days)


def _baseline(timeline: Timeline, timelines: Sequence[Timeline], side: int) -> np.ndarray:
    """The rows up to a landmark that does not depend on how a patient's record goes on, or on when it ends."""
    rows = timeline.sides[side]
    alike = [own for own in timelines if own.scale == timeline.scale and not own.lists_patients]
    if timeline.clock is None:
        # Undated visits or measurements have a first one. A bare list of codes is like the patient's own columns.
        measured = any(own.ordered and len(own.knots) > 2 for own in timeline.features)
        listed = not (measured or alike[1:]) and serial_numbers(timeline.member, 0) is None
        return np.asarray(rows.times <= _span(alike, side)[0][rows.patients]) | listed
    if names.tells_of_death(timeline.clock.name):
        return np.zeros(len(rows.rows), dtype=bool)
    real = np.concatenate([own.sides[0].times for own in alike])
    if timeline.scale != CALENDAR and (real < 0).mean() >= _BEFORE_INDEX:
        return np.asarray(rows.times <= 0)
    first, last = _span(alike, 0)
    window = np.fmin(np.nanquantile(last - first, FAULTS), _BASELINE * np.nanmedian(last - first))
    return np.asarray(rows.times <= _span(alike, side)[0][rows.patients] + window)


def _span(timelines: Sequence[Timeline], side: int) -> tuple[np.ndarray, np.ndarray]:
    """Each patient's first and last time."""
    sides = [own.sides[side] for own in timelines]
    patients, times = np.concatenate([own.patients for own in sides]), np.concatenate([own.times for own in sides])
    return lowest(patients, times, sides[0].people), highest(patients, times, sides[0].people)
