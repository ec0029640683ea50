"""Views: public descriptions of how to put a row into one of a fixed set of cells.

A view is data. What it does to a row depends on that patient's rows alone, and a row adds to one cell at most.
"""

from enum import IntEnum
from typing import Literal

from synthehr.cells import dates, numbers
from synthehr.documents import Record

NO_CELL = -1
# Keys and words carry a prefix, so that the text "12" and the 12th step of a number cannot collide.
TEXT, TICK, CODE = "'", "=", "#"
OTHER = "|"
"""The pool of every value that has no other cell. A pool is named 'sensitivity group|ICD chapter'."""

# Columns that the gate derives. No real name has a control character, so none can collide with these.
DERIVED = "\x1f"
POSITION, LAST = f"{DERIVED}position", f"{DERIVED}last"
"""How many rows come before this one under its parent, and 1 if none comes after."""
GAP = f"{DERIVED}gap"
"""A second name for the column that orders the rows, so that its gaps can be a field of their own."""
START = f"{DERIVED}start"
"""That column in the first row under the same parent."""
PREVIOUS, PARENT = f"{DERIVED}previous ", f"{DERIVED}parent "
"""Before a column's name: that column in the row before, or in the parent's row."""


def rows_in(table: int) -> str:
    """The column with each row's number of rows in the table at this place of the extract."""
    return f"{DERIVED}rows {table}"


class Source(Record):
    """One quantity or word of a row."""

    column: str
    reading: Literal["text", "code", "number", "date", "time"] = "text"
    swapped: bool = False
    """Decimal comma for a number, day first for a date."""
    step: float = 1
    """Quantities are counted in ticks of this size; for dates and times it is in seconds."""
    since: "Source | None" = None
    """If given, the quantity is the gap from this one."""
    version: int = 10
    """The ICD version that settles a code with two readings."""
    part: int | None = None
    """Which of the cell's several codes."""

    @property
    def ordered(self) -> bool:
        return self.reading not in ("text", "code")


class Looks(Record):
    column: str
    diagnoses: bool


class Patterns(Record):
    """The first pattern that a filled cell matches; a last cell counts those that match none."""

    column: str
    patterns: tuple[str, ...]


class Roundness(Record):
    source: Source

    @property
    def size(self) -> int:
        return len((numbers if self.source.reading == "number" else dates).GRAINS)


class Partition(Record):
    """Cells in this order: blank, each word, each pool, and the intervals that `cuts` separate."""

    source: Source
    words: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
    cuts: tuple[float, ...] = ()
    """The first tick of every interval but the lowest."""
    merged: tuple[int, ...] | None = None
    """If given, the level that each cell counts toward."""

    @property
    def first_interval(self) -> int:
        return 1 + len(self.words) + len(self.pools)

    @property
    def size(self) -> int:
        if self.merged is not None:
            return max(self.merged) + 1
        return self.first_interval + (len(self.cuts) + 1 if self.source.ordered else 0)


class Keys(Record):
    """The exact value of a row, unless it is blank or among the `known` words."""

    source: Source
    known: tuple[str, ...] = ()
    rolled_up: bool = False
    """Give a diagnosis as its three-character category."""
    beside: Source | None = None
    """Join this second value on, after a line break."""


class Move(IntEnum):
    SAME, LOWER, ONE_HIGHER, HIGHER, OTHER = range(5)


class Change(Record):
    """How a cell differs from the one in the row before, as a Move. A first row has no cell."""

    source: Source


class Split(Record):
    """Each row is seen through one of `views`, chosen by its cell in `by`."""

    by: Partition
    views: tuple[Partition | Roundness, ...]
    boosts: tuple[float, ...] = ()
    """In a sum, multiplies the rows of each view before a patient's are clipped together."""
    size: int = 0
    """As a field, the number of levels that the views share."""


View = Looks | Patterns | Roundness | Partition | Change
