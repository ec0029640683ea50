"""What was learned about the sequences of a table: the rows of one patient, or of one parent row."""

import numpy as np

from synthehr.columns.column import Column
from synthehr.columns.kind import Source
from synthehr.documents import Record
from synthehr.records.series.observations import Runs
from synthehr.records.views import LAST, PARENT, POSITION, Partition
from synthehr.schema.draws import draw_bins, draw_ticks
from synthehr.schema.fields import Schema
from synthehr.schema.series import SeriesModel

# The model tells early rows apart, and later ones only roughly.
_POSITION_CUTS = (1, 2, 3, 5, 9, 17, 33, 65, 129)
# Rows are drawn one position at a time, so a longer sequence would take minutes.
MOST_ROWS_OF_A_PARENT = 5_000
# Blocks are sized far below this. Only counts that multiply from table to table, in an edited model, reach it.
_MOST_ROWS_OF_A_BLOCK = 30_000_000


class Clock(Record):
    """The column that says when a row happened. Later rows are placed by their gaps."""

    column: str
    end: str | None = None
    """The column that says when the row ended, such as a discharge."""
    waits: bool = False
    """Whether a gap starts at the end of the row before, so that rows never overlap."""
    earliest: tuple[Source, ...] = ()
    latest: tuple[Source, ...] = ()
    """Columns, of these rows or their ancestors, that no row comes before, and after."""


class Dynamics(Record):
    """How columns go on from one row to the next."""

    constant: tuple[str, ...] = ()
    rising: tuple[str, ...] = ()
    counting: tuple[str, ...] = ()
    repeats: dict[str, float] = {}  # noqa: RUF012
    """The chance of the very same cell, given the same level."""
    drifts: dict[str, float] = {}  # noqa: RUF012
    """For a number that changes slowly: the spread of its steps, in widths of a level."""
    final: dict[int, tuple[int, ...]] = {}  # noqa: RUF012
    """For a field, the levels that only a last row has, such as a death."""
    ages: dict[str, float] = {}  # noqa: RUF012
    """For a rising column that is an age in years, the length of a year in the clock's units."""
    listed: str | None = None
    """A column whose values seldom recur in a sequence, as in a list of diagnoses."""

    def endings(self, schema: Schema) -> list[tuple[int, int, np.ndarray]]:
        """For each field with final levels: it, the variable that marks a last row, and what may occur together."""
        found = []
        for place, levels in self.final.items():
            mask = np.ones((schema.fields[place].view.size, 2), dtype=np.float32)
            mask[list(levels), 0] = 0
            found.append((place, len(schema.fields) + 1, mask))
        return found


class History(Record):
    """The model's variables are the table's fields, a row's position, whether it is last, and the inherited ones."""

    cap: int
    position_cuts: tuple[int, ...]
    """The first position of each level but the lowest."""
    count: str
    """The parent's column with the number of these rows."""
    inherited: tuple[int, ...]
    """Variables of the parent's model."""
    clock: Clock | None
    dynamics: Dynamics
    series: SeriesModel | None = None
    apart: tuple[int, ...] = ()
    """Fields of series that nothing else in a row depends on. The chain has one level for each."""

    def steady(self, schema: Schema) -> list[int]:
        """The fields whose level is the same in all rows of a sequence."""
        found = [place for column in schema.shown if column.name in self.dynamics.constant for place in column.fields]
        # The gap from a visit to a constant date is not constant.
        return [place for place in found if not schema.fields[place].view.source.since]

    def notes(self, column: Column) -> list[str]:
        """How a column goes on from row to row, for people."""
        dynamics, clock, found = self.dynamics, self.clock, []
        if clock is not None and column.name == clock.column:
            found += ["orders the rows", *["with no overlap"] * clock.waits]
            for word, limits in (("before", clock.earliest), ("after", clock.latest)):
                named = [repr(source.column.replace(PARENT, "")) for source in limits]
                found += [f"never {word} {' or '.join(named)}"] * bool(named)
        kinds = {own.kind for own in self.series.series if own.field in column.fields} if self.series else set()
        notes = {
            "with a history of its own for each value": "label" in kinds,
            "with a level, a trend and a memory for each history": "column" in kinds,
            "comes on and stays on": "flag" in kinds,
            "constant in a history": column.name in dynamics.constant,
            "never falls": column.name in dynamics.rising,
            "follows the clock": column.name in dynamics.ages,
            "counts the rows": column.name in dynamics.counting,
            "can end a history": bool(set(column.fields) & set(dynamics.final)),
            "listed, with few repeats": column.name == dynamics.listed,
        }
        return found + [note for note, holds in notes.items() if holds]


def position_cuts(cap: int) -> tuple[int, ...]:
    return tuple(cut for cut in _POSITION_CUTS if cut <= max(2 * cap, 3))


def place_views(positions: tuple[int, ...]) -> list[Partition]:
    """A row's position and whether it is the last. Neither is ever blank."""
    cuts = {POSITION: positions, LAST: (1,)}
    return [
        Partition(source=Source(column=name, kind="number"), cuts=own, merged=(0, *range(len(own) + 1)))
        for name, own in cuts.items()
    ]


def draw_counts(history: History, parent: Schema, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How many rows each of these parent rows has."""
    counts = np.zeros(levels.shape[1], dtype=np.int64)
    if (place := parent.field_of(history.count)) is not None:
        field = parent.fields[place]
        intervals = draw_bins(field, levels[place], rng) - field.view.first_interval
        counts[intervals >= 0] = draw_ticks(field, intervals[intervals >= 0], rng).clip(0, MOST_ROWS_OF_A_PARENT)
    return possible(counts)


def possible(counts: np.ndarray) -> np.ndarray:
    if counts.sum() > _MOST_ROWS_OF_A_BLOCK:
        raise ValueError("the numbers of rows are impossible")
    return counts


def lay_out(history: History, levels: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parents, positions and given levels of the rows, for parent rows of these levels."""
    rows = Runs(counts)
    rough = np.searchsorted(history.position_cuts, rows.position, side="right")
    given = [rough, rows.position + 1 == counts[rows.owner], *levels[list(history.inherited)][:, rows.owner]]
    return rows.owner, rows.position, np.array(given, dtype=np.int16)
