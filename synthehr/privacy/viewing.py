"""Applies views to a batch of rows. Work is done once for each distinct cell, never across cells."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthehr.cells import dates, icd, looks, numbers
from synthehr.cells.text import folded, is_missing, matches, plain, position
from synthehr.privacy.views import (
    CODE,
    NO_CELL,
    OTHER,
    POSITION,
    PREVIOUS,
    TEXT,
    TICK,
    Change,
    Keys,
    Looks,
    Move,
    Partition,
    Patterns,
    Roundness,
    Source,
    Split,
    View,
)
from synthehr.sensitivity.scoring import Scorer
from synthehr.tables.table import Batch, TextColumn, take

# Ticks stay exact as integers in a float.
_MAX_TICK = 2.0**53


def code_word(code: icd.Code) -> str:
    return f"{CODE}{code.version}:{code.text}"


def word_code(word: str) -> icd.Code:
    version, text = word.removeprefix(CODE).split(":")
    return icd.Code(int(version), text)


def _prefixed(prefix: str, values: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, values, "")


class Viewer:
    def __init__(self, batch: Batch, scorer: Scorer) -> None:
        self._batch = batch
        self._scorer = scorer
        self._parsed: dict[tuple[str, str, bool], np.ndarray] = {}

    def cells(self, view: View) -> tuple[np.ndarray, int]:
        """Each row's cell (or NO_CELL), and how many cells the view has."""
        match view:
            case Looks():
                column = self._batch[view.column]
                return looks.classify(column.values, view.diagnoses)[column.index], len(looks.Look)
            case Patterns():
                column = self._batch[view.column]
                found = looks.first_match(column.values, view.patterns)
                return np.where(is_missing(column.values), NO_CELL, found)[column.index], len(view.patterns) + 1
            case Roundness():
                return self._roundness(view.source), view.size
            case Partition():
                cells = self._partition(view)
                return (cells if view.merged is None else np.array(view.merged)[cells]), view.size
            case Change():
                return self._change(view.source), len(Move)

    def split(self, view: Split) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Each row's view and its cell there, and how many cells each view has."""
        groups = self.cells(view.by)[0]
        cells, sizes = np.full(len(groups), NO_CELL), []
        for group, own in enumerate(view.views):
            rows, name = np.flatnonzero(groups == group), own.source.column
            viewer = Viewer(take({name: self._batch[name]}, rows), self._scorer)
            viewer._parsed = self._parsed
            cells[rows], size = viewer.cells(own)
            sizes.append(size)
        return groups, cells, sizes

    def keys(self, view: Keys) -> tuple[pa.Array, np.ndarray]:
        """A list of keys, and each row's place in it (or NO_CELL)."""
        source, column = view.source, self._column(view.source)
        words = _prefixed(TEXT, plain(column.values))
        if source.reading == "code":
            exact, category, _ = self._codes(source, column.values)
            new = position(exact, pa.array(view.known, pa.string())) < 0
            words = pc.coalesce(pc.if_else(new & view.rolled_up, category, exact), words)
        index = np.where(column.filled(), column.index.astype(np.int64), NO_CELL)
        if source.ordered:
            ticks = self.ticks(source)
            counted = np.isfinite(ticks) & ~matches(column.values, "^[<>≤≥]")[column.index]
            distinct = pc.dictionary_encode(pa.array(ticks[counted].astype(np.int64)))
            index[np.isfinite(self._quantity(source))[column.index] & np.isnan(ticks)] = NO_CELL
            index[counted] = len(words) + distinct.indices.to_numpy()
            words = pa.concat_arrays([words, _prefixed(TICK, distinct.dictionary.cast(pa.string()))])
        index[np.append(_find(words, view.known) >= 0, False)[index]] = NO_CELL
        if view.beside is None:
            return words, index
        other = self._column(view.beside)
        filled = index != NO_CELL
        pairs, place = np.unique(index[filled] * len(other.values) + other.index[filled], return_inverse=True)
        index[filled] = place
        first, second = np.divmod(pairs, max(len(other.values), 1))
        return pc.binary_join_element_wise(words.take(first), plain(other.values).take(second), "\n"), index

    def _column(self, source: Source) -> TextColumn:
        column = self._batch[source.column]
        if source.part is None:
            return column
        parts = pc.list_slice(icd.split(column.values), source.part, source.part + 1)
        whole = column.values if source.part == 0 else ""
        listed = matches(column.values, icd.CODE_LIST)
        return TextColumn(pc.if_else(listed, pc.binary_join(parts, ""), whole), column.index)

    def _quantity(self, source: Source) -> np.ndarray:
        key = (source.column, source.reading, source.swapped)
        if key not in self._parsed:
            values = self._batch[source.column].values
            if source.reading == "time":
                self._parsed[key] = dates.parse_times(values)
            else:
                parse = dates.parse_dates if source.reading == "date" else numbers.parse_numbers
                self._parsed[key] = parse(values, source.swapped)
        return self._parsed[key]

    def ticks(self, source: Source, step: float | None = None) -> np.ndarray:
        step = step or source.step
        exact = self._quantity(source) / step
        whole = np.rint(exact) if source.reading == "number" else np.floor(exact)
        ticks = whole[self._batch[source.column].index]
        if source.since is not None:
            ticks -= self.ticks(source.since.model_copy(update={"since": None}), step)
        return ticks.clip(-_MAX_TICK, _MAX_TICK)

    def _roundness(self, source: Source) -> np.ndarray:
        scale = numbers if source.reading == "number" else dates
        quantity = self._quantity(source)
        telling = np.isfinite(quantity) & (quantity != 0)
        cells = np.full(len(quantity), NO_CELL)
        cells[telling] = scale.roundness(quantity[telling])
        return cells[self._batch[source.column].index]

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
        return np.where(self.ticks(Source(column=POSITION, reading="number")) > 0, moves, NO_CELL)

    def _codes(self, source: Source, values: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
        """For each cell that is a diagnosis: its code, its category, and its pool."""
        shaped = pc.dictionary_encode(pc.if_else(matches(values, icd.CODE_LIST), plain(values), ""))
        found: list[tuple[str | None, ...]] = []
        for word in shaped.dictionary.to_pylist():
            if (code := icd.best_reading(word, source.version)) is None:
                found.append((None, None, None))
                continue
            parent = icd.Code(code.version, code.category)
            group, parent_group = (self._scorer.groups[self._scorer.code_mark(c)] for c in (code, parent))
            # Rolling 571.2 up to 571 would turn alcoholic cirrhosis into an ordinary diagnosis.
            category = code_word(parent if group == parent_group else code)
            found.append((code_word(code), category, f"{group}|{code.chapter}"))
        exact, rolled, pool = (pa.array([row[i] for row in found], pa.string()).take(shaped.indices) for i in range(3))
        return exact, rolled, pool

    def _partition(self, view: Partition) -> np.ndarray:
        source, column = view.source, self._column(view.source)
        values = column.values
        word = _find(_prefixed(TEXT, plain(values)), view.words) if view.words else np.full(len(values), -1)
        pool = np.full(len(values), view.pools.index(OTHER) if OTHER in view.pools else -1)
        if not source.ordered and set(view.pools) - {OTHER}:
            by_mark = _find(pa.array([f"{group}|" for group in self._scorer.groups]), view.pools)
            pool = _first(by_mark[self._scorer.cell_marks(source.column, values)], pool)
        if source.reading == "code":
            exact, category, chapter = self._codes(source, values)
            word = _first(_find(exact, view.words), _first(_find(category, view.words), word))
            pool = _first(_find(chapter, view.pools), pool)
        unmatched = np.where((pool < 0) | is_missing(values), 0, 1 + len(view.words) + pool)
        cells = np.where(word >= 0, 1 + word, unmatched)[column.index]
        if source.ordered:
            ticks = self.ticks(source)
            counted = np.isfinite(ticks) & (word < 0)[column.index]
            cells[counted] = view.first_interval + np.searchsorted(view.cuts, ticks[counted], side="right")
        return cells


def _find(words: pa.Array, among: tuple[str, ...]) -> np.ndarray:
    return position(folded(words), folded(pa.array(among, pa.string())))


def _first(preferred: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(preferred >= 0, preferred, otherwise)
