"""Applies views to a batch of rows. Work is done once for each distinct cell, never across cells."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthehr.cells import formats, formulas
from synthehr.cells.text import folded, is_missing, matches, plain, position
from synthehr.columns.column import classify
from synthehr.columns.kind import Source
from synthehr.css.scoring import Scorer
from synthehr.io.table import Batch, TextColumn, take
from synthehr.privacy.measurements import NO_BIN
from synthehr.records.views import (
    OTHER,
    POSITION,
    PREVIOUS,
    TEXT,
    TICK,
    Agreement,
    Change,
    Crossed,
    Formats,
    FrequentValues,
    Match,
    Move,
    Partition,
    Patterns,
    Residual,
    Roundness,
    Split,
    View,
)

# Ticks stay exact as integers in a float.
_MAX_TICK = 2.0**53


def _prefixed(prefix: str, values: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, values, "")


class Encoder:
    def __init__(self, batch: Batch, scorer: Scorer) -> None:
        self._batch = batch
        self._scorer = scorer
        self._parsed: dict[tuple[object, ...], np.ndarray] = {}

    def bins(self, view: View) -> np.ndarray:
        """Each row's bin, or NO_BIN."""
        match view:
            case Formats():
                column = self._batch[view.column]
                return np.asarray(classify(column.values, view.diagnoses)[column.index])
            case Patterns():
                column = self._batch[view.column]
                found = formats.first_match(column.values, view.patterns)
                return np.asarray(np.where(is_missing(column.values), NO_BIN, found)[column.index])
            case Roundness():
                return self._roundness(view.source)
            case Partition():
                return self._partition(view) if view.merged is None else np.array(view.merged)[self._partition(view)]
            case Change():
                return self._change(view.source)
            case Crossed():
                return np.asarray(np.array(view.bins)[self.bins(view.first), self.bins(view.second)])
            case Residual():
                inputs = [source.scale.in_units(self.ticks(source), source.step) for source in view.sources]
                return np.where(formulas.apply(view.formula, inputs) > view.limit, 0, NO_BIN)
            case Agreement():
                return self._agreement(view)

    def split(self, view: Split) -> tuple[np.ndarray, np.ndarray]:
        """Each row's view, and its bin there."""
        groups = self.bins(view.by)
        bins = np.full(len(groups), NO_BIN)
        for group, own in enumerate(view.views):
            rows, name = np.flatnonzero(groups == group), own.source.column
            encoder = Encoder(take({name: self._batch[name]}, rows), self._scorer)
            encoder._parsed = self._parsed
            bins[rows] = encoder.bins(own)
        return groups, bins

    def values(self, view: FrequentValues) -> tuple[pa.Array, np.ndarray]:
        """A list of words, and each row's place in it, or NO_BIN."""
        source, column = view.source, self._column(view.source)
        words = _prefixed(TEXT, plain(column.values))
        if source.type.coded:
            exact, category, _ = source.type.hierarchy(column.values, source, self._scorer)
            new = position(exact, pa.array(view.known, pa.string())) < 0
            words = pc.coalesce(pc.if_else(new & view.rolled_up, category, exact), words)
        index = np.where(column.filled(), column.index.astype(np.int64), NO_BIN)
        if source.ordered:
            ticks = self.ticks(source)
            counted = np.isfinite(ticks) & ~matches(column.values, "^[<>≤≥]")[column.index]
            distinct = pc.dictionary_encode(pa.array(ticks[counted].astype(np.int64)))
            index[np.isfinite(self._quantity(source))[column.index] & np.isnan(ticks)] = NO_BIN
            index[counted] = len(words) + distinct.indices.to_numpy()
            words = pa.concat_arrays([words, _prefixed(TICK, distinct.dictionary.cast(pa.string()))])
        index[np.append(_find(words, view.known) >= 0, False)[index]] = NO_BIN
        if view.beside is None:
            return words, index
        other = self._column(view.beside)
        filled = index != NO_BIN
        pairs, place = np.unique(index[filled] * len(other.values) + other.index[filled], return_inverse=True)
        index[filled] = place
        first, second = np.divmod(pairs, max(len(other.values), 1))
        return pc.binary_join_element_wise(words.take(first), plain(other.values).take(second), "\n"), index

    def _column(self, source: Source) -> TextColumn:
        column = self._batch[source.column]
        return TextColumn(source.type.select(column.values, source), column.index)

    def _quantity(self, source: Source) -> np.ndarray:
        read = source.scale.shared_reading(source)
        key = (read.column, read.kind, read.swapped, read.part, read.system)
        if key not in self._parsed:
            self._parsed[key] = source.scale.parse(self._batch[source.column].values, read)
        return source.scale.narrow(self._parsed[key], source)

    def ticks(self, source: Source, step: float | None = None) -> np.ndarray:
        step = step or source.step
        ticks = source.scale.ticks(self._quantity(source) / step)[self._batch[source.column].index]
        if source.since is not None:
            ticks -= self.ticks(source.since.model_copy(update={"since": None}), step)
            # A date within a month or a year that stands for another is neither before nor after it.
            ticks[np.abs(ticks) * step <= self._vagueness(source) + self._vagueness(source.since)] = 0
        return ticks.clip(-_MAX_TICK, _MAX_TICK)

    def _vagueness(self, source: Source) -> np.ndarray | float:
        found = source.scale.vagueness(self._quantity, source)
        return 0 if found is None else found[self._batch[source.column].index]

    def _numbers(self, source: Source) -> np.ndarray:
        return np.asarray(self._quantity(source)[self._batch[source.column].index])

    def _agreement(self, view: Agreement) -> np.ndarray:
        cells = self._numbers(view.source)
        bins, zero = np.full(len(cells), Match.DIFFERS), np.zeros(len(cells), dtype=bool)
        for place, other in reversed(list(enumerate(view.others, start=len(Match)))):
            numbers = self._numbers(other)
            # The margin lets a sum that ends in a half be rounded either way.
            bins[np.abs(cells - numbers) < 0.501 * view.source.step] = place
            zero |= numbers == 0
        bins[(cells == 0) & (bins != Match.DIFFERS)] = Match.BOTH_ZERO
        return np.where(np.isnan(cells), np.where(zero, Match.BLANK_AT_ZERO, Match.BLANK), bins)

    def _roundness(self, source: Source) -> np.ndarray:
        quantity = self._quantity(source)
        telling = np.isfinite(quantity) & (quantity != 0)
        bins = np.full(len(quantity), NO_BIN)
        bins[telling] = source.scale.roundness(quantity[telling])
        return bins[self._batch[source.column].index]

    def _change(self, source: Source) -> np.ndarray:
        column, before = self._batch[source.column], self._batch[PREVIOUS + source.column]
        words = pc.if_else(is_missing(before.values), "", folded(before.values))
        numbered = pc.dictionary_encode(words).indices.to_numpy()
        moves = np.where(numbered[column.index] == numbered[before.index], Move.SAME, Move.OTHER)
        if source.ordered:
            earlier = source.model_copy(update={"column": PREVIOUS + source.column})
            rise = self.ticks(source.model_copy(update={"since": earlier}))
            kinds = [Move.SAME, Move.LOWER, Move.ONE_HIGHER, Move.HIGHER]
            moves = np.select([rise == 0, rise < 0, rise == 1, rise > 1], kinds, moves)
        return np.where(self.ticks(Source(column=POSITION, kind="number")) > 0, moves, NO_BIN)

    def _partition(self, view: Partition) -> np.ndarray:
        source, column = view.source, self._column(view.source)
        values = column.values
        word = _find(_prefixed(TEXT, plain(values)), view.words) if view.words else np.full(len(values), -1)
        pool = np.full(len(values), view.pools.index(OTHER) if OTHER in view.pools else -1)
        if not source.ordered and set(view.pools) - {OTHER}:
            by_mark = _find(pa.array([f"{group}|" for group in self._scorer.groups]), view.pools)
            pool = _first(by_mark[self._scorer.cell_marks(source.column, values)], pool)
        if source.type.coded:
            exact, category, chapter = source.type.hierarchy(values, source, self._scorer)
            word = _first(_find(exact, view.words), _first(_find(category, view.words), word))
            pool = _first(_find(chapter, view.pools), pool)
        if source.since is not None:
            # The pool of a gap is for the values that have nothing to be counted from.
            pool = np.where(np.isnan(self._quantity(source)), -1, pool)
        unmatched = np.where((pool < 0) | is_missing(values), 0, 1 + len(view.words) + pool)
        bins = np.where(word >= 0, 1 + word, unmatched)[column.index]
        if source.ordered:
            ticks = self.ticks(source)
            counted = np.isfinite(ticks) & (word < 0)[column.index]
            bins[counted] = view.first_interval + np.searchsorted(view.cuts, ticks[counted], side="right")
        return bins


def _find(words: pa.Array, among: tuple[str, ...]) -> np.ndarray:
    return position(folded(words), folded(pa.array(among, pa.string())))


def _first(preferred: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(preferred >= 0, preferred, otherwise)
