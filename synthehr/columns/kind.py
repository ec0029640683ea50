"""The protocol of a kind of column. A module here or in `quantities` with a `KIND` is registered.

A kind says how its columns are recognised, read, discovered, drawn and written. Reading must treat each cell on
its own. The rest sees only public settings and noisy counts.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthehr.columns.registry import collect
from synthehr.documents import Record

if TYPE_CHECKING:
    from synthehr.columns.column import Column, ColumnSpec
    from synthehr.css.scoring import Scorer
    from synthehr.privacy.answers import Noisy
    from synthehr.schema.fields import Field
    from synthehr.spec.declared import DeclaredColumn


class Source(Record):
    """One word or quantity that is read from a row."""

    column: str
    kind: str = "category"
    swapped: bool = False
    """Decimal comma for a number, day first for a date, milliseconds for an epoch."""
    step: float = 1
    """A quantity is counted in whole multiples of this, its ticks. For dates and times it is in seconds."""
    since: "Source | None" = None
    """If given, the quantity is the gap from this one."""
    system: str | None = None
    """What else settles how a cell is read: a code's system, a measure's unit, a date's sentinels."""
    part: int | None = None
    """Which of the cell's several values."""

    @property
    def type(self) -> "Kind":
        return kinds()[self.kind]

    @property
    def ordered(self) -> bool:
        return self.type.ordered

    @property
    def scale(self) -> "Quantity":
        return quantity_kind(self.kind)


@dataclass(frozen=True, eq=False)
class Cells:
    """A drawn column: `words[index]`, except where `numbers` has a value. Word 0 is blank."""

    words: pa.Array
    index: np.ndarray
    numbers: np.ndarray | None = None
    """In the column's units; seconds for dates and times."""

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.words, self.index[rows], None if self.numbers is None else self.numbers[rows])

    def ordered_within(self, levels: np.ndarray, places: np.ndarray) -> "Cells":
        """Rows of one level swap their numbers into the order of `places`, which keeps the column's distribution."""
        if self.numbers is None:
            return self
        rows = np.empty(len(levels), dtype=np.int64)
        rows[np.lexsort((places, levels))] = np.lexsort((self.numbers, levels))
        return self.take(rows)

    def blanked(self, rows: np.ndarray) -> "Cells":
        numbers = None if self.numbers is None else np.where(rows, np.nan, self.numbers)
        return Cells(self.words, np.where(rows, 0, self.index), numbers)

    @property
    def nullable_words(self) -> pa.Array:
        return pc.if_else(pc.equal(self.words, ""), None, self.words)

    def written(self, spell: Callable[[np.ndarray, str], pa.Array]) -> pa.Array:
        """As text, for a kind in which the word of a row with a number says how to spell that number."""
        pieces, index = [self.nullable_words], self.index.copy()
        if self.numbers is not None:
            counted = np.isfinite(self.numbers)
            for word in np.unique(self.index[counted]):
                rows = np.flatnonzero(counted & (self.index == word))
                distinct = pc.dictionary_encode(pa.array(self.numbers[rows]))
                index[rows] = sum(map(len, pieces)) + distinct.indices.to_numpy()
                pieces.append(spell(distinct.dictionary.to_numpy(), self.words[word].as_py()))
        return pa.concat_arrays(pieces).take(index)


def borrowed(numbers: np.ndarray) -> np.ndarray:
    """With other rows' values in place of NaN. The model may fill one of a column's fields and not another."""
    known = numbers[np.isfinite(numbers)]
    spread = np.random.default_rng(0).permutation(known)
    return np.where(np.isnan(numbers), np.resize(spread, len(numbers)), numbers) if len(known) else numbers


@dataclass(frozen=True, eq=False)
class Probe:
    """A vote on a quantity's values: how many ticks lie below, between and above the cuts."""

    source: Source
    cuts: np.ndarray


class Block(Protocol):
    """The rows that are being drawn."""

    blank: Cells

    def parts(self, column: "Column") -> list[Cells]:
        """The cells of each of the column's fields."""

    def numbers(self, name: str) -> np.ndarray:
        """Another column's values."""


@dataclass(frozen=True)
class Peers:
    """The rest of the table, whose spelling settles that of an ambiguous column."""

    delimiter: str
    specs: Sequence["ColumnSpec"]
    votes: Sequence[Sequence["Noisy"]]


class Kind:
    name: str
    """Stored in models, and used in schema files."""
    priority = 0
    """A vote offers a column to the kinds with a priority, highest first."""
    declarable = True
    settings: frozenset[str] = frozenset()
    """The schema file's settings that apply to this kind and not to all."""
    sdtype = "categorical"

    learned = True
    """Whether the model has a field for such a column."""
    withheld = False
    """Whether its cells are never read, not even for a patient's score."""
    made_up = False
    ordered = False
    """Whether its values are quantities."""
    numeric = False
    """Whether they are plain numbers."""
    calendar = False
    """Whether they are moments in time."""
    coded = False
    """Whether they are codes of a hierarchy."""

    # Recognise.

    pattern: str | None = None
    """Cells that match get a format of their own in the vote, which `ColumnSpec.claimed` counts."""

    def needs_vote(self, declared: "DeclaredColumn") -> bool:
        """Whether the formats of the cells are needed although this kind was declared."""
        return False

    def recognises(self, spec: "ColumnSpec") -> bool:
        return self.pattern is not None and spec.undeclared and spec.claimed(self)

    # Read.

    def select(self, values: pa.Array, source: Source) -> pa.Array:
        """The part of each cell that a source means."""
        return values

    def hierarchy(self, values: pa.Array, source: Source, scorer: "Scorer") -> tuple[pa.Array, pa.Array, pa.Array]:
        """For a coded kind: each cell's code, its category and its pool; null where it is no code."""
        raise NotImplementedError

    # Discover.

    def ballots(self, spec: "ColumnSpec") -> list[tuple[str, ...]]:
        """Lists of patterns. For each list, every filled cell votes for the first pattern that it matches."""
        return []

    def settle(self, spec: "ColumnSpec", votes: Sequence["Noisy"], peers: Peers) -> None:
        """Set the column's sources and spelling from the votes on its ballots."""
        spec.sources = [Source(column=spec.name, kind=self.name)] * self.learned

    def probes(self, spec: "ColumnSpec") -> list[Probe]:
        """Further votes, once the column can be read."""
        return []

    def refine(self, spec: "ColumnSpec", counts: Sequence["Noisy"]) -> None:
        """Revise the sources from the counts of the probes. The first source is the one that may become a gap."""

    def finish(self, spec: "ColumnSpec") -> dict[str, Any]:
        """Further attributes of the finished Column."""
        return {}

    # Draw.

    def spellings(self, column: "Column", field: "Field", scorer: "Scorer") -> list[list[str]]:
        """For each of a field's words and pools, the cells that it may come out as."""
        return [[word[1:]] for word in field.view.words] + [[placeholder(pool)] for pool in field.view.pools]

    def draw(self, column: "Column", block: Block) -> Cells:
        return next(iter(block.parts(column)), block.blank)

    # Write.

    def write(self, column: "Column", cells: Cells) -> pa.Array:
        """As text, spelled as the input was."""
        return cells.nullable_words.take(cells.index)

    def write_typed(self, column: "Column", cells: Cells, fields: Sequence["Field"]) -> pa.Array:
        """For Parquet and pandas. The type must follow from the fields, so that every block has the same."""
        return self.write(column, cells)

    def describe(self, column: "Column", fields: Sequence["Field"]) -> str:
        """What was done to the column, for the certificate."""
        return self.name


class Quantity(Kind):
    """A kind whose cells are numbers on some scale. Discovery fits a density to them."""

    ordered = True
    settings = frozenset({"min", "max"})
    grains: np.ndarray
    """The spacings that values may be rounded to, coarsest first."""
    telling_patterns: tuple[str, ...] = ()
    """A cell that can only be read swapped, and one that can only be read straight."""
    spiked = True
    """Whether a value that many rows share is learned as itself."""

    def parse(self, values: pa.Array, source: Source) -> np.ndarray:
        """Each cell's value, or NaN."""
        raise NotImplementedError

    def shared_reading(self, source: Source) -> Source:
        """A source whose values `narrow` turns into this one's. Parsing is slow, and is then done once for both."""
        return source

    def narrow(self, numbers: np.ndarray, source: Source) -> np.ndarray:
        return numbers

    def vagueness(self, read: Callable[[Source], np.ndarray], source: Source) -> np.ndarray | None:
        """How far each cell's true value may lie from the one that is read, if at all. `read` parses the cells."""
        return None

    def domain(self, source: Source) -> int | None:
        """For a part with public values from 0 on, such as a weekday, how many there are."""
        return None

    def spell(self, column: "Column", numbers: np.ndarray) -> pa.Array:
        raise NotImplementedError

    def value(self, text: str, swapped: bool = False) -> float:
        return float(self.parse(pa.array([text], pa.string()), Source(column="", kind=self.name, swapped=swapped))[0])

    def ticks(self, steps: np.ndarray) -> np.ndarray:
        """Values over their step, made whole."""
        return np.floor(steps)

    def in_units(self, ticks: np.ndarray, step: float) -> np.ndarray:
        return ticks * step

    def roundness(self, numbers: np.ndarray) -> np.ndarray:
        """The place in `grains` of the coarsest spacing that each value lies on."""
        return np.argmax(numbers[:, None] % self.grains == 0, axis=1)

    def choose_step(self, spec: "ColumnSpec", source: Source, finest: float | None) -> float:
        """`finest` is the finest grain that the vote showed, if it showed any."""
        return finest or float(self.grains[-1])

    def grid(self, source: Source) -> np.ndarray | None:
        """Public edges, in ticks, for the first histogram. None stands for powers of two."""
        return None

    def cycles(self, column: "Column") -> int:
        """How many of the weekday and the hour, in that order, were learned for the column."""
        return 0

    def typed(self, column: "Column", numbers: pa.Array) -> pa.Array | None:
        """The values with an Arrow type, if one suits them."""
        return None

    def write(self, column: "Column", cells: Cells) -> pa.Array:
        words = super().write(column, cells)
        if cells.numbers is None:
            return words
        distinct = pc.dictionary_encode(pa.array(cells.numbers, from_pandas=True))
        return pc.coalesce(self.spell(column, distinct.dictionary.to_numpy()).take(distinct.indices), words)

    def write_typed(self, column: "Column", cells: Cells, fields: Sequence["Field"]) -> pa.Array:
        pure = all(field.pure for field in fields)
        typed = self.typed(column, pa.array(cells.numbers, from_pandas=True)) if pure else None
        return self.write(column, cells) if typed is None else typed


def placeholder(pool: str) -> str:
    """What the rare values of a pool come out as."""
    return f"Other ({group})" if (group := pool.split("|")[0]) else "Other"


def winner(choices: Sequence[str], votes: "Noisy") -> str:
    return choices[int(votes.values[: len(choices)].argmax())]


@functools.cache
def kinds() -> dict[str, Kind]:
    """Every kind by name, highest priority first."""
    found = [*collect(__package__, "KIND"), *collect(f"{__package__}.quantities", "KIND")]
    return {kind.name: kind for kind in sorted(found, key=lambda kind: -kind.priority)}


def quantity_kind(name: str) -> Quantity:
    kind = kinds()[name]
    assert isinstance(kind, Quantity)
    return kind
