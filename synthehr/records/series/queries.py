"""Queries about series. Each sums features of whole sequences, or of their occasions, under one L2 bound.

A patient has few of a table's tests and codes, so one bound for all of them costs far less than one for each.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from synthehr.cells.text import MISSING_MARKERS
from synthehr.columns.kind import Source
from synthehr.documents import Record
from synthehr.privacy.measurements import Features, Moments, Vector
from synthehr.records.series.observations import Observations, Runs, Summary
from synthehr.records.views import Partition, Roundness, Split

LAGS = (1, 4, 16)
"""In observations of the series."""
NORMS = np.geomspace(0.5, 64, 29)
"""The bounds to choose from."""
DOUBLINGS = 5
"""A count's logarithm to base 2 is divided by this, to be about as large as the other features."""
MOMENTS = 0.6
"""The sums of ranks and of their squares are multiplied by this, as they matter less than the differences."""
# A residual beyond this many standard deviations would use up its occasion's bound.
_LARGEST_RESIDUAL = 2.0


@dataclass(frozen=True, eq=False)
class Tracked:
    """An instruction: the series that later queries refer to by position. A label's levels come first."""

    columns: tuple[Partition, ...]
    ranks: tuple[np.ndarray, ...]
    """For each of those columns, each bin's rank from 0 to 1, or NaN if it is no observation."""
    label: Partition | None = None
    value: Split | None = None
    value_ranks: np.ndarray | None = None
    """For the bins of all of the value's views, end to end."""
    time: Source | None = None
    """Without it, a row's time is its position."""
    together: bool = False
    """Whether rows of different labels at one time are one occasion."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Bounded:
    bound: float = np.inf

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def measurement(self) -> Vector | Moments:
        return Vector(self.size, self.bound)


@dataclass(frozen=True, eq=False)
class Norms(Bounded):
    """A histogram of the norms of another query's features, from which its bound is chosen."""

    query: Bounded

    @property
    def size(self) -> int:
        return len(NORMS)

    def of(self, features: Features) -> np.ndarray:
        return np.eye(self.size)[np.searchsorted(NORMS[:-1], np.sqrt((features * features).sum(axis=1)))]


@dataclass(frozen=True, eq=False)
class Switches(Bounded):
    """For each encoded field, the sequences in which its level ever rises, and those in which it ever falls."""

    fields: tuple[int, ...]

    @property
    def size(self) -> int:
        return 2 * len(self.fields)

    def of(self, levels: np.ndarray, rows: Runs) -> np.ndarray:
        """`levels` are rows by `fields`, in order."""
        steps = ((own - np.roll(own, 1)) * (rows.position > 0) for own in levels.T)
        return np.column_stack([rows.sums(way * own > 0) > 0 for own in steps for way in (1, -1)]).astype(float)


def blank_bins(view: Partition) -> np.ndarray:
    """The bins of blanks, and of words that mark a missing value."""
    return np.isin(
        np.arange(view.size), [0, *(at for at, w in enumerate(view.words, 1) if w[1:].lower() in MISSING_MARKERS)]
    )


@dataclass(frozen=True, eq=False)
class FilledCells(Bounded):
    """Histograms of the filled cells of sparse columns, end to end.

    A sequence's cells in one column count 1/`cap` each, or less if they are more, however many rows it has. Its totals
    are scaled to `limit` in L2 norm before they are spread over the bins, so that all views see the same weights.
    """

    views: tuple[Partition | Roundness, ...]
    boosts: tuple[float, ...]
    cap: int
    limit: float

    @property
    def size(self) -> int:
        return sum(view.size for view in self.views)

    def of(self, cells: list[tuple[np.ndarray, np.ndarray]], sequences: int) -> Features:
        """`cells` has for each view the sequence and the bin of each filled cell."""
        counts = np.array([np.bincount(owners, minlength=sequences) for owners, _ in cells])
        each = np.array(self.boosts)[:, None] / np.maximum(counts, self.cap)
        each *= np.minimum(1, self.limit / np.linalg.norm(each * counts, axis=0).clip(1e-9))
        blocks = [
            scipy.sparse.csr_array((weights[owners], (owners, bins)), (sequences, view.size))
            for (owners, bins), weights, view in zip(cells, each, self.views, strict=True)
        ]
        return scipy.sparse.hstack(blocks, format="csr")


@dataclass(frozen=True, eq=False)
class Census(Bounded):
    """For each series: the sequences that have it, and the sums of its rate and of the log of its count.

    Before those come the same three for the occasions, whose rate is the share of them at the time of the one before.
    """

    series: int

    @property
    def size(self) -> int:
        return 3 * (1 + self.series)

    def of(self, seen: Observations) -> np.ndarray:
        occasions = seen.occasions
        tied = occasions.sums((seen.times == np.roll(seen.times, 1)) & (occasions.position > 0))
        counts, parts = np.vstack([occasions.counts, seen.counts]), np.vstack([tied, seen.counts])
        found = [counts > 0, parts / occasions.counts, np.log2(np.maximum(counts, 1)) / DOUBLINGS]
        return np.transpose(found).reshape(len(occasions.counts), self.size)


@dataclass(frozen=True, eq=False)
class Mismatches(Bounded):
    """For pairs of series, the sum over sequences of the share of their occasions that have only one of them."""

    pairs: tuple[tuple[int, int], ...]

    @property
    def size(self) -> int:
        return len(self.pairs)

    def of(self, seen: Observations) -> np.ndarray:
        found = []
        for first, second in self.pairs:
            shared = np.isin(seen.at[first], seen.at[second], kind="table")
            both = seen.runs(first).sums(shared)
            either = seen.counts[first] + seen.counts[second] - both
            found.append((either - both) / np.maximum(either, 1))
        return np.column_stack(found)


@dataclass(frozen=True, eq=False)
class Variograms(Bounded):
    """For each series and lag, sums over the pairs of values: of 1, of the squared difference of their ranks, and of
    those ranks and their squares, both centred. Long series are of other patients than short ones.
    """

    series: tuple[int, ...]
    caps: tuple[float, ...]
    """A sequence with more values than this counts no more."""
    boosts: tuple[tuple[float, ...], ...]
    """For each series and lag."""
    variances: tuple[float, ...]
    """Of each series' ranks. Independent values then have a mean squared difference of 1."""

    @property
    def size(self) -> int:
        return 4 * len(LAGS) * len(self.series)

    def of(self, seen: Observations) -> np.ndarray:
        found = []
        for series, cap, boosts, variance in zip(self.series, self.caps, self.boosts, self.variances, strict=True):
            runs, ranks = seen.runs(series), (seen.ranks[series] - 0.5) / variance**0.5
            for lag, boost in zip(LAGS, boosts, strict=True):
                later, pairs = np.flatnonzero(runs.position >= lag), (runs.counts - lag).clip(0)
                first, second = ranks[later - lag], ranks[later]
                terms = (
                    (first - second) ** 2 / 2,
                    MOMENTS * (first + second) / 2,
                    MOMENTS * ((first**2 + second**2) / 2 - 1),
                )
                sums = (np.bincount(runs.owner[later], own, len(pairs)) for own in terms)
                found += [own * boost / np.maximum(pairs, cap) for own in (pairs, *sums)]
        return np.column_stack(found)


@dataclass(frozen=True, eq=False)
class Margins(Bounded):
    """A histogram of each summary, over the sequences in which it is defined."""

    summaries: tuple[Summary, ...]
    boosts: tuple[float, ...]

    @property
    def size(self) -> int:
        return sum(len(summary.edges) - 1 for summary in self.summaries)

    def of(self, seen: Observations) -> Features:
        blocks = []
        for summary, boost in zip(self.summaries, self.boosts, strict=True):
            bins = summary.bins(seen.values(summary))
            rows, shape = np.flatnonzero(bins), (len(bins), len(summary.edges) - 1)
            blocks.append(scipy.sparse.csr_array((np.full(len(rows), boost), (rows, bins[rows] - 1)), shape))
        return scipy.sparse.hstack(blocks, format="csr")


@dataclass(frozen=True, eq=False)
class Recurrence(Bounded):
    """For each summary, its feature times that of the same patient's sequence before."""

    summaries: tuple[Summary, ...]

    @property
    def size(self) -> int:
        return len(self.summaries)

    @staticmethod
    def of(features: np.ndarray, patients: np.ndarray) -> np.ndarray:
        order = np.argsort(patients, kind="stable")
        follows = np.flatnonzero(np.diff(patients[order]) == 0)
        found = np.zeros_like(features)
        found[order[follows + 1]] = features[order[follows + 1]] * features[order[follows]]
        return found


@dataclass(frozen=True, eq=False)
class Outside(Bounded):
    """The sums over sequences of the shares of these times that are before, and after, all rows of another table."""

    summaries: tuple[Summary, ...]
    table: str

    @property
    def size(self) -> int:
        return 2

    @staticmethod
    def of(times: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """`times` are summaries by sequences, and `windows` sequences by 2. Either may be NaN."""
        found = [(times < windows[:, 0]).sum(axis=0), (times > windows[:, 1]).sum(axis=0)]
        return np.asarray(np.transpose(found / np.isfinite(times).sum(axis=0).clip(1)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Products(Bounded):
    """The products of some features with each other, and with the `known` features that come before them."""

    known: int

    @property
    def measurement(self) -> Moments:
        places = np.arange(self.known + self.size)
        return Moments((1,) * len(places), (places[:, None] < places) & (places >= self.known), self.bound)


class Context(Record):
    """What is known of a sequence before its series are drawn, as features."""

    variables: dict[int, tuple[tuple[float, ...], ...]]
    """For constant and inherited variables, a row of features for each level."""
    size_cuts: tuple[float, ...]
    sizes: tuple[tuple[float, ...], ...]
    """A row of features for each range of the number of rows."""

    def of(self, first_rows: np.ndarray, sizes: np.ndarray, siblings: list[np.ndarray]) -> np.ndarray:
        """`first_rows` are levels, variables by sequences."""
        found = [np.array(features)[first_rows[variable]] for variable, features in self.variables.items()]
        return np.hstack([*found, np.array(self.sizes)[np.searchsorted(self.size_cuts, sizes, "right")], *siblings])


@dataclass(frozen=True, eq=False)
class SummaryProducts(Products):
    summaries: tuple[Summary, ...]
    context: Context
    siblings: tuple[tuple[str, tuple[Summary, ...]], ...]
    """Summaries of earlier tables with the same parent."""

    @property
    def size(self) -> int:
        return len(self.summaries)


def occasion_context(occasions: Runs) -> np.ndarray:
    """Whether each occasion is the first, and how early it is. Both have mean 0 in every sequence."""
    found = (occasions.position == 0, np.log1p(occasions.position) / 2)
    return np.column_stack([own - occasions.means(own)[occasions.owner] for own in found])


@dataclass(frozen=True, eq=False)
class OccasionProducts(Products):
    """Over occasions: which series are observed together or, if there are `spreads`, how their values move together."""

    series: tuple[int, ...]
    boosts: tuple[float, ...]
    cap: float
    """An occasion counts 1/cap of its sequence, or less if that has more."""
    spreads: tuple[float, ...] = ()
    """Of each series' normal scores within a sequence."""

    @property
    def size(self) -> int:
        return len(self.series)

    def shares(self, occasions: Runs) -> np.ndarray:
        return np.asarray(1 / np.maximum(occasions.counts, self.cap)[occasions.owner])

    def of(self, seen: Observations) -> np.ndarray:
        occasions = seen.occasions
        found = np.zeros((self.known + self.size, len(occasions.owner)), dtype=np.float32)
        found[: self.known] = occasion_context(occasions).T[: self.known]
        for place, (series, boost, row) in enumerate(zip(self.series, self.boosts, found[self.known :], strict=True)):
            if self.spreads:
                runs, scores = seen.runs(series), seen.scores(series)
                residuals = (scores - runs.means(scores)[runs.owner]) / self.spreads[place]
                row[seen.at[series]] = residuals.clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL) * boost
            else:
                row[seen.at[series]] = boost
                row -= (boost * seen.counts[series] / occasions.counts)[occasions.owner]
        return found.T
