"""The keys of drawn rows. Each names a row of the same patient, or is blank."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthehr.columns.column import Column
from synthehr.columns.identifier import made_up, stand_ins
from synthehr.records.ties import Run, Tie, possible
from synthehr.storage.model import TableModel, lineage


def _ancestors(tables: Sequence[TableModel], parents: Sequence[np.ndarray], place: int) -> dict[int, np.ndarray]:
    """For a table and each one above it, the row there of each of its rows."""
    found, rows = {}, np.arange(len(parents[place]))
    for own in lineage(tables, place):
        found[own], rows = rows, parents[own][rows]
    return found


def _referred(tables: Sequence[TableModel], place: int, column: str) -> int | None:
    """The place of the table that a key refers to, if that is its own or one above."""
    relation = tables[place].relation
    wanted = relation and relation.references.get(column)
    return next((own for own in lineage(tables, place) if (to := tables[own].relation) and to.name == wanted), None)


def untied(
    tables: Sequence[TableModel], parents: Sequence[np.ndarray], kept: Sequence[np.ndarray], place: int
) -> np.ndarray:
    """The rows whose side key is never blank and has no row to name, such as a transfer from a last stay.

    `kept` marks the rows that stay in the tables above.
    """
    found = np.zeros(len(parents[place]), dtype=bool)
    for column, shares in tables[place].ties.items():
        if (to := _referred(tables, place, column)) is not None and to != place:
            rows, stranded = kept[to], np.zeros(len(parents[to]), dtype=bool)
            run = Run(_ancestors(tables, parents, to)[0][rows], parents[to][rows])
            stranded[rows] = np.sum(shares, axis=1)[run.standings] == 0
            found |= stranded[_ancestors(tables, parents, place)[to]]
    return found


class Keys:
    """Numbers the rows of one draw, block after block. The parts of a table share one count."""

    def __init__(self, tables: Sequence[TableModel], rng: np.random.Generator) -> None:
        self._tables, self._rng = tables, rng
        self._names = {table.relation.name for table in tables if table.relation}
        self._written = Counter[str | None]()
        self._parents: Sequence[np.ndarray] = ()
        self._firsts: list[int] = []

    def number(self, parents: Sequence[np.ndarray]) -> None:
        """Start a block. `parents` are those of each table's rows."""
        self._parents, self._firsts = parents, []
        for table, own in zip(self._tables, parents, strict=True):
            name = table.relation.name if table.relation else None
            self._firsts.append(self._written[name])
            self._written[name] += len(own)

    def patients(self, place: int) -> np.ndarray:
        return _ancestors(self._tables, self._parents, place)[0]

    def identifiers(self, place: int, column: Column) -> pa.Array:
        model, name = self._tables[place], column.name
        assert model.relation is not None
        rows = _ancestors(self._tables, self._parents, place)
        serials = {own: self._firsts[own] + rows[own] for own in rows}
        if model.relation.references.get(name) in self._names:
            if (to := _referred(self._tables, place, name)) is None:
                return pa.nulls(len(rows[place]), pa.string())
            if name in model.ties:
                return self._side_key(to, rows[to], np.array(model.ties[name]), serials[place])
            return made_up("key", serials[to])
        if name in (model.relation.key, model.relation.patient):
            return made_up("key", serials[0 if name == model.relation.patient else place])
        constant = model.history is not None and name in model.history.dynamics.constant
        return stand_ins(column, serials[model.parent or 0] if constant else serials[place])

    def _side_key(self, to: int, rows: np.ndarray, shares: np.ndarray, serials: np.ndarray) -> pa.Array:
        """`rows` are those of the table `to` that the key is seen from."""
        run = Run(self.patients(to), self._parents[to])
        below = np.cumsum(shares * possible(), axis=1)[run.standings[rows]]
        ties = (below <= self._rng.random((len(rows), 1)) * below[:, -1:]).sum(axis=1)
        named = run.named(rows, np.where(ties < len(Tie), ties, Tie.BLANK), self._rng)
        # The ending keeps an identifier that proved to be no key from joining to a stranger's row.
        unknown = pc.binary_join_element_wise(made_up("key", serials), "-X", "")
        return pc.if_else(
            ties == Tie.UNKNOWN, unknown, made_up("key", np.where(named < 0, -1, self._firsts[to] + named))
        )
