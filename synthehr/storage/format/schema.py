"""A table's columns and fields."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from synthehr.columns.kind import kinds
from synthehr.documents import Record

# The density of one test among several has this many levels, however few its bins.
_RANKS = 10


def _known(kind: str) -> str:
    if kind not in kinds():
        raise ValueError("no such kind of column")
    return kind


KindName = Annotated[str, AfterValidator(_known)]
Place = NonNegativeInt
Share = Annotated[float, Field(ge=0, le=1 + 1e-9)]


class StoredSource(Record):
    column: str
    kind: KindName
    swapped: bool
    step: PositiveFloat
    since: "StoredSource | None"
    system: str | None
    part: Place | None


class StoredBins(Record):
    source: StoredSource
    words: tuple[str, ...]
    pools: tuple[str, ...]
    cuts: tuple[float, ...]
    merged: tuple[Place, ...]


class StoredField(Record):
    view: StoredBins
    mass: tuple[NonNegativeFloat, ...]
    sigma: PositiveFloat
    rules: tuple[str | None, ...]
    low: float
    high: float
    heaps: tuple[tuple[Annotated[float, Field(ge=1)], PositiveFloat], ...] = Field(min_length=1)
    ranked: bool

    @model_validator(mode="after")
    def _check(self) -> Self:
        view = self.view
        bins = 1 + len(view.words) + len(view.pools) + (len(view.cuts) + 1) * kinds()[view.source.kind].ordered
        if not (len(self.mass) == len(view.merged) == bins and max(view.merged) < max(bins, _RANKS) and any(self.mass)):
            raise ValueError("every bin needs a count and a level")
        return self


class StoredCondition(Record):
    column: str
    operator: Literal["=", "!=", "<", "<=", ">", ">="]
    value: str


class StoredComputed(Record):
    formula: str
    inputs: tuple[str, ...]
    text: str
    limits: tuple[float, float] | None


class StoredBands(Record):
    of: str
    cuts: tuple[float, ...]
    bins: tuple[Place | None, ...]
    text: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.bins) != len(self.cuts) + 1:
            raise ValueError("every band needs a bin")
        return self


class StoredColumn(Record):
    name: str
    kind: KindName
    fields: tuple[Place, ...]
    note: str
    caseloads: tuple[tuple[PositiveInt, PositiveInt], ...] = ()
    unassigned: NonNegativeInt = 0
    layout: str = Field(max_length=200)
    decimals: int = Field(ge=0, le=24)
    bounds: tuple[float | None, float | None]
    dotted: bool
    padded: bool
    separator: str = Field(max_length=8)
    parent: str | None
    lookup: tuple[str, ...]
    formula: str | None
    only_when: StoredCondition | None
    computed: StoredComputed | None = None
    bands: StoredBands | None = None
    at_most: tuple[str, ...] = ()
    at_least: tuple[str, ...] = ()
    per: Place | None


class StoredPerTest(Record):
    groups: tuple[Place, ...]
    parts: tuple[StoredField, ...]
    ranks: tuple[tuple[Share, ...], ...]
    boosts: tuple[PositiveFloat, ...] = ()


class StoredLink(Record):
    first: Place
    second: Place
    forbidden: tuple[tuple[Place, Place], ...]


class StoredOneHot(Record):
    fields: tuple[Place, ...]
    on: tuple[Place, ...]
    off: tuple[Place, ...]
    exact: bool
    kept: Place | None


class StoredList(Record):
    columns: tuple[str, ...] = Field(min_length=1)
    slots: int = Field(ge=2, le=200)
    separator: str | None = Field(max_length=8)
    codes: bool
    filler: str


class StoredBan(Record):
    variable: Place
    levels: tuple[Place, ...]


class StoredCodeGroup(Record):
    chapter: str
    bans: tuple[StoredBan, ...]
    effects: tuple[float, ...]
    links: dict[Place, float]
    repeats: Share
    position: float


class StoredCodeSet(Record):
    field: Place
    entries: StoredField
    groups: tuple[StoredCodeGroup, ...] = Field(max_length=2_000)
    listed: StoredList | None
    count: Place | None


class StoredSchema(Record):
    columns: tuple[StoredColumn, ...]
    fields: tuple[StoredField, ...]
    orders: tuple[tuple[str, str], ...]
    forbidden: tuple[tuple[StoredCondition, ...], ...]
    links: tuple[StoredLink, ...]
    one_hot: tuple[StoredOneHot, ...] = ()
    per_test: dict[str, StoredPerTest]
    codes: tuple[StoredCodeSet, ...] = ()
    code_features: dict[Place, tuple[tuple[float, ...], ...]] = {}  # noqa: RUF012
