"""The tables, and how they are linked."""

from pydantic import (
    Field,
)

from synthehr.css.policy import Policy
from synthehr.documents import Record, TableName
from synthehr.storage.format.history import StoredHistory
from synthehr.storage.format.schema import Place, Share, StoredSchema


class StoredRelation(Record):
    name: TableName
    patient: str | None
    key: str | None
    foreign_key: str | None
    references: dict[str, str]
    loose: tuple[str, ...]
    lists_patients: bool


class StoredTotal(Record):
    table: TableName
    column: str | None
    flag: bool
    blank_at_zero: bool | None
    blank_otherwise: bool | None


class StoredTable(Record):
    layout: StoredSchema
    scored: tuple[str, ...]
    diagnoses: tuple[str, ...]
    target: str | None
    relation: StoredRelation | None
    parent: Place | None
    history: StoredHistory | None
    ties: dict[str, tuple[tuple[Share, ...], ...]] = {}  # noqa: RUF012
    totals: dict[str, StoredTotal] = {}  # noqa: RUF012


class StoredPublicTable(Record):
    key: str | None
    columns: dict[str, tuple[str, ...]]


class StoredModel(Record):
    policy: Policy
    tables: tuple[StoredTable, ...] = Field(min_length=1)
    public: dict[TableName, StoredPublicTable]
