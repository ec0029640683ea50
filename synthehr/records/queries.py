"""Instructions to the records, and the queries that are not views of one cell. All are plain, public data."""

from dataclasses import dataclass

import numpy as np

from synthehr.columns.kind import Source
from synthehr.privacy.measurements import NO_BIN, Histogram, Moments, Ranks, Vector
from synthehr.records.views import Crossed, Partition, Residual, Split


@dataclass(frozen=True)
class Focus:
    """The rows that later queries are about."""

    table: str | None = None
    """None for the patients themselves, whose only columns are their numbers of rows."""
    patient_table: str | None = None
    """If given, a patient with no row there is left out."""
    cap: int | None = None
    """The contribution bound: a row counts 1/cap of a patient, or less if they have more. None: one random row."""
    order: Source | None = None
    """What puts the rows of one parent in order, if not the file."""


@dataclass(frozen=True)
class Encoding:
    """The fields that later queries refer to by position: these views, then fields of the parent's row."""

    views: tuple[Partition | Split, ...]
    inherited: tuple[int, ...] = ()


@dataclass(frozen=True)
class TierSizes:
    tiers: int

    @property
    def measurement(self) -> Histogram:
        return Histogram((self.tiers,))


@dataclass(frozen=True)
class GroupRanks:
    """How many patients share each value of a column, without the values."""

    column: str
    ends: tuple[int, ...]

    @property
    def measurement(self) -> Ranks:
        return Ranks(self.ends)


@dataclass(frozen=True)
class Recurrences:
    """The rows whose cell an earlier row of the same parent has too."""

    column: str

    @property
    def measurement(self) -> Histogram:
        return Histogram((1,))


@dataclass(frozen=True, eq=False)
class PairMarginal:
    """A histogram of two encoded fields: `bins[a, b]` is where levels a and b count, or NO_BIN."""

    first: int
    second: int
    bins: np.ndarray
    lagged: bool = False
    """Read the first field in the row before. A first row then counts nowhere."""

    @property
    def size(self) -> int:
        return int(self.bins.max()) + 1

    @property
    def measurement(self) -> Histogram:
        return Histogram((self.size,))

    def gather(self, table: np.ndarray) -> np.ndarray:
        """Sum a table of levels into the bins."""
        return np.bincount(self.bins.ravel() + 1, table.ravel(), minlength=self.size + 1)[1:]


@dataclass(frozen=True)
class Ones:
    """The rows in which several of these encoded flags are on. If `exact`, those in which all are off too."""

    fields: tuple[int, ...]
    on: tuple[int, ...]
    off: tuple[int, ...]
    exact: bool

    def of(self, levels: np.ndarray) -> np.ndarray:
        own = levels[:, list(self.fields)]
        return np.where(((own == self.on).sum(axis=1) > 1) | (self.exact & (own == self.off).all(axis=1)), 0, NO_BIN)


Rule = PairMarginal | Ones | Crossed | Residual
"""A row that has a bin is an exception."""


@dataclass(frozen=True, eq=False)
class Exceptions:
    """The rows that break each rule. One that breaks k of them counts 1/√k in each.

    Few rows break a true rule, so the noise need not grow with the number of rules.
    """

    rules: tuple[Rule, ...]

    @property
    def measurement(self) -> Vector:
        return Vector(len(self.rules), 1.0)


@dataclass(frozen=True, eq=False)
class Sketch:
    """The sum of products between features of different fields, each row's clipped in L2 norm."""

    fields: tuple[int, ...]
    features: tuple[np.ndarray, ...]
    """For each field, a row of features for each of its levels."""
    clip: float
    hub: bool = False
    """Take only the products with the first field's features."""

    @property
    def measurement(self) -> Moments:
        places = np.arange(len(self.fields))
        pairs = (places[:, None] < places) & ((places[:, None] == 0) | (not self.hub))
        return Moments(tuple(block.shape[1] for block in self.features), pairs, self.clip)

    def of(self, levels: np.ndarray) -> np.ndarray:
        """The features of rows of levels, which have a column for each of `fields`."""
        return np.hstack([block[column] for block, column in zip(self.features, levels.T, strict=True)])
