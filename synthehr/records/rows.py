"""One table's rows as the kernel sees them: each with its patient, its share of them, and its neighbours.

Every derived column and every share depends on the rows of one patient alone.
"""

import functools
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from synthehr.columns.kind import Source
from synthehr.css.scoring import Scorer
from synthehr.io.table import Batch, Table, TextColumn
from synthehr.records.extract import Extract
from synthehr.records.linking import Owners, first_match, head_count, numbered, patient_tiers, trace
from synthehr.records.patients import NOBODY, one_row_each, patient_index
from synthehr.records.queries import Focus
from synthehr.records.ties import Run, Tie
from synthehr.records.views import GAP, LAST, PARENT, POSITION, PREVIOUS, START, TIE, TOTAL, rows_in
from synthehr.spec.parts import Part, parts_of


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
    totals: Callable[[str], TextColumn] | None = None
    """In linked tables, makes the columns that sum up the rows below."""

    def __init__(self, table: Table, patients: np.ndarray) -> None:
        self.table, self.patients = table, patients
        self.shares: np.ndarray | float = 1.0
        """What each row counts for. A patient's add up to 1 at most."""

    @property
    def batches(self) -> Sequence[Batch]:
        return self.table.batches if self.totals is None else [_Derived(self.table.batches[0], self.totals)]

    def ranks(self) -> tuple[np.ndarray, Run]:
        """Each row's place in a run through all the histories, and that run."""
        rows = np.arange(len(self.patients))
        return rows, Run(rows, rows)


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

    def ranks(self) -> tuple[np.ndarray, Run]:
        above, run = self.above.ranks()
        parents, firsts = above[self.parents], np.arange(len(above)) - run.before
        order = np.lexsort((self._position, parents))
        return np.argsort(order), Run(firsts[parents[order]], parents[order])

    def _ties(self, column: str, key: str, steps: int) -> np.ndarray:
        """A key is looked for among its own patient's rows alone."""
        table, rows = self._ancestors(steps)
        offered, wanted = numbered([(table.table, key), (self.table, column)])
        named, (ranks, run) = first_match(offered, table.patients, wanted, self.patients), table.ranks()
        ties = run.ties(ranks[rows], np.append(ranks, NOBODY)[named], wanted == NOBODY)
        return np.asarray(run.standings[ranks[rows]] * len(Tie) + ties)

    def _ancestors(self, steps: int) -> tuple[PatientRows, np.ndarray]:
        """The table so many steps above, and each row's ancestor there."""
        if steps < 2:
            return (self.above, self.parents) if steps else (self, np.arange(len(self.patients)))
        assert isinstance(self.above, HistoryRows)
        table, rows = self.above._ancestors(steps - 1)
        return table, rows[self.parents]

    def _derive(self, name: str) -> TextColumn:
        if name.startswith(TIE):
            return _whole_numbers(self._ties(*json.loads(name.removeprefix(TIE))))
        if name.startswith(TOTAL) and self.totals is not None:
            return self.totals(name)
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
        self._extract, self._parts = extract, {part.name: part for part in parts_of(extract.relations)}
        self._by_table, self._owners = trace(extract)
        self.tiers = patient_tiers(extract, self._by_table, scorers if tiered else {})
        self._patients = head_count(self._by_table)
        self._prepared: dict[str | None, tuple[PatientRows, np.ndarray]] = {}
        self.left_out: Counter[tuple[str, str]] = Counter()
        """Exact numbers of rows, by table and cause. For the custodian alone."""

    def rows_of(self, focus: Focus) -> PatientRows:
        """The focus names a part, whose parent must have been in focus before it."""
        if focus.table is None or focus.table not in self._prepared:
            self._prepared[focus.table] = self._everyone() if focus.table is None else self._table(focus.table, focus)
            if focus.table is not None and not self._extract.alone:
                self._prepared[focus.table][0].totals = functools.cache(functools.partial(self._sum_up, focus.table))
        return self._prepared[focus.table][0]

    def _totals(self, part: str) -> np.ndarray:
        """Each patient's number of rows in a part."""
        return np.bincount(self._owners[part].patients - NOBODY, minlength=self._patients + 1)[1:]

    def _sum_up(self, name: str, column: str) -> TextColumn:
        """The column that `total_of` names, for the rows of this part."""
        if not column.startswith(TOTAL):
            raise KeyError(column)
        (found, places), (table, read) = self._prepared[name], json.loads(column.removeprefix(TOTAL))
        amounts = np.ones(len(self._extract.tables[table]))
        if read is not None:
            source = Source.model_validate(read)
            cells = self._extract.tables[table].column(source.column)
            amounts = np.nan_to_num(source.scale.parse(cells.values, source))[cells.index]
        if not isinstance(found, HistoryRows):
            by_patient = np.bincount(self._by_table[table].patients - NOBODY, amounts, self._patients + 1)[1:]
            return TextColumn.of(pa.array(by_patient[found.patients]))
        sums = np.zeros(len(self._owners[name].patients))
        for part in (part for part in self._parts.values() if part.relation.name == table):
            rows = own = np.flatnonzero(self._owners[part.name].patients != NOBODY)
            while part.name != name and part.parent is not None:
                rows, part = np.asarray(self._owners[part.name].parents)[rows], self._parts[part.parent]
            if part.name == name:
                sums += np.bincount(rows, amounts[own], len(sums))
        return TextColumn.of(pa.array(sums[places]))

    def _everyone(self) -> tuple[PatientRows, np.ndarray]:
        totals = {rows_in(place): self._totals(part) for place, part in enumerate(self._parts)}
        patients = np.flatnonzero(sum(totals.values()))
        columns = {name: _whole_numbers(counts[patients]) for name, counts in totals.items()}
        return PatientRows(Table(tuple(columns), [columns]), patients), patients

    def _table(self, name: str, focus: Focus) -> tuple[PatientRows, np.ndarray]:
        """The rows, and where they stand in the table."""
        part, owners = self._parts[name], self._owners[name]
        whole, table = part.relation.name, self._extract.tables[part.relation.name]
        listed = np.ones(self._patients) if focus.patient_table is None else self._totals(focus.patient_table)
        keep, owned = (np.append(listed > 0, False)[own.patients] for own in (owners, self._by_table[whole]))
        if (whole, "orphans") not in self.left_out:
            self.left_out[whole, "orphans"], self.left_out[whole, "too few"] = int((~owned).sum()), int(owned.sum())
        self.left_out[whole, "too few"] -= int(keep.sum())
        if focus.cap is None:
            chosen = keep & one_row_each(owners.patients) if self._extract.patient_id else keep
            self.left_out[whole, "further rows"], keep = int(keep.sum() - chosen.sum()), chosen
        rows = np.flatnonzero(keep)
        table, patients = table if keep.all() else table.filter(keep), owners.patients[rows]
        if self._extract.alone and focus.cap is None:
            return PatientRows(table, patients), rows
        columns = table.merged() | self._children(name, focus, rows, patients)
        table = Table(tuple(columns), [columns])
        if focus.cap is None:
            return PatientRows(table, patients), rows
        found = HistoryRows(table, patients, focus.cap, *self._parents(part, focus, owners, rows))
        self.left_out[whole, "past the cap"] += int((found.siblings > focus.cap).sum())
        return found, rows

    def _children(self, name: str, focus: Focus, rows: np.ndarray, patients: np.ndarray) -> Batch:
        """Columns with the number of rows that each row has in other parts."""
        found = {}
        for place, part in enumerate(self._parts.values()):
            own = self._owners[part.name]
            if focus.cap is None:
                found[rows_in(place)] = _whole_numbers(self._totals(part.name)[patients])
            elif part.parent == name and own.parents is not None:
                counts = np.bincount(own.parents[own.patients != NOBODY], minlength=len(self._owners[name].patients))
                found[rows_in(place)] = _whole_numbers(counts[rows])
        return found

    def _parents(self, part: Part, focus: Focus, owners: Owners, rows: np.ndarray) -> tuple[PatientRows, np.ndarray]:
        if owners.parents is not None and part.parent != focus.patient_table:
            above, its_rows = self._prepared[part.parent]
            return above, np.searchsorted(its_rows, owners.parents[rows])
        above = self._prepared[focus.patient_table][0]
        row_of = np.full(self._patients, NOBODY)
        row_of[above.patients] = np.arange(len(above.patients))
        return above, row_of[owners.patients[rows]]
