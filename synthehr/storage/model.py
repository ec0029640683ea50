"""A fitted model. Everything in it came through the gate or is public."""

from collections.abc import Mapping
from dataclasses import dataclass

from synthehr.columns.column import Column
from synthehr.css.policy import Policy
from synthehr.css.scoring import Scorer
from synthehr.documents import Record
from synthehr.models.sequence.chain import Chain
from synthehr.schema.fields import Schema
from synthehr.schema.history import History
from synthehr.spec.layout import Relation
from synthehr.storage.certificate import Certificate


class TableModel(Record):
    layout: Schema
    scored: tuple[str, ...]
    """The columns that the policy was applied to."""
    diagnoses: tuple[str, ...]
    target: str | None
    relation: Relation | None = Relation()
    """None for patients who have no table of their own, and are only their numbers of rows."""
    parent: int | None = None
    """The parent's place among the models."""
    history: History | None = None

    def scorer(self, policy: Policy) -> Scorer:
        return Scorer(policy, self.scored, self.diagnoses)

    @property
    def bound(self) -> str:
        """How much a patient counted, for people."""
        if self.history is None:
            return "one row of each patient"
        return f"all rows of each patient, with a cap of {self.history.cap}"

    def describe(self, column: Column) -> str:
        return ", ".join([self.layout.describe(column), *(self.history.notes(column) if self.history else ())])


class PublicTable(Record):
    key: str | None
    columns: dict[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Fitted:
    certificate: Certificate
    policy: Policy
    tables: tuple[TableModel, ...]
    """The patients first, and each parent before its children."""
    chains: tuple[Chain, ...]
    public: Mapping[str, PublicTable]

    @property
    def shown(self) -> list[tuple[Relation, TableModel]]:
        return [(table.relation, table) for table in self.tables if table.relation is not None]

    @property
    def target(self) -> str | None:
        return next((relation.label(table.target) for relation, table in self.shown if table.target), None)

    @property
    def condition_columns(self) -> list[str]:
        """Every name by which a condition may mean a column."""
        return [*self.certificate.columns, *(name for _, table in self.shown for name in table.layout.names)]
