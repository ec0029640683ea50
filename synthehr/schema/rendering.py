"""Decoded cells as Arrow columns: spelled as in the input for CSV, typed for Parquet and pandas."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthehr.cells import dates
from synthehr.schema.decoding import QUANTITIES, Cells
from synthehr.schema.fields import Column, Schema

# With more decimals than this a column was never rounded, and trailing zeros would only mislead.
# They would in a column of several tests too, where each test has its own precision.
_FIXED_DECIMALS = 6


def render(schema: Schema, decoded: dict[str, Cells], serials: Callable[[Column], pa.Array], typed: bool) -> pa.Table:
    """`serials` gives the cells of an identifier."""
    arrays = {}
    for column in schema.shown:
        cells = decoded[column.name]
        if column.kind == "identifier":
            arrays[column.name] = serials(column)
        elif typed and column.kind in QUANTITIES and column.kind != "time" and schema.is_pure(column):
            arrays[column.name] = _typed_quantities(column, cells)
        else:
            arrays[column.name] = _spelled(schema, column, cells, typed)
    return pa.table(arrays)


def _typed_quantities(column: Column, cells: Cells) -> pa.Array:
    numbers = pa.array(cells.numbers, from_pandas=True)
    if column.kind == "date":
        return numbers.cast(pa.int64()).cast(pa.timestamp("s", "UTC" if column.layout.endswith("Z") else None))
    return numbers if column.decimals else numbers.cast(pa.int64(), safe=False)


def _spelled(schema: Schema, column: Column, cells: Cells, typed: bool) -> pa.Array:
    words = pc.if_else(pc.equal(cells.words, ""), None, cells.words)
    if cells.numbers is None:
        return (_typed_words(schema, column, words) if typed else words).take(cells.index)
    distinct = pc.dictionary_encode(pa.array(cells.numbers, from_pandas=True))
    if column.kind in ("date", "time"):
        text = dates.spell(distinct.dictionary.to_numpy(), column.layout)
    else:
        before, after = column.layout.split("{}")
        fixed = column.decimals <= _FIXED_DECIMALS and not column.parts
        digits = distinct.dictionary.cast(pa.decimal128(38, column.decimals)) if fixed else distinct.dictionary
        text = pc.binary_join_element_wise(before, digits.cast(pa.string()), after, "")
    return pc.coalesce(text.take(distinct.indices), words.take(cells.index))


def _typed_words(schema: Schema, column: Column, words: pa.Array) -> pa.Array:
    """Booleans and integer codes get their type back, judged by all that the model can produce."""
    if column.kind not in ("category", "follows"):
        return words
    owner = next(other for other in schema.columns if other.name == (column.parent or column.name))
    if owner.kind == "category":
        words = pc.if_else(np.array(schema.fields[owner.fields[0]].mass) > 0, words, None)
    for pattern, kind in ((r"^(True|False)$", pa.bool_()), (r"^(0|-?[1-9]\d{0,17})$", pa.int64())):
        if pc.all(pc.match_substring_regex(words, pattern)).as_py():
            return words.cast(kind)
    return words
