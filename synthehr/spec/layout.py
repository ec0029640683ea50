"""How an extract's tables are linked. The links are public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from synthehr.documents import Record, TableName
from synthehr.errors import SynthehrError, require_column
from synthehr.io.folders import ALONE


class Relation(Record):
    """One table's keys, by which its rows are traced to a patient."""

    name: TableName = ALONE
    patient: str | None = None
    """The column with the patient key."""
    key: str | None = None
    """The column by which other tables refer to a row of this one."""
    foreign_key: str | None = None
    """The column that names a row's parent. Without one, the parent is the patient."""
    references: dict[str, str] = {}  # noqa: RUF012
    """The table that each column refers to: the parent, a further ancestor, or a public table."""
    loose: tuple[str, ...] = ()
    """Keys that name no row above, such as a visit's that several tables share although no table lists the visits."""
    lists_patients: bool = False
    """Whether its name or the schema says that this is the table of patients."""

    @property
    def parent(self) -> str | None:
        return None if self.foreign_key is None else self.references[self.foreign_key]

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.patient, self.key, *self.references) if key]

    def label(self, column: str) -> str:
        """The column as options and messages name it: `table.column`, or bare in a single table."""
        return column if self.name == ALONE else f"{self.name}.{column}"


@dataclass(frozen=True, eq=False)
class Layout:
    """An extract's tables: those of patients, the public ones, and those that nothing links."""

    columns: Mapping[str, Sequence[str]]
    """The column names of each table that belongs to patients."""
    relations: tuple[Relation, ...]
    """One for each of those, parents before their children."""
    public: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns to copy from each lookup table that was declared public."""
    public_keys: Mapping[str, str] = field(default_factory=dict)
    unlinked: tuple[str, ...] = ()

    @classmethod
    def of(cls, columns: Sequence[str], key: str | None) -> "Layout":
        return cls({ALONE: columns}, (Relation(patient=key),))

    @property
    def alone(self) -> bool:
        """Whether this is a single table and not a folder or dictionary."""
        return ALONE in self.columns

    @property
    def patient_id(self) -> str | None:
        return self.relations[0].patient

    @property
    def first_columns(self) -> Sequence[str]:
        """The first table's column names. It lists the patients if any does, so other tables do not change this."""
        return self.columns[self.relations[0].name]


def ancestors(relation: Relation, relations: Sequence[Relation]) -> list[str]:
    """The tables above this one, nearest first."""
    parent = next((other for other in relations if other.name == relation.parent), None)
    return [] if parent is None else [parent.name, *ancestors(parent, relations)]


def locate(name: str, columns: Mapping[str, Sequence[str]], role: str) -> tuple[str, str]:
    """The table and column that a user means by `table.column`, or by a column that only one table has."""
    labelled = {Relation(name=table).label(own): (table, own) for table, found in columns.items() for own in found}
    bare = [label for label, (_, own) in labelled.items() if own == name]
    if name not in labelled and len(bare) > 1:
        raise SynthehrError(f"Several tables have the {role} {name!r}; write {' or '.join(map(repr, bare))}.")
    label = name if name in labelled or not bare else bare[0]
    require_column(label, labelled, role)
    return labelled[label]
