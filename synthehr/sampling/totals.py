"""Columns that count or add up the rows below, computed from the rows that are kept."""

from collections.abc import Mapping, Sequence

import numpy as np

from synthehr.cells import formulas
from synthehr.columns.column import Column
from synthehr.columns.kind import Cells
from synthehr.sampling.decoding import Surroundings
from synthehr.schema.totals import Total
from synthehr.storage.model import TableModel, lineage


class Totalled(Surroundings):
    """Decoded rows with their totals set. Decoding within these computes anew the columns that follow from a total."""

    def __init__(self, cells: Mapping[str, Cells], around: Surroundings) -> None:
        self._cells, self._around = cells, around

    def numbers(self, name: str) -> np.ndarray | float:
        return self._around.numbers(name)

    def revise(self, column: Column, cells: Cells) -> Cells:
        return cells if column.formula or column.parent else self._cells[column.name]


def followers(table: TableModel) -> set[str]:
    """The columns that are computed from a total, directly or not."""
    found = set(table.totals)
    while more := {own.name for own in table.layout.shown if found.intersection(_inputs(own))} - found:
        found |= more
    return found - set(table.totals)


def _inputs(column: Column) -> list[str | None]:
    named = formulas.columns_in(column.formula) if column.formula else column.computed.inputs if column.computed else ()
    return [*named, column.parent, column.bands.of if column.bands else None]


def totals(
    tables: Sequence[TableModel],
    parents: Sequence[np.ndarray],
    decoded: Sequence[Mapping[str, Cells]],
    kept: Sequence[np.ndarray],
    place: int,
) -> tuple[dict[str, Cells], np.ndarray]:
    """The totals of the table at `place`, and the rows in which one is outside its declared limits."""
    found, outside = {}, np.zeros(len(parents[place]), dtype=bool)
    for column in (column for column in tables[place].layout.shown if column.name in tables[place].totals):
        total, (low, high) = tables[place].totals[column.name], column.bounds
        sums = _sum_up(tables, parents, decoded, kept, place, total)
        found[column.name] = cells = _with_total(decoded[place][column.name], column, total, sums)
        assert cells.numbers is not None
        outside |= (cells.numbers < (-np.inf if low is None else low)) | (
            cells.numbers > (np.inf if high is None else high)
        )
    return found, outside


def _sum_up(
    tables: Sequence[TableModel],
    parents: Sequence[np.ndarray],
    decoded: Sequence[Mapping[str, Cells]],
    kept: Sequence[np.ndarray],
    place: int,
    total: Total,
) -> np.ndarray:
    """For each row of the table at `place`. A row counts only if every row between stays too."""
    found = np.zeros(len(parents[place]))
    for part, table in enumerate(tables):
        if table.relation and table.relation.name == total.table and place in (above := lineage(tables, part)):
            numbers = np.ones(len(parents[part])) if total.column is None else decoded[part][total.column].numbers
            amounts = np.zeros(len(parents[part])) if numbers is None else np.nan_to_num(numbers)
            for own in above[: above.index(place)]:
                amounts = np.bincount(parents[own], amounts * kept[own], len(parents[tables[own].parent or 0]))
            found += amounts
    return found


def _with_total(cells: Cells, column: Column, total: Total, sums: np.ndarray) -> Cells:
    drawn = np.ones(len(sums), dtype=bool) if cells.numbers is None else np.isnan(cells.numbers)
    at_zero, otherwise = (drawn if own is None else own for own in (total.blank_at_zero, total.blank_otherwise))
    sums = np.minimum(sums, 1) if total.flag else sums
    blank = np.where(sums == 0, at_zero, otherwise)
    # A marker such as `NA` stays as it was drawn.
    index = np.where(blank & drawn, cells.index, 0)
    return Cells(cells.words, index, np.where(blank, np.nan, sums.round(column.decimals) + 0.0))
