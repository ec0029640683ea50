"""How a table's rows form sequences."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from synthehr.documents import Record
from synthehr.storage.format.schema import Place, Share, StoredSource

_MOST_ROWS = 5_001


def _rising(values: tuple[float, ...]) -> tuple[float, ...]:
    if list(values) != sorted(values):
        raise ValueError("the numbers must rise")
    return values


class StoredClock(Record):
    column: str
    end: str | None
    waits: bool
    earliest: tuple[StoredSource, ...]
    latest: tuple[StoredSource, ...]


class StoredDynamics(Record):
    constant: tuple[str, ...]
    rising: tuple[str, ...]
    counting: tuple[str, ...]
    repeats: dict[str, Share]
    drifts: dict[str, float]
    final: dict[int, tuple[Place, ...]]
    ages: dict[str, PositiveFloat] = {}  # noqa: RUF012
    listed: str | None


Matrix = tuple[tuple[float, ...], ...]
Rising = Annotated[tuple[float, ...], AfterValidator(_rising)]


class StoredMemory(Record):
    steady: NonNegativeFloat
    fading: NonNegativeFloat
    noise: NonNegativeFloat
    decay: float = Field(gt=-1, lt=1)
    growth: float = Field(ge=-1, le=1)


class StoredSeries(Record):
    kind: Literal["label", "column", "flag"]
    field: Place
    level: Place
    memory: StoredMemory | None
    knots: Rising
    twin: Place | None


class StoredSummary(Record):
    kind: Literal["count", "rate", "level", "trend", "first", "occasions", "start", "end", "span"]
    series: Place | None
    memory: StoredMemory | None
    edges: Rising = Field(min_length=2)
    scores: tuple[float, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind in ("count", "occasions") and not 1 <= self.edges[0] <= self.edges[-1] <= _MOST_ROWS:
            raise ValueError("the numbers of rows are impossible")
        if len(self.scores) != len(self.edges) or (self.kind == "rate" and self.edges[-1] > 1):
            raise ValueError("a summary's bins are impossible")
        return self


class StoredMargin(Record):
    summary: StoredSummary
    shares: tuple[Share, ...]
    absent: float = Field(ge=0, lt=1)
    knots: Rising


class StoredCopula(Record):
    effects: Matrix
    factor: Matrix
    shared: tuple[Share, ...]


class StoredContext(Record):
    variables: dict[Place, Matrix]
    size_cuts: Rising
    sizes: Matrix

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.sizes) != len(self.size_cuts) + 1:
            raise ValueError("every range of sizes needs features")
        return self


class StoredWindow(Record):
    table: Place
    before: Share
    after: Share


class StoredSeriesModel(Record):
    series: tuple[StoredSeries, ...] = Field(min_length=1, max_length=1_000)
    value: Place | None
    timed: bool
    once: tuple[Place, ...]
    sparse: tuple[str, ...]
    margins: tuple[StoredMargin, ...] = Field(min_length=1)
    context: StoredContext
    siblings: dict[Place, tuple[Place, ...]]
    summaries: StoredCopula
    occasions: StoredCopula | None
    residuals: StoredCopula | None
    together: bool
    ties: Share
    window: StoredWindow | None
    totals: tuple[tuple[PositiveFloat, Annotated[float, Field(gt=0, le=8)]], ...]


class StoredHistory(Record):
    cap: PositiveInt
    position_cuts: tuple[PositiveInt, ...]
    count: str
    inherited: tuple[Place, ...]
    clock: StoredClock | None
    dynamics: StoredDynamics
    series: StoredSeriesModel | None = None
    apart: tuple[Place, ...] = ()
