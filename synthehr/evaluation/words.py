"""Columns of categories and codes, with numbered columns and cells of several codes read as one list."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthehr.cells.text import folded, is_missing, matches, position
from synthehr.columns.codes.system import CODE, Code
from synthehr.evaluation.features import MOST_LEVELS, Feature
from synthehr.evaluation.study import Study
from synthehr.io.table import TextColumn

BLANK = -1
MOST_ROWS = 200_000
_PLACEHOLDER = r"(?i)^other( \(.*\))?$"
_CODE = r"(?i)^[a-z]{0,3}\d[a-z\d.]*-*$"
# A separator inside brackets belongs to a placeholder. Codes may also stand side by side.
_ITEM, _CODED_ITEM = re.compile(r"(?:[^,;|(]|\([^)]*\))+"), re.compile(r"(?i)other \([^)]*\)|[^,;|\s]+")
_LONGEST_LIST, _SHORTEST_PREFIX = 64, 2
# Lists are recognised on this many rows. A column joins one if this share of its cells has values of the list.
_ROWS, _SHARED = 20_000, 0.5
# Columns "never repeat" a value if chance would give many repeats, and the rows have under this share of those.
_CHANCE_REPEATS, _REPEATS = 20, 0.05
# Between neighbouring values, the counts of a quantity differ by less than this share, and those of codes by more.
_ROUGH = 0.6


@dataclass(frozen=True, eq=False)
class Level:
    """One level of a hierarchy of codes."""

    groups: np.ndarray
    """For each word, its group or BLANK."""
    names: list[str]


@dataclass(frozen=True, eq=False)
class Words:
    """A category, or a list, as numbers. All of its columns share one vocabulary."""

    study: Study
    places: tuple[int, ...]
    vocabulary: pa.Array
    slots: list[np.ndarray]
    """For each side, slots by rows: a place in the vocabulary, or BLANK."""
    listed: bool

    @property
    def columns(self) -> list[str]:
        return [self.study.features[place].name for place in self.places]

    @property
    def name(self) -> str:
        first, *rest = self.columns
        return f"{first} {'to' if rest[1:] else 'or'} {rest[-1]}" if rest else first

    def counts(self, side: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The number of cells with each word."""
        return np.bincount(self.slots[side][:, rows].ravel() + 1, minlength=len(self.vocabulary) + 1)[1:]

    @functools.cached_property
    def placeholders(self) -> np.ndarray:
        return matches(self.vocabulary, _PLACEHOLDER)

    @functools.cached_property
    def coded(self) -> Feature | None:
        """The first of its columns whose kind is one of codes."""
        return next((own for place in self.places if (own := self.study.features[place]).type.coded), None)

    @functools.cached_property
    def are_codes(self) -> bool:
        counts = self.counts(0)
        shaped = counts[matches(self.vocabulary, _CODE)].sum() > _SHARED * counts.sum()
        return self.coded is not None or bool(shaped and np.count_nonzero(counts) > MOST_LEVELS)

    @functools.cached_property
    def _readings(self) -> list[tuple[str, str, str]]:
        """Each word without its dots and padding, its category, and its chapter if the column's kind knows one."""
        words = folded(self.vocabulary)
        if not self.are_codes:
            return [(word, word, "") for word in words.to_pylist()]
        bare = pc.utf8_upper(pc.utf8_rtrim(words, "-"))
        exact = pools = [None] * len(words)
        if self.coded is not None:
            found = self.coded.type.hierarchy(bare, self.coded.source, self.study.scorer)
            exact, pools = found[0].to_pylist(), found[2].to_pylist()
        readings = []
        for word, shaped, code, pool in zip(bare.to_pylist(), matches(bare, _CODE), exact, pools, strict=True):
            key = word.replace(".", "") if shaped else word
            known = Code.of(code) if code and code.startswith(CODE) else None
            key, category = (known.text, known.category) if known else (key, key[:3] if shaped else "")
            readings.append((key, category, (pool or "|").split("|")[1]))
        return readings

    @functools.cached_property
    def keys(self) -> list[str]:
        """For each word, the form in which two spellings of a code are the same."""
        return [key for key, _, _ in self._readings]

    @functools.cached_property
    def unseen(self) -> np.ndarray:
        """For each word, whether it is no real value, no placeholder and no beginning of a real code."""
        known = {self.keys[word] for word in np.flatnonzero(self.counts(0))}
        if self.are_codes:
            known |= {key[:length] for key in known for length in range(_SHORTEST_PREFIX, len(key))}
        return np.array([key not in known for key in self.keys], dtype=bool) & ~self.placeholders

    @functools.cached_property
    def exact(self) -> Level:
        groups = _level(self.keys).groups
        return Level(groups, self.vocabulary.take(np.unique(groups, return_index=True)[1]).to_pylist())

    @functools.cached_property
    def categories(self) -> Level:
        """For words that are no codes, the words themselves."""
        return _level([category for _, category, _ in self._readings]) if self.are_codes else self.exact

    @functools.cached_property
    def leading(self) -> Level:
        return _level([category[:2] for _, category, _ in self._readings])

    @functools.cached_property
    def chapters(self) -> Level:
        return _level([chapter for _, _, chapter in self._readings])

    def members(self, side: int, level: Level, wanted: np.ndarray) -> np.ndarray:
        """Groups by rows: whether the row has a word of each wanted group."""
        place = np.full(len(level.names) + 1, len(wanted))
        place[wanted] = np.arange(len(wanted))
        slots, lookup = self.slots[side], place[np.append(level.groups, BLANK)]
        found = np.zeros((len(wanted) + 1, slots.shape[1]), dtype=bool)
        found[lookup[slots], np.arange(slots.shape[1])] = True
        return found[:-1]

    def commonest(self, level: Level, most: int, least: float = 1) -> np.ndarray:
        """Up to `most` groups, each of at least `least` real cells."""
        counts = np.bincount(level.groups + 1, self.counts(0), len(level.names) + 1)[1:]
        order = np.argsort(-counts, kind="stable")[:most]
        return order[counts[order] >= least]

    def of_all_rows(self, study: Study) -> "Words":
        """The same columns of the study that these rows were sampled from."""
        whole = all(len(rows) == slots.shape[1] for rows, slots in zip(study.sides, self.slots, strict=True))
        return self if whole else _read(study, self.places)

    def unlinked(self) -> "Words":
        """With each slot taken from another row. Rows are held shuffled, so this is what chance would give."""
        return replace(self, slots=[_rolled(slots) for slots in self.slots])

    def repeats(self, side: int) -> np.ndarray:
        """Whether each row has a value twice. Two placeholders may stand for different values."""
        return _repeats(np.append(np.where(self.placeholders, BLANK, self.exact.groups), BLANK)[self.slots[side]])

    def holes(self, side: int) -> np.ndarray:
        """Whether each row has a blank before a filled slot."""
        filled = self.slots[side] != BLANK
        return np.asarray((filled[1:] & ~filled[:-1]).any(axis=0))


def _level(names: Sequence[str]) -> Level:
    encoded = pc.dictionary_encode(pa.array([name or None for name in names], pa.string()))
    return Level(encoded.indices.fill_null(BLANK).to_numpy(), encoded.dictionary.to_pylist())


def _rolled(slots: np.ndarray) -> np.ndarray:
    return np.array([np.roll(own, shift) for shift, own in enumerate(slots)])


def _repeats(slots: np.ndarray) -> np.ndarray:
    ordered = np.sort(slots, axis=0)
    return np.asarray(((ordered[1:] == ordered[:-1]) & (ordered[1:] != BLANK)).any(axis=0))


def find_words(study: Study, own: int) -> list[Words]:
    """Every feature that is no quantity, and every list, though its codes may read as numbers."""
    study = study.first_rows(MOST_ROWS)
    lists = [places for places in _alike(study, own) if _is_list(study, places)]
    listed = {place for places in lists for place in places}
    single = [(place,) for place, feature in enumerate(study.features) if not feature.ordered and place not in listed]
    return [_read(study, places) for places in sorted(lists + single)]


def _cells(study: Study, place: int, side: int, most: int | None = None) -> TextColumn:
    feature, rows = study.features[place], study.sides[side].take(slice(most))
    if feature.ordered:
        column = study.tables[side].column(feature.source.column)
        values, index = column.values, column.index[rows.source]
    else:
        values = pa.concat_arrays([pa.array([""], feature.labels.type), feature.labels])
        index = np.nan_to_num(rows.values[:, place], nan=BLANK).astype(np.int64) + 1
    used = np.bincount(index, minlength=len(values)) > 0
    return TextColumn(values.filter(used), (np.cumsum(used) - 1)[index])


def _numbered(words: Sequence[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """One vocabulary for these arrays, and each of their words' place in it."""
    spelled = pa.concat_arrays(words)
    encoded = pc.dictionary_encode(pc.if_else(is_missing(spelled), None, folded(spelled)))
    places = encoded.indices.fill_null(BLANK).to_numpy()
    distinct, first = np.unique(places, return_index=True)
    return spelled.take(first[distinct != BLANK]), np.split(places, np.cumsum([len(own) for own in words])[:-1])


def _read(study: Study, places: tuple[int, ...]) -> Words:
    cells = [_cells(study, place, side) for side in range(3) for place in places]
    item = _CODED_ITEM if study.features[places[0]].type.coded else _ITEM
    if len(places) > 1 or not _holds_lists(cells[0], item):
        vocabulary, found = _numbered([column.values for column in cells])
        slots = [own[column.index] for own, column in zip(found, cells, strict=True)]
        sides = [np.array(slots[start : start + len(places)]) for start in range(0, len(slots), len(places))]
        return Words(study, places, vocabulary, sides, len(places) > 1)
    lists = [_split(column.values, item) for column in cells]
    vocabulary, found = _numbered([own.flatten() for own in lists])
    sides = []
    for own, words, column in zip(lists, found, cells, strict=True):
        lengths = pc.list_value_length(own).to_numpy()
        table = np.full((len(own), max(lengths.max(), 1)), BLANK, dtype=np.int32)
        table[np.arange(table.shape[1]) < lengths[:, None]] = words
        sides.append(table[column.index].T)
    return Words(study, places, vocabulary, sides, True)


def _split(values: pa.Array, item: re.Pattern[str]) -> pa.Array:
    lists = [[word.strip() for word in item.findall(cell)[:_LONGEST_LIST]] for cell in values.to_pylist()]
    return pa.array(lists, pa.list_(pa.string()))


def _holds_lists(column: TextColumn, item: re.Pattern[str]) -> bool:
    """The items of lists combine into more cells than there are items. A phrase with a comma does the opposite."""
    if not matches(column.values, r"[,;| ]" if item is _CODED_ITEM else r"[,;|]").any():
        return False
    lists = _split(column.values, item)
    if item is _CODED_ITEM:
        return bool(matches(lists.flatten(), _CODE).mean() > _SHARED)
    return len(pc.unique(lists.flatten())) < int(np.count_nonzero(pc.list_value_length(lists).to_numpy()))


def _stem(name: str) -> str | None:
    """A numbered column's name without its last number."""
    found = re.fullmatch(r"(.*?)\d+(\D*)", name)
    return found and f"{found[1]}#{found[2]}"


def _alike(study: Study, own: int) -> Iterator[tuple[int, ...]]:
    """Columns that share their values, and that are numbered alike or else stand side by side."""
    groups: list[list[int]] = []
    latest: dict[str | None, tuple[list[int], pa.Array]] = {}
    for place, feature in enumerate(study.features[:own]):
        if feature.name != feature.source.column or (feature.ordered and not feature.type.numeric):
            continue
        column, stem = _cells(study, place, 0, _ROWS), _stem(feature.name)
        words, counts = folded(column.values), np.bincount(column.index) * ~is_missing(column.values)
        group, known = latest.get(stem, ([], words[:0]))
        near = group and (stem is not None or group[-1] == place - 1)
        if not (near and counts[position(words, known) >= 0].sum() >= _SHARED * counts.sum()):
            group, known = [], words[:0]
            groups.append(group)
        group.append(place)
        latest[stem] = group, pa.concat_arrays([known, words])
    return (tuple(group) for group in groups if len(group) > 1)


def _is_list(study: Study, places: tuple[int, ...]) -> bool:
    features = [study.features[place] for place in places]
    if all(feature.type.coded for feature in features):
        return True
    cells = [_cells(study, place, 0, _ROWS) for place in places]
    vocabulary, found = _numbered([column.values for column in cells])
    slots = np.array([own[column.index] for own, column in zip(found, cells, strict=True)])
    by_chance = _repeats(_rolled(slots)).sum()
    distinct = by_chance >= _CHANCE_REPEATS and _repeats(slots).sum() <= _REPEATS * by_chance
    numbered = _stem(features[0].name) is not None
    if not all(feature.ordered for feature in features):
        many = len(vocabulary) > MOST_LEVELS
        return bool(numbered and (many or (distinct and len(vocabulary) > len(places)))) or bool(many and distinct)
    # Systolic and diastolic pressure are never equal either, but they are quantities.
    values = study.real.values[:_ROWS, places]
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    rough = len(counts) > MOST_LEVELS and np.abs(np.diff(counts)).sum() > 2 * _ROUGH * counts.sum()
    mixed = (values[:, 0] < values[:, 1]).any() and (values[:, 0] > values[:, 1]).any()
    return bool((rough or (distinct and mixed)) if numbered else rough and distinct and len(places) > 2)
