"""From the model's levels back to cells."""

import math
import operator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthehr.cells.numbers import parse_numbers
from synthehr.cells.text import fold, folded, is_missing
from synthehr.errors import SynthehrError, require_column
from synthehr.privacy.viewing import word_code
from synthehr.privacy.views import CODE
from synthehr.schema import formulas
from synthehr.schema.conditions import Condition
from synthehr.schema.declared import quantity
from synthehr.schema.density import multiples
from synthehr.schema.fields import Column, Field, Schema
from synthehr.schema.pools import pool_members
from synthehr.sensitivity.scoring import Scorer

QUANTITIES = ("number", "date", "time", "formula")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True, eq=False)
class Cells:
    """A decoded column: `words[index]`, except where `numbers` has a value. Word 0 is blank."""

    words: pa.Array
    index: np.ndarray
    numbers: np.ndarray | None = None
    """In the column's units; seconds for dates and times."""

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.words, self.index[rows], None if self.numbers is None else self.numbers[rows])

    def blanked(self, rows: np.ndarray) -> "Cells":
        numbers = None if self.numbers is None else np.where(rows, np.nan, self.numbers)
        return Cells(self.words, np.where(rows, 0, self.index), numbers)

    def meets(self, condition: Condition, column: Column) -> np.ndarray:
        numbers = self.numbers if self.numbers is not None else np.full(len(self.index), np.nan)
        wanted = _quantity(condition, column)
        if condition.operator in _COMPARISONS:
            if math.isnan(wanted):
                raise SynthehrError(f"{condition} compares with {condition.value!r}, which is not a {column.kind}.")
            spelled = np.where(np.isnan(numbers), parse_numbers(self.words)[self.index], numbers)
            return np.asarray(_COMPARISONS[condition.operator](spelled, wanted))
        named = folded(self.words).to_numpy(zero_copy_only=False) == fold(condition.value)
        if condition.value.lower() in ("", "missing"):
            named |= is_missing(self.words)
        equal = np.where(np.isnan(numbers), named[self.index], numbers == wanted)
        return equal if condition.operator == "=" else ~equal


class Surroundings:
    """What other rows have to say about a block of rows. By default, nothing."""

    def numbers(self, name: str) -> np.ndarray | float:
        """A column of another row, which one of these rows' is counted from."""
        return 0.0

    def revise(self, column: Column, cells: Cells) -> Cells:
        return cells


class Decoder:
    def __init__(self, schema: Schema, scorer: Scorer) -> None:
        self.schema = schema
        self.columns = {column.name: column for column in schema.columns}
        self._scorer = scorer

    def decode(
        self, levels: np.ndarray, rng: np.random.Generator, around: "Surroundings | None" = None
    ) -> dict[str, Cells]:
        """All columns but identifiers, for rows of levels (one array row for each variable, the fields first)."""
        cells = [draw_cells(field, row, rng) for field, row in zip(self.schema.fields, levels, strict=False)]
        return self.decode_cells(cells, levels.shape[1], rng, around)

    def decode_cells(
        self, cells: list[np.ndarray], rows: int, rng: np.random.Generator, around: "Surroundings | None" = None
    ) -> dict[str, Cells]:
        decoding = _Decoding(self, cells, rows, rng, around or Surroundings())
        return {name: decoding.finished(name) for name in self.columns}

    def breaks_a_rule(self, decoded: dict[str, Cells]) -> np.ndarray:
        broken = np.zeros(len(next(iter(decoded.values())).index), dtype=bool)
        for low, high in self.schema.orders:
            below, above = decoded[low].numbers, decoded[high].numbers
            assert below is not None and above is not None
            # A date without a time is not before a moment on the same day.
            step = max(self.schema.fields[self.columns[name].fields[0]].view.source.step for name in (low, high))
            dated = self.columns[low].kind == "date"
            broken |= above // step < below // step if dated else above < below
        for combination in self.schema.forbidden:
            broken |= self.meets(decoded, combination)
        return broken

    def meets(self, decoded: dict[str, Cells], conditions: tuple[Condition, ...]) -> np.ndarray:
        for condition in conditions:
            require_column(condition.column, self.columns, "condition's column")
        met = [decoded[c.column].meets(c, self.columns[c.column]) for c in conditions]
        return np.logical_and.reduce(met)

    def levels_meeting(self, column: Column, place: int, conditions: list[Condition]) -> np.ndarray:
        """Which levels of a column's one field can give a cell that meets all the conditions."""
        field = self.schema.fields[place]
        words, starts = self.words(column, field)
        owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        probes = Cells(pa.array(words), np.arange(len(words)))
        if field.view.source.ordered:
            # An interval that meets a range holds one of its own ends, or a tick beside the range's.
            step, edges = field.view.source.step, field.edges
            named = np.array([_quantity(condition, column) for condition in conditions])
            ticks = np.concatenate([edges[:-1], edges[1:] - 1, *(np.rint(named / step) + near for near in (-1, 0, 1))])
            ticks = ticks[(ticks >= edges[0]) & (ticks < edges[-1])]
            owners = np.append(owners, field.view.first_interval + np.searchsorted(edges[1:-1], ticks, side="right"))
            numbers = np.append(np.full(len(words), np.nan), _in_units(ticks, column, field))
            probes = Cells(probes.words, np.append(probes.index, np.zeros(len(ticks), dtype=int)), numbers)
        met = np.logical_and.reduce([probes.meets(c, column) for c in conditions]) & (np.array(field.mass)[owners] > 0)
        return np.bincount(field.levels[owners[met]], minlength=field.view.size) > 0

    def words(self, column: Column, field: Field) -> tuple[list[str], np.ndarray]:
        """The spellings that a field can produce, and where each of its cells' spellings start."""
        if column.parent is not None:
            numeric = np.isfinite(parse_numbers(pa.array(list(filter(None, column.lookup)), pa.string()))).all()
            others = ["" if numeric else _other(pool.split("|")[0]) for pool in field.view.pools]
            return ["", *column.lookup, *others], np.arange(field.view.first_interval + 1)
        spellings = [[""]]
        for word in field.view.words:
            spellings.append([word_code(word).spelled(column.dotted, column.padded) if word[0] == CODE else word[1:]])
        for pool in field.view.pools:
            group, chapter = pool.split("|")
            codes = pool_members(self._scorer)[pool] if chapter else []
            spellings.append([code.spelled(column.dotted, column.padded) for code in codes] or [_other(group)])
        return [word for cell in spellings for word in cell], np.cumsum([0, *map(len, spellings)])


def _quantity(condition: Condition, column: Column) -> float:
    return quantity(column.kind, condition.value, column.layout.startswith("%d"))


def _in_units(ticks: np.ndarray, column: Column, field: Field) -> np.ndarray:
    # Dividing by a power of ten rounds correctly, which multiplying by its inverse does not.
    step = field.view.source.step
    numbers = ticks / 10.0 ** round(-math.log10(step)) if column.kind == "number" else ticks * step
    low, high = column.bounds
    return numbers.clip(-np.inf if low is None else low, high) + 0.0


def _other(group: str) -> str:
    return f"Other ({group})" if group else "Other"


def draw_cells(field: Field, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    mass, level_of = np.array(field.mass), field.levels
    live = np.flatnonzero(mass)
    order = live[np.argsort(level_of[live], kind="stable")]
    if len(order) == field.view.size:
        return order[levels]
    bounds = np.cumsum(mass[order] / field.level_mass()[level_of[order]])
    # Within a level, rows take evenly spaced places, so that the cells come out in their exact shares.
    shuffled = rng.permutation(len(levels))
    rows = shuffled[np.argsort(levels[shuffled], kind="stable")]
    sizes = np.bincount(levels, minlength=field.view.size)
    own = levels[rows]
    places = own + (np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[own] + rng.uniform(1e-6, 1 - 1e-6)) / sizes[own]
    first, last = (np.searchsorted(level_of[order], np.arange(len(sizes)), side=side) for side in ("left", "right"))
    cells = np.empty(len(levels), dtype=np.int64)
    cells[rows] = order[np.searchsorted(bounds, places).clip(first[own], last[own] - 1)]
    return cells


def draw_ticks(field: Field, intervals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    edges, spacings = field.edges, np.array([spacing for spacing, _ in field.heaps])
    counts = np.array([multiples(edges, spacing) for spacing in spacings])
    heap = np.zeros(len(intervals), dtype=np.int64)
    if len(spacings) > 1:
        weights = np.cumsum(counts * np.array([spacing * share for spacing, share in field.heaps])[:, None], axis=0)
        heap = (rng.random(len(intervals)) >= (weights[:-1] / weights[-1])[:, intervals]).sum(axis=0)
    spacing = spacings[heap]
    return (
        np.ceil(edges[intervals] / spacing) + np.floor(rng.random(len(intervals)) * counts[heap, intervals])
    ) * spacing


class _Decoding:
    """One block of rows. A column is decoded when it is first needed, after those it depends on."""

    def __init__(
        self, decoder: Decoder, cells: list[np.ndarray], rows: int, rng: np.random.Generator, around: Surroundings
    ) -> None:
        self._decoder, self._cells, self._rng, self._around = decoder, cells, rng, around
        self._fields = decoder.schema.fields
        self._done: dict[str, Cells] = {}
        self._blank = Cells(pa.array([""]), np.zeros(rows, dtype=np.int64))

    def finished(self, name: str) -> Cells:
        column = self._decoder.columns[name]
        cells = self._decoded(name)
        if (condition := column.only_when) is None:
            return cells
        return cells.blanked(~self._decoded(condition.column).meets(condition, self._decoder.columns[condition.column]))

    def _decoded(self, name: str) -> Cells:
        if name not in self._done:
            column = self._decoder.columns[name]
            self._done[name] = self._around.revise(column, self._decode(column))
        return self._done[name]

    def _numbers(self, name: str) -> np.ndarray:
        if name not in self._decoder.columns:
            return np.broadcast_to(self._around.numbers(name), len(self._blank.index))
        numbers = self._decoded(name).numbers
        return np.full(len(self._blank.index), np.nan) if numbers is None else numbers

    def _decode(self, column: Column) -> Cells:
        if column.formula is not None:
            inputs = {name: self._numbers(name) for name in formulas.columns_in(column.formula)}
            result = formulas.evaluate(column.formula, inputs).round(column.decimals)
            return Cells(self._blank.words, self._blank.index, np.where(np.abs(result) < 1e15, result, np.nan))
        if column.per is not None:
            return self._measurements(column, np.array(column.groups)[self._cells[column.per]])
        places = self._decoder.columns[column.parent or column.name].fields
        parts = [self._field(column, self._fields[place], self._cells[place]) for place in places]
        return self._joined(parts, column.separator) if len(parts) > 1 else parts[0] if parts else self._blank

    def _measurements(self, column: Column, groups: np.ndarray) -> Cells:
        levels, shares = self._cells[column.fields[0]] - 1, np.array(column.ranks)
        ranks = shares[groups, levels] + self._rng.random(len(groups)) * np.diff(shares)[groups, levels]
        index, numbers = np.zeros(len(groups), dtype=np.int64), np.zeros(len(groups))
        for group, part in enumerate(column.parts):
            rows, below = np.flatnonzero(groups == group), np.cumsum(part.mass)
            cells = self._field(column, part, np.searchsorted(below[:-1], ranks[rows] * below[-1], side="right"))
            index[rows], numbers[rows] = cells.index, cells.numbers
        return Cells(cells.words, index, numbers)

    def _field(self, column: Column, field: Field, cells: np.ndarray) -> Cells:
        words, starts = self._decoder.words(column, field)
        counted = cells >= field.view.first_interval
        index = np.where(counted, 0, cells)
        if starts[-1] >= len(starts):
            index = starts[index] + (self._rng.random(len(index)) * np.diff(starts)[index]).astype(np.int64)
        source = field.view.source
        if not source.ordered:
            return Cells(pa.array(words), index)
        ticks = np.full(len(cells), np.nan)
        ticks[counted] = draw_ticks(field, cells[counted] - field.view.first_interval, self._rng)
        if source.since is not None:
            base = self._numbers(source.since.column) / source.step
            ticks += np.rint(base) if source.reading == "number" else np.floor(base)
        return Cells(pa.array(words), index, _in_units(ticks, column, field))

    def _joined(self, parts: list[Cells], separator: str) -> Cells:
        combinations, index = np.unique(np.array([part.index for part in parts]), axis=1, return_inverse=True)
        spelled = [part.words.take(row).to_pylist() for part, row in zip(parts, combinations, strict=True)]
        words = [
            separator.join(dict.fromkeys(filter(None, codes))) if codes[0] else ""
            for codes in zip(*spelled, strict=True)
        ]
        return Cells(pa.array(["", *words]), index.ravel() + 1)
