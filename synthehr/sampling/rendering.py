"""Decoded cells as Arrow columns: spelled as in the input for CSV, typed for Parquet and pandas."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from synthehr.columns.column import Column
from synthehr.columns.empty import Empty
from synthehr.columns.kind import Cells
from synthehr.schema.fields import Schema

Rendered = tuple[Schema, dict[str, Cells], Callable[[Column], pa.Array]]


def render(schema: Schema, decoded: dict[str, Cells], serials: Callable[[Column], pa.Array], typed: bool) -> pa.Table:
    """`serials` gives the cells of an identifier."""
    return pa.table({column.name: _cells(column, schema, decoded, serials, typed) for column in schema.shown})


def _cells(
    column: Column, schema: Schema, decoded: dict[str, Cells], serials: Callable[[Column], pa.Array], typed: bool
) -> pa.Array:
    if column.type.made_up:
        return serials(column)
    cells = decoded[column.name]
    return (
        column.type.write_typed(column, cells, schema.fields_of(column)) if typed else column.type.write(column, cells)
    )


def join_parts(parts: Sequence[Rendered], patients: Sequence[np.ndarray], typed: bool) -> pa.Table:
    """The parts of one table, with each patient's rows together. A column is text where the parts' types disagree."""
    tables = [render(*part, typed) for part in parts]
    if len(tables) == 1:
        return tables[0]
    arrays = {}
    for name in tables[0].column_names:
        columns = [next(column for column in schema.shown if column.name == name) for schema, _, _ in parts]
        cells = [table[name].combine_chunks() for table in tables]
        types = {own.type for own, column in zip(cells, columns, strict=True) if column.kind != Empty.name}
        common = pa.float64() if types == {pa.int64(), pa.float64()} else types.pop() if len(types) == 1 else None
        if common is None:
            cells = [_cells(column, *part, typed=False) for column, part in zip(columns, parts, strict=True)]
        arrays[name] = pa.concat_arrays([own.cast(common or pa.string(), safe=False) for own in cells])
    return pa.table(arrays).take(np.argsort(np.concatenate(patients), kind="stable"))
