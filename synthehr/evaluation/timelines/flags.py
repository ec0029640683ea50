"""Values that come on in the course of a history and stay on, such as a sepsis flag or a death."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from synthehr.evaluation.timelines.order import highest, lowest
from synthehr.evaluation.timelines.series import Series

MOST_STATES = 8
# A value stays on if it comes on in this many real patients, and goes off in at most this share as many.
# In rows of any order it would go off as often as it comes on.
_LEAST_ONSETS, _RELAPSES = 20, 0.05


@dataclass(frozen=True, eq=False)
class Course:
    """For each patient of one side, what became of a value."""

    ever: np.ndarray
    comes_on: np.ndarray
    """Whether it follows another value."""
    goes_off: np.ndarray
    """Whether another value follows it."""
    followed: np.ndarray
    """Whether any row follows it."""


@dataclass(frozen=True, eq=False)
class Onset:
    series: Series
    value: float
    sides: list[Course]

    @property
    def final(self) -> bool:
        """Whether it ends a real history, as a death does."""
        return bool(self.sides[0].followed.sum() <= _RELAPSES * self.sides[0].comes_on.sum())


def onsets(series: Series) -> Iterator[Onset]:
    for value in series.distinct if 1 < len(series.distinct) <= MOST_STATES else ():
        real = _course(series, value, 0)
        if (count := real.comes_on.sum()) >= _LEAST_ONSETS and real.goes_off.sum() <= _RELAPSES * count:
            yield Onset(series, value, [real, *(_course(series, value, side) for side in (1, 2))])


def _course(series: Series, value: float, side: int) -> Course:
    cells, rows = series.sides[side], series.timeline.sides[side]
    on, off = cells.take(cells.values == value), cells.take(cells.values != value)
    start = lowest(on.patients, rows.steps[on.rows], rows.people)
    return Course(
        ever=on.counts() > 0,
        comes_on=lowest(off.patients, rows.steps[off.rows], rows.people)
        < highest(on.patients, rows.steps[on.rows], rows.people),
        goes_off=highest(off.patients, rows.steps[off.rows], rows.people) > start,
        followed=highest(rows.patients, rows.steps, rows.people) > start,
    )
