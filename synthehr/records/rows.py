"""One table's rows as the kernel sees them: each with its patient, its share of them, and its neighbours.

Every derived column and every share depends on the rows of one patient alone.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from synthehr.css.scoring import Scorer
from synthehr.io.table import Batch, Table, TextColumn
from synthehr.records.extract import Extract
from synthehr.records.linking import Owners, head_count, link, patient_tiers
from synthehr.records.patients import NOBODY, one_row_each, patient_index
from synthehr.records.queries import Focus
from synthehr.records.views import GAP, LAST, PARENT, POSITION, PREVIOUS, START, rows_in


class _Derived(dict[str, TextColumn]):
    """A batch that makes further columns when they are first read."""

    def __init__(self, columns: Batch, derive: Callable[[str], TextColumn]) -> None:
        super().__init__(columns)
        self._derive = derive

    def __missing__(self, name: str) -> TextColumn:
        return self._derive(name)


def _whole_numbers(numbers: np.ndarray) -> TextColumn:
    return TextColumn.of(pa.array(numbers))


class PatientRows:
    """One row for each patient."""

    levels: np.ndarray
    sizes: list[int]

    def __init__(self, table: Table, patients: np.ndarray) -> None:
        self.table, self.patients = table, patients
        self.shares: np.ndarray | float = 1.0
        """What each row counts for. A patient's add up to 1 at most."""

    @property
    def batches(self) -> Sequence[Batch]:
        return self.table.batches


class HistoryRows(PatientRows):
    """All rows of each patient, in one batch. Rows with one parent form a sequence."""

    def __init__(self, table: Table, patients: np.ndarray, cap: int, above: PatientRows, parents: np.ndarray) -> None:
        super().__init__(table, patients)
        self.above, self.parents = above, parents
        self.siblings = np.bincount(patients)[patients]
        """How many rows each row's patient has."""
        self.shares = 1 / np.maximum(self.siblings, cap)
        self.arrange(np.zeros(len(patients)), None)

    def arrange(self, times: np.ndarray, clock: str | None) -> None:
        """Order each sequence by `times`, and equal times as in the file."""
        self.order = order = np.lexsort((times, self.parents))
        parents, places = self.parents[order], np.arange(len(order))
        position = places - np.searchsorted(parents, parents)
        self.previous, self._position, self._first, self._last = np.empty((4, len(order)), dtype=np.int64)
        self.previous[order] = np.where(position > 0, np.roll(order, 1), NOBODY)
        self._position[order], self._first[order] = position, order[places - position]
        self._last[order] = places + 1 == np.searchsorted(parents, parents, side="right")
        self._clock = clock

    def recurring(self, column: str) -> np.ndarray:
        """Whether another row of the same parent, earlier in the file, has this row's cell."""
        values = patient_index(self.table, column).astype(np.int64)
        again = values != NOBODY
        again[np.unique(self.parents * (values.max(initial=0) + 2) + values + 1, return_index=True)[1]] = False
        return np.asarray(again)

    @property
    def batches(self) -> Sequence[Batch]:
        return [_Derived(self.table.batches[0], self._derive)]

    def _derive(self, name: str) -> TextColumn:
        if name in (POSITION, LAST):
            return _whole_numbers(self._position if name == POSITION else self._last)
        if name in (GAP, START) and self._clock is not None:
            column = self.table.batches[0][self._clock]
            return column if name == GAP else TextColumn(column.values, column.index[self._first])
        if name.startswith(PARENT):
            column = self.above.batches[0][name.removeprefix(PARENT)]
            return TextColumn(column.values, column.index[self.parents])
        column = self.table.batches[0][name.removeprefix(PREVIOUS)]
        index = np.append(column.index.astype(np.int64), len(column.values))[self.previous]
        return TextColumn(pa.concat_arrays([column.values, pa.array([""])]), index)


class Population:
    """Every table of an extract, with each row's patient and each patient's tier."""

    def __init__(self, extract: Extract, scorers: Mapping[str, Scorer], tiered: bool) -> None:
        self._extract, self._owners = extract, link(extract)
        self.tiers = patient_tiers(extract, self._owners, scorers if tiered else {})
        self._patients = head_count(self._owners)
        self._prepared: dict[str | None, tuple[PatientRows, np.ndarray]] = {}
        self.left_out: Counter[tuple[str, str]] = Counter()
        """Exact numbers of rows, by table and cause. For the custodian alone."""

    def rows_of(self, focus: Focus) -> PatientRows:
        """A table's parent must have been in focus before it."""
        if focus.table is None or focus.table not in self._prepared:
            self._prepared[focus.table] = self._everyone() if focus.table is None else self._table(focus.table, focus)
        return self._prepared[focus.table][0]

    def _totals(self, table: str) -> np.ndarray:
        """Each patient's number of rows in a table."""
        return np.bincount(self._owners[table].patients - NOBODY, minlength=self._patients + 1)[1:]

    def _everyone(self) -> tuple[PatientRows, np.ndarray]:
        totals = {rows_in(place): self._totals(r.name) for place, r in enumerate(self._extract.relations)}
        patients = np.flatnonzero(sum(totals.values()))
        columns = {name: _whole_numbers(counts[patients]) for name, counts in totals.items()}
        return PatientRows(Table(tuple(columns), [columns]), patients), patients

    def _table(self, name: str, focus: Focus) -> tuple[PatientRows, np.ndarray]:
        """The rows, and where they stand in the table."""
        owners, table = self._owners[name], self._extract.tables[name]
        keep = owners.patients != NOBODY
        if focus.patient_table is not None:
            keep &= np.append(self._totals(focus.patient_table) > 0, False)[owners.patients]
        self.left_out[name, "orphans"] = int((~keep).sum())
        if focus.cap is None:
            chosen = keep & one_row_each(owners.patients) if self._extract.patient_id else keep
            self.left_out[name, "further rows"], keep = int(keep.sum() - chosen.sum()), chosen
        rows = np.flatnonzero(keep)
        table, patients = table if keep.all() else table.filter(keep), owners.patients[rows]
        if self._extract.alone and focus.cap is None:
            return PatientRows(table, patients), rows
        columns = table.merged() | self._children(name, focus, rows, patients)
        table = Table(tuple(columns), [columns])
        if focus.cap is None:
            return PatientRows(table, patients), rows
        found = HistoryRows(table, patients, focus.cap, *self._parents(name, focus, owners, rows))
        self.left_out[name, "past the cap"] = int((found.siblings > focus.cap).sum())
        return found, rows

    def _children(self, name: str, focus: Focus, rows: np.ndarray, patients: np.ndarray) -> Batch:
        """Columns with the number of rows that each row has in other tables."""
        found = {}
        for place, relation in enumerate(self._extract.relations):
            parents = self._owners[relation.name].parents
            if focus.cap is None:
                found[rows_in(place)] = _whole_numbers(self._totals(relation.name)[patients])
            elif relation.parent == name and parents is not None:
                counts = np.bincount(parents - NOBODY, minlength=len(self._owners[name].patients) + 1)
                found[rows_in(place)] = _whole_numbers(counts[1:][rows])
        return found

    def _parents(self, name: str, focus: Focus, owners: Owners, rows: np.ndarray) -> tuple[PatientRows, np.ndarray]:
        parent = next(relation.parent for relation in self._extract.relations if relation.name == name)
        if owners.parents is not None and parent != focus.patient_table:
            above, its_rows = self._prepared[parent]
            return above, np.searchsorted(its_rows, owners.parents[rows])
        above = self._prepared[focus.patient_table][0]
        row_of = np.full(self._patients, NOBODY)
        row_of[above.patients] = np.arange(len(above.patients))
        return above, row_of[owners.patients[rows]]
