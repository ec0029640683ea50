"""From the model's levels back to cells."""

import math
import operator
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from synthehr.cells import formulas
from synthehr.cells.conditions import Condition
from synthehr.cells.numbers import parse_numbers
from synthehr.cells.text import fold, folded, is_missing
from synthehr.columns.category import joined
from synthehr.columns.column import Column
from synthehr.columns.kind import Cells, quantity_kind
from synthehr.css.scoring import Scorer
from synthehr.errors import SynthehrError, require_column
from synthehr.models.codes.draw import code_bins
from synthehr.models.mixture import NOTHING
from synthehr.sampling import repairs
from synthehr.schema.draws import bins_at, draw_bins, draw_ticks
from synthehr.schema.fields import Field, PerTest, Schema

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def meets(cells: Cells, condition: Condition, column: Column) -> np.ndarray:
    numbers = cells.numbers if cells.numbers is not None else np.full(len(cells.index), np.nan)
    wanted = _quantity(condition, column)
    if condition.operator in _COMPARISONS:
        if math.isnan(wanted):
            raise SynthehrError(f"{condition} compares with {condition.value!r}, which is not a {column.kind}.")
        spelled = np.where(np.isnan(numbers), parse_numbers(cells.words)[cells.index], numbers)
        return np.asarray(_COMPARISONS[condition.operator](spelled, wanted))
    named = folded(cells.words).to_numpy(zero_copy_only=False) == fold(condition.value)
    if condition.value.lower() in ("", "missing"):
        named |= is_missing(cells.words)
    equal = np.where(np.isnan(numbers), named[cells.index], numbers == wanted)
    return equal if condition.operator == "=" else ~equal


class Surroundings:
    """What other rows have to say about a block of rows. By default, nothing."""

    ranks: Mapping[int, np.ndarray] = NOTHING
    """For the fields of series, where each row's value lies among the filled cells, from 0 to 1, or NaN."""

    def numbers(self, name: str) -> np.ndarray | float:
        """A column of another row, which one of these rows' is counted from."""
        return 0.0

    def revise(self, column: Column, cells: Cells) -> Cells:
        return cells


class Decoder:
    def __init__(self, schema: Schema, scorer: Scorer) -> None:
        self.schema = schema
        self.columns = {column.name: column for column in schema.columns}
        self.banded = [column for column in schema.columns if column.bands]
        self._scorer = scorer

    def decode(
        self, levels: np.ndarray, rng: np.random.Generator, around: "Surroundings | None" = None
    ) -> dict[str, Cells]:
        """All columns but identifiers, for rows of levels (one array row for each variable, the fields first)."""
        ranked = around.ranks if around else NOTHING
        bins = [
            row if place in ranked else draw_bins(field, row, rng)
            for place, (field, row) in enumerate(zip(self.schema.fields, levels, strict=False))
        ]
        later = {}
        for own, codes in zip(self.schema.codes, code_bins(self.schema, levels), strict=True):
            if own.listed:
                later[own.field] = codes
            else:
                bins[own.field] = codes[0]
        return self.decode_bins(bins, levels.shape[1], rng, around, later)

    def decode_bins(
        self,
        bins: list[np.ndarray],
        rows: int,
        rng: np.random.Generator,
        around: "Surroundings | None" = None,
        later: dict[int, np.ndarray] | None = None,
    ) -> dict[str, Cells]:
        decoding = _Decoding(self, bins, later or {}, rows, rng, around or Surroundings())
        return {name: decoding.finished(name) for name in self.columns}

    def breaks_a_rule(self, decoded: dict[str, Cells]) -> np.ndarray:
        broken = np.zeros(len(next(iter(decoded.values())).index), dtype=bool)
        for low, high in self.schema.orders:
            below, above = decoded[low].numbers, decoded[high].numbers
            assert below is not None and above is not None
            # A date without a time is not before a moment on the same day.
            step = max(self.schema.fields[self.columns[name].fields[0]].view.source.step for name in (low, high))
            dated = self.columns[low].type.calendar
            broken |= above // step < below // step if dated else above < below
        for name, column in self.columns.items():
            if column.computed and column.computed.limits and (numbers := decoded[name].numbers) is not None:
                broken |= (numbers < column.computed.limits[0]) | (numbers > column.computed.limits[1])
        for combination in self.schema.forbidden:
            broken |= self.meets(decoded, combination)
        return broken

    def meets(self, decoded: dict[str, Cells], conditions: tuple[Condition, ...]) -> np.ndarray:
        for condition in conditions:
            require_column(condition.column, self.columns, "condition's column")
        met = [meets(decoded[c.column], c, self.columns[c.column]) for c in conditions]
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
        met = np.logical_and.reduce([meets(probes, c, column) for c in conditions]) & (np.array(field.mass)[owners] > 0)
        return np.bincount(field.levels[owners[met]], minlength=field.view.size) > 0

    def words(self, column: Column, field: Field) -> tuple[list[str], np.ndarray]:
        """The spellings that a field can produce, and where each of its bins' spellings start."""
        spellings = [[""], *column.type.spellings(column, field, self._scorer)]
        return [word for cell in spellings for word in cell], np.cumsum([0, *map(len, spellings)])


def _quantity(condition: Condition, column: Column) -> float:
    scale = quantity_kind(column.kind if column.type.ordered else "number")
    return scale.value(condition.value, column.layout.startswith("%d"))


def _in_units(ticks: np.ndarray, column: Column, field: Field) -> np.ndarray:
    numbers = field.view.source.scale.in_units(ticks, field.view.source.step)
    # A part with a domain of its own, such as a weekday, is not held to the column's limits.
    low, high = (None, None) if field.view.source.scale.domain(field.view.source) else column.bounds
    return numbers.clip(-np.inf if low is None else low, high) + 0.0


class _Decoding:
    """One block of rows. A column is decoded when it is first needed, after those it depends on."""

    def __init__(
        self,
        decoder: Decoder,
        bins: list[np.ndarray],
        later: dict[int, np.ndarray],
        rows: int,
        rng: np.random.Generator,
        around: Surroundings,
    ) -> None:
        """`later` has each list's later entries, by the field of its first."""
        self._later = later
        self._decoder, self._bins, self._rng, self._around = decoder, bins, rng, around
        self._fields = decoder.schema.fields
        self._done: dict[str, Cells] = {}
        self.blank = Cells(pa.array([""]), np.zeros(rows, dtype=np.int64))

    def finished(self, name: str) -> Cells:
        column = self._decoder.columns[name]
        cells = self._decoded(name)
        if (condition := column.only_when) is None:
            return cells
        return cells.blanked(
            ~meets(self._decoded(condition.column), condition, self._decoder.columns[condition.column])
        )

    def _decoded(self, name: str) -> Cells:
        if name not in self._done:
            column = self._decoder.columns[name]
            if column.parent and self._decoder.columns[column.parent].bands:
                self._decoded(column.parent)
            if column.bands:
                (place, *_), numbers = column.fields, self.numbers(column.bands.of)
                source = self._fields[self._decoder.columns[column.bands.of].fields[0]].view.source
                self._bins[place] = repairs.banded(self._bins[place], column.bands, np.rint(numbers / source.step))
            cells = self._beside_bands(column, self._decode(column))
            # A band must not be copied from the row before, whose number may differ.
            cells = cells if column.bands else self._around.revise(column, cells)
            self._done[name] = self._bounded(column, self._computed(column, cells))
        return self._done[name]

    def _beside_bands(self, column: Column, cells: Cells) -> Cells:
        """Rows of one level swap their values, so that each lies in the band that the model drew for it if it can."""
        banded = [
            (own.bands, self._bins[own.fields[0]])
            for own in self._decoder.banded
            if own.bands and own.bands.of == column.name
        ]
        if not banded or cells.numbers is None or column.fields[0] in self._around.ranks:
            return cells
        (place, *_) = column.fields
        return cells.take(
            repairs.toward_bands(self._fields[place], self._bins[place], cells.numbers, banded, self._rng)
        )

    def _computed(self, column: Column, cells: Cells) -> Cells:
        if (rule := column.computed) is None or (drawn := cells.numbers) is None:
            return cells
        found = formulas.apply(
            rule.formula, [drawn if own == column.name else self.numbers(own) for own in rule.inputs]
        )
        field = self._fields[column.fields[0]]
        found = field.view.source.scale.in_units(np.rint(found / field.view.source.step), field.view.source.step) + 0.0
        return Cells(cells.words, cells.index, np.where(np.isnan(found + drawn), drawn, found))

    def _bounded(self, column: Column, cells: Cells) -> Cells:
        for sign, names in ((1, column.at_most), (-1, column.at_least)):
            if names and cells.numbers is not None:
                source = self._fields[column.fields[0]].view.source
                limits = np.fmin.reduce([sign * self.numbers(name) for name in names]) / source.step
                # A sequence is decoded twice, and both passes must take as many draws from the stream.
                rng = np.random.default_rng(self._rng.integers(2**63))
                ticks = repairs.within(np.rint(sign * cells.numbers / source.step), np.floor(limits + 1e-6), rng)
                cells = Cells(cells.words, cells.index, source.scale.in_units(sign * ticks, source.step) + 0.0)
        return cells

    def numbers(self, name: str) -> np.ndarray:
        if name not in self._decoder.columns:
            return np.broadcast_to(self._around.numbers(name), len(self.blank.index))
        numbers = self._decoded(name).numbers
        return np.full(len(self.blank.index), np.nan) if numbers is None else numbers

    def _decode(self, column: Column) -> Cells:
        if column.per is not None:
            return self._measurements(column, self._decoder.schema.per_test[column.name], self._bins[column.per])
        if (own := self._decoder.schema.list_of(column.name)) is None or own.listed is None:
            return column.type.draw(column, self)
        if column.fields and own.listed.separator is None:
            return self.parts(column)[0]
        words, later = (
            pa.array([*self._decoder.words(column, own.entries)[0], own.listed.filler]),
            self._later[own.field],
        )
        if own.listed.separator is not None:
            return joined(
                [*self.parts(column), *(Cells(words, row) for row in later if row.any())], own.listed.separator
            )
        row = later[own.columns.index(column.name) - 1]
        return Cells(words, np.where(row > 0, row, len(words) - 1)) if own.listed.filler else Cells(words[:-1], row)

    def parts(self, column: Column) -> list[Cells]:
        places = self._decoder.columns[column.parent or column.name].fields
        return [self._part(column, place) for place in places]

    def _part(self, column: Column, place: int) -> Cells:
        field = self._fields[place]
        if (ranks := self._around.ranks.get(place)) is None:
            return self._field(column, field, self._bins[place])
        rows, within = np.flatnonzero(~np.isnan(ranks)), np.zeros(len(ranks))
        bins = np.full(len(ranks), np.argmax(field.mass * field.blank_bins))
        bins[rows], within[rows] = bins_at(field.filled_mass, ranks[rows])
        return self._field(column, field, bins, within)

    def _measurements(self, column: Column, tests: PerTest, named: np.ndarray) -> Cells:
        groups, exact = np.array(tests.groups)[named], self._around.ranks.get(column.fields[0])
        if (ranks := exact) is None:
            levels, shares = self._bins[column.fields[0]] - 1, np.array(tests.ranks)
            ranks = shares[groups, levels] + self._rng.random(len(groups)) * np.diff(shares)[groups, levels]
        index, numbers = np.zeros(len(groups), dtype=np.int64), np.zeros(len(groups))
        for group, part in enumerate(tests.parts):
            rows = np.flatnonzero(groups == group)
            bins, within = bins_at(np.array(part.mass), ranks[rows])
            cells = self._field(column, part, bins, None if exact is None else within)
            index[rows], numbers[rows] = cells.index, cells.numbers
        return Cells(cells.words, index, numbers)

    def _field(self, column: Column, field: Field, bins: np.ndarray, within: np.ndarray | None = None) -> Cells:
        words, starts = self._decoder.words(column, field)
        counted = bins >= field.view.first_interval
        index = np.where(counted, 0, bins)
        if starts[-1] >= len(starts):
            index = starts[index] + (self._rng.random(len(index)) * np.diff(starts)[index]).astype(np.int64)
        source = field.view.source
        if not source.ordered:
            return Cells(pa.array(words), index)
        ticks = np.full(len(bins), np.nan)
        within = None if within is None else within[counted]
        ticks[counted] = draw_ticks(field, bins[counted] - field.view.first_interval, self._rng, within)
        if source.since is not None:
            ticks += source.scale.ticks(self.numbers(source.since.column) / source.step)
        return Cells(pa.array(words), index, _in_units(ticks, column, field))
