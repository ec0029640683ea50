"""Views: queries that put each row into at most one of a public set of bins, by that patient's rows alone."""

import json
from enum import IntEnum

from synthehr.columns.codes.system import LITERAL
from synthehr.columns.column import format_count
from synthehr.columns.kind import Source
from synthehr.documents import Record
from synthehr.privacy.measurements import Histogram

# Words carry a prefix, so that the text "12" and the 12th step of a number cannot collide.
TEXT, TICK = LITERAL, "="
OTHER = "|"
"""The pool of every value that has no other bin. A pool is named 'sensitivity group|ICD chapter'."""

# Columns that are derived from a patient's rows. No real name has a control character, so none can collide with these.
DERIVED = "\x1f"
POSITION, LAST = f"{DERIVED}position", f"{DERIVED}last"
"""How many rows come before this one under its parent, and 1 if none comes after."""
GAP = f"{DERIVED}gap"
"""A second name for the column that orders the rows, so that its gaps can be a field of their own."""
START = f"{DERIVED}start"
"""That column in the first row under the same parent."""
PREVIOUS, PARENT = f"{DERIVED}previous ", f"{DERIVED}parent "
"""Before a column's name: that column in the row before, or in the parent's row."""
TIE, TOTAL = f"{DERIVED}tie ", f"{DERIVED}total "


def rows_in(part: int) -> str:
    """The column with each row's number of rows in the part at this place of the extract's parts."""
    return f"{DERIVED}rows {part}"


def tie_of(column: str, key: str, steps: int) -> str:
    """The column with a side key's standing and tie. It refers to `key` in the table so many steps above its own."""
    return TIE + json.dumps([column, key, steps])


def total_of(table: str, source: Source | None) -> str:
    """The column with the sum of a number over each row's rows in a table below it, or with their count."""
    return TOTAL + json.dumps([table, source and source.model_dump()])


class _View(Record):
    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def measurement(self) -> Histogram:
        return Histogram((self.size,))


class Formats(_View):
    """The format of each cell, such as a date or a whole number."""

    column: str
    diagnoses: bool

    @property
    def size(self) -> int:
        return format_count()


class Patterns(_View):
    """The first pattern that a filled cell matches; a last bin counts those that match none."""

    column: str
    patterns: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.patterns) + 1


class Roundness(_View):
    """The coarsest of its kind's grains that a quantity is a multiple of."""

    source: Source

    @property
    def size(self) -> int:
        return len(self.source.scale.grains)


class Partition(_View):
    """Bins in this order: blank, each word, each pool, and the intervals that `cuts` separate."""

    source: Source
    words: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
    cuts: tuple[float, ...] = ()
    """The first tick of every interval but the lowest."""
    merged: tuple[int, ...] | None = None
    """If given, the level that each bin counts toward."""

    @property
    def first_interval(self) -> int:
        return 1 + len(self.words) + len(self.pools)

    @property
    def size(self) -> int:
        if self.merged is not None:
            return max(self.merged) + 1
        return self.first_interval + (len(self.cuts) + 1 if self.source.ordered else 0)


class FrequentValues(Record):
    """The exact value of a row, unless it is blank or among the `known` words."""

    source: Source
    known: tuple[str, ...] = ()
    rolled_up: bool = False
    """Give a diagnosis as its three-character category."""
    beside: Source | None = None
    """Join this second value on, after a line break."""


class Move(IntEnum):
    SAME, LOWER, ONE_HIGHER, HIGHER, OTHER = range(5)


class Change(_View):
    """How a cell differs from the one in the row before, as a Move. A first row has no bin."""

    source: Source

    @property
    def size(self) -> int:
        return len(Move)


class Crossed(_View):
    """Two cells of a row: `bins[a][b]` is where bins a and b of the two views count, or NO_BIN."""

    first: Partition
    second: Partition
    bins: tuple[tuple[int, ...], ...]

    @property
    def size(self) -> int:
        return max(map(max, self.bins)) + 1


class Residual(_View):
    """One bin, of the rows in which a formula over these quantities is above the limit."""

    formula: str
    sources: tuple[Source, ...]
    limit: float

    @property
    def size(self) -> int:
        return 1


class Match(IntEnum):
    DIFFERS, BOTH_ZERO, BLANK_AT_ZERO, BLANK = range(4)


class Agreement(_View):
    """Bins: each Match, and then the first of `others` that a number equals, to its own precision, unless it is 0.

    A zero or a blank is compared with the nearest to zero of the others.
    """

    source: Source
    others: tuple[Source, ...]

    @property
    def size(self) -> int:
        return len(Match) + len(self.others)


class Split(Record):
    """Each row is seen through one of `views`, chosen by its bin in `by`."""

    by: Partition
    views: tuple[Partition | Roundness, ...]
    boosts: tuple[float, ...] = ()
    """In a sum, multiplies the rows of each view before a patient's are clipped together."""
    size: int = 0
    """As a field, the number of levels that the views share."""

    @property
    def measurement(self) -> Histogram:
        return Histogram(tuple(view.size for view in self.views), self.boosts)


View = Formats | Patterns | Roundness | Partition | Change | Crossed | Residual | Agreement
