"""What was learned about the series of a table: its tests, its codes, and its flags that come on and stay on."""

from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from synthehr.documents import Record
from synthehr.records.series.observations import Memory, Summary
from synthehr.records.series.queries import Context
from synthehr.schema.draws import quantiles
from synthehr.schema.fields import Field

Matrix = tuple[tuple[float, ...], ...]
GRID = np.linspace(-3, 3, 25)
"""The normal scores at which a drawn quantity's quantiles are kept, as its knots."""
# Beyond the knots, a quantity is taken to be normal as far as this.
_BEYOND = 4.0
SPARSE_CAP = 6
"""In a sparse column's density, a sequence with more values than this counts no more."""
# Gaps are a schedule if their quartiles are within this factor, or if three lengths make up this share of them.
_REGULAR, _SCHEDULED = 2.0, 0.8


def positive_mass(gaps: Field) -> np.ndarray:
    return np.asarray(gaps.interval_mass * (gaps.edges[1:] > 1))


def is_regular(gaps: Field | None) -> bool:
    """Whether the gaps follow a schedule, which stretching them to a span would break."""
    if gaps is None or not (positive := positive_mass(gaps)).any():
        return True
    lower, upper = quantiles(gaps.edges, positive, np.array([0.25, 0.75])) - 1
    commonest = np.sort(positive * (np.diff(gaps.edges) == 1))[-3:].sum()
    return bool(upper < _REGULAR * max(lower, 1) or commonest > _SCHEDULED * positive.sum())


def _extended(knots: tuple[float, ...] | np.ndarray) -> np.ndarray:
    return np.array([knots[0] - _BEYOND, *knots, knots[-1] + _BEYOND])


def ranks_of(drawn: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    """Makes a drawn quantity uniform between 0 and 1."""
    return np.asarray(ndtr(np.interp(drawn, _extended(knots), _extended(GRID)) if knots else drawn))


class Series(Record):
    kind: Literal["label", "column", "flag"]
    """The rows of a long table that have one label, the filled cells of a column, or the rows in which a flag is on."""
    field: int
    level: int
    """A label's own level. For the others, that of the rows without an observation."""
    memory: Memory | None = None
    """Only a series of values has one."""
    knots: tuple[float, ...] = ()
    twin: int | None = None
    """An earlier series that is observed whenever this one is, and only then."""


class Window(Record):
    """The span of the same parent's rows in an earlier table, which this table's times tend to keep within."""

    table: int
    before: float
    after: float
    """The factors on the density of a time outside it."""


class Margin(Record):
    """The distribution of a summary, which is a rising function of one normal variable."""

    summary: Summary
    shares: tuple[float, ...]
    """Of its bins."""
    absent: float = 0
    """For a count or a rate, the chance of no observation at all."""
    knots: tuple[float, ...] = ()

    @property
    def is_time(self) -> bool:
        return self.summary.kind in ("first", "start", "end")

    def values(self, latent: np.ndarray, window: Window | None = None, spans: np.ndarray | None = None) -> np.ndarray:
        """`spans` are the first and the last time of each sequence's `window`, or NaN."""
        ranks, below = (
            (ranks_of(latent, self.knots) - self.absent) / (1 - self.absent),
            np.append(0, np.cumsum(self.shares)),
        )
        if window and spans is not None and self.is_time:
            low, high = (
                np.nan_to_num(np.interp(spans[:, end] + end, self.summary.edges, below), nan=end) for end in (0, 1)
            )
            early, inside = window.before * low, high - low
            drawn = ranks * (early + inside + window.after * (1 - high))
            ranks = np.minimum(drawn, early) / window.before + (drawn - early).clip(0, inside)
            ranks += (drawn - early - inside).clip(0) / window.after
        found = np.interp(ranks, below, self.summary.edges)
        if self.summary.kind not in ("rate", "level", "trend"):
            found = np.minimum(np.floor(found), self.summary.edges[-1] - 1)
        return np.where(ranks < 0, np.nan, found)

    def thresholds(self) -> np.ndarray:
        """The values of the variable from which a count is at least 1, 2 and so on. A rate has only the first."""
        edges = self.summary.edges
        below = np.append(0, np.interp(np.arange(2, edges[-1]), edges, np.append(0, np.cumsum(self.shares))))
        scores = ndtri((self.absent + (1 - self.absent) * below[below < 1 - 1e-9]).clip(1e-12, 1 - 1e-12))
        return np.asarray(np.interp(scores, _extended(GRID), _extended(self.knots)) if self.knots else scores)


class Copula(Record):
    """Normal variables, with means that are linear in some known features."""

    effects: Matrix
    """Known features by variables."""
    factor: Matrix
    """Times its transpose, the covariance of what is left."""
    shared: tuple[float, ...] = ()
    """For each variable, the part of that which all of a patient's sequences have in common."""

    def draw(self, known: np.ndarray, noise: np.ndarray, patients_noise: np.ndarray | None = None) -> np.ndarray:
        """Rows by variables, from independent standard normals of that shape."""
        factor = np.array(self.factor, dtype=noise.dtype).T
        found = noise @ factor
        if self.shared and patients_noise is not None:
            shared = np.array(self.shared)
            found = np.sqrt(1 - shared) * found + np.sqrt(shared) * (patients_noise @ factor)
        return np.asarray(found + (known @ np.reshape(self.effects, (-1, len(factor)))).astype(noise.dtype))


class Layout(Record):
    """Which fields are series."""

    series: tuple[Series, ...]
    value: int | None = None
    """The field with a long table's values."""
    timed: bool = False
    """Whether the rows' times are drawn with the series, and not by the chain."""
    once: tuple[int, ...] = ()
    """The series that no sequence has twice."""
    sparse: tuple[str, ...] = ()
    """The columns whose densities were counted with weights of their own."""

    @property
    def fields(self) -> set[int]:
        return {own.field for own in self.series} | ({self.value} if self.value is not None else set())

    @property
    def long(self) -> bool:
        return self.series[0].kind == "label"


class SeriesModel(Layout):
    margins: tuple[Margin, ...]
    context: Context
    siblings: dict[int, tuple[int, ...]]
    """Further known features: for an earlier table with the same parent, places among its margins."""
    summaries: Copula
    """With a variable for each margin."""
    occasions: Copula | None = None
    """With a variable for each of `scattered`. A series takes the occasions where that is highest."""
    residuals: Copula | None = None
    """With a variable for each of `valued`: the innovations of their values."""
    together: bool = True
    """Whether series share occasions. If not, each row has its own, and each label its own time of onset."""
    ties: float = 0
    """The share of occasions that have the time of the one before."""
    window: Window | None = None
    totals: tuple[tuple[float, float], ...] = ()
    """Numbers of rows, each with the factor on the counts of a sequence that has so many."""

    @property
    def adds_up(self) -> bool:
        """Whether the labels' counts are made to add up to a drawn total. That would blur what recurs in a patient."""
        return not (self.together or self.summaries.shared)

    @property
    def valued(self) -> list[int]:
        return [place for place, series in enumerate(self.series) if series.memory]

    @property
    def amounts(self) -> dict[int, int]:
        """For each series that has one, the place of its count or rate among the margins."""
        found = ((own.summary, place) for place, own in enumerate(self.margins))
        return {s.series: place for s, place in found if s.series is not None and s.kind in ("count", "rate")}

    @property
    def scattered(self) -> list[int]:
        """The series whose occasions are drawn."""
        return [place for place in self.amounts if self.series[place].kind != "flag"] * self.together
