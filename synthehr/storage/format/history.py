"""How a table's rows form sequences."""

from pydantic import (
    PositiveInt,
)

from synthehr.documents import Record
from synthehr.storage.format.schema import Place, Share, StoredSource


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
    listed: str | None


class StoredHistory(Record):
    cap: PositiveInt
    position_cuts: tuple[PositiveInt, ...]
    count: str
    inherited: tuple[Place, ...]
    clock: StoredClock | None
    dynamics: StoredDynamics
