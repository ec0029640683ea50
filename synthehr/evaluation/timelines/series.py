"""Tests and codes. A test is a column of a wide table, or one kind of result in a long one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from synthehr.cells import names
from synthehr.evaluation.family import Member
from synthehr.evaluation.features import Feature
from synthehr.evaluation.timelines.order import FAULTS, Timeline
from synthehr.evaluation.words import Words

MOST_SERIES, MOST_CODES = 100, 100
# With no telling names, a table is long if a category explains this share of the variance in a column's ranks.
_EXPLAINED, _SCREENING_ROWS = 0.5, 20_000
# Such a table has few columns of numbers: a result, and perhaps a time and a normal range.
_MOST_NUMBERS = 6
# A value that more than this share of the rows have says only that there is a row.
_USUAL = 0.9


@dataclass(frozen=True, eq=False)
class Cells:
    """One side's filled cells, by patient and then in order."""

    rows: np.ndarray
    """Places in the timeline."""
    patients: np.ndarray
    values: np.ndarray
    people: int

    def take(self, kept: np.ndarray) -> "Cells":
        return Cells(self.rows[kept], self.patients[kept], self.values[kept], self.people)

    def counts(self) -> np.ndarray:
        return np.bincount(self.patients, minlength=self.people)

    def means(self) -> np.ndarray:
        counts = self.counts()
        return np.asarray(np.bincount(self.patients, self.values, self.people) / np.where(counts, counts, np.nan))

    def lasts(self) -> np.ndarray:
        found, last = np.full(self.people, np.nan), np.diff(self.patients, append=-1) != 0
        found[self.patients[last]] = self.values[last]
        return found

    def changes(self, parents: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """For each patient: whether one value follows another, and whether it ever differs. Or, within a parent row."""
        cells = self if parents is None else self.take(np.argsort(parents[self.rows], kind="stable"))
        follows = np.diff(cells.patients) == 0
        if parents is not None:
            follows &= (np.diff(parents[cells.rows]) == 0) & (parents[cells.rows][1:] >= 0)
        differs = follows & (np.diff(cells.values) != 0)
        several, changing = (np.bincount(cells.patients[1:], own, self.people) > 0 for own in (follows, differs))
        return several, changing


@dataclass(frozen=True, eq=False)
class Series:
    """The values of a column, or of one test in a long table."""

    name: str
    timeline: Timeline
    feature: Feature
    sides: list[Cells]
    distinct: np.ndarray
    """The real values, commonest first."""
    test: bool = False
    """Whether other tests share its column."""

    @property
    def measured(self) -> bool:
        """Whether it is a quantity, and neither a date nor a flag."""
        return self.feature.ordered and not self.feature.type.calendar and len(self.distinct) > 2

    @property
    def constant(self) -> bool:
        """Whether real patients keep one value."""
        several, changing = self.sides[0].changes()
        return bool(several.any() and changing.sum() <= FAULTS * several.sum())

    def having(self, value: float) -> "Code":
        text = f"{self.name} = {self.feature.spell(np.array([value]))[0]}"
        return Code(text, self.timeline, [self.feature.name], [own.take(own.values == value) for own in self.sides])


@dataclass(frozen=True, eq=False)
class Code:
    """The rows that have a diagnosis, a class or a raised flag."""

    name: str
    timeline: Timeline
    columns: list[str]
    sides: list[Cells]


@dataclass(frozen=True, eq=False)
class Contents:
    """What one table says about patients."""

    timeline: Timeline
    series: list[Series]
    codes: list[Code]


def find_tests(member: Member) -> dict[int, int]:
    """In a long table: for each feature of results, the one that names their tests."""
    own = {feature.name: place for place, feature in enumerate(member.study.features[: member.own])}
    numbers = {name: place for name, place in own.items() if member.study.features[place].type.numeric}
    values, label = names.measurement(list(own)) or ([], "")
    pairs = dict.fromkeys(values, label) | {name: c.per for name, c in member.declared.columns.items() if c.per}
    found = {numbers[value]: own[label] for value, label in pairs.items() if value in numbers and label in own}
    return found or (_unnamed_tests(member, list(numbers.values())) if member.repeats else {})


def _unnamed_tests(member: Member, numbers: Sequence[int]) -> dict[int, int]:
    features, real = member.study.features[: member.own], member.study.real.take(slice(_SCREENING_ROWS))
    order, best = np.argsort(real.patients, kind="stable"), {}
    together = np.diff(real.patients[order]) == 0
    for label in (place for place, own in enumerate(features) if not own.ordered and len(numbers) <= _MOST_NUMBERS):
        # Sex explains height, but a patient has one sex and many tests.
        if not (np.abs(np.diff(real.values[order, label]))[together] > 0).mean() > _EXPLAINED / 2:
            continue
        for value in (place for place in numbers if len(features[place].knots) > 2):
            tests, results = real.values[~np.isnan(real.values[:, [label, value]]).any(axis=1)][:, [label, value]].T
            ranks, tests = features[value].rank(results), tests.astype(int)
            means = np.bincount(tests, ranks) / np.bincount(tests).clip(1)
            if (freedom := len(tests) - len(np.unique(tests))) and ranks.var():
                best[value, label] = 1 - ((ranks - means[tests]) ** 2).sum() / freedom / ranks.var()
    return {value: label for value, label in sorted(best, key=lambda own: best[own]) if best[value, label] > _EXPLAINED}


def read_contents(timeline: Timeline, vocabularies: Sequence[Words]) -> Contents:
    member, tests = timeline.member, find_tests(timeline.member)
    # Numbered flags can pass for a list.
    vocabularies = [own for own in vocabularies if own.places[0] < member.own and len(own.vocabulary) > 2 * own.listed]
    skipped = {None if timeline.lists_patients else timeline.order_by, *tests, *tests.values()}
    skipped |= {place for words in vocabularies if words.listed for place in words.places}
    series = [own for value, label in tests.items() for own in _tests(timeline, value, label, len(tests) > 1)]
    measured = {own.name for own in series}
    for place in [place for place in range(member.own) if place not in skipped][:MOST_SERIES]:
        series.append(_series(timeline.features[place].name, timeline, place, [True] * 3))
    flags = [own for own in series if len(own.distinct) == 2 and not own.feature.type.calendar]
    codes = [own.having(own.distinct[1]) for own in flags]
    for words in vocabularies:
        if not any(own.feature.name == words.name for own in flags):
            codes += _codes(
                timeline, words.of_all_rows(member.study), measured if words.places[0] in skipped else set()
            )
    codes = [own for own in codes if len(own.sides[0].rows) <= _USUAL * len(timeline.sides[0].rows)]
    codes.sort(key=lambda own: -np.count_nonzero(own.sides[0].counts()))
    return Contents(timeline, [own for own in series if len(own.distinct)], codes[:MOST_CODES])


def _series(
    name: str, timeline: Timeline, place: int, among: Sequence[np.ndarray | bool], test: bool = False
) -> Series:
    sides = []
    for side, ordered in enumerate(timeline.sides):
        values = timeline.values(side, place)
        rows = np.flatnonzero(~np.isnan(values) & among[side])
        sides.append(Cells(rows, ordered.patients[rows], values[rows], ordered.people))
    distinct, counts = np.unique(sides[0].values, return_counts=True)
    return Series(name, timeline, timeline.features[place], sides, distinct[np.argsort(-counts, kind="stable")], test)


def _tests(timeline: Timeline, value: int, label: int, several: bool) -> Iterator[Series]:
    labels = [timeline.values(side, label) for side in range(3)]
    tests, counts = np.unique(labels[0][~np.isnan(labels[0] + timeline.values(0, value))], return_counts=True)
    tests = tests[np.argsort(-counts, kind="stable")[:MOST_SERIES]]
    feature = timeline.features[label]
    spelled = [f"{test:.15g}" for test in tests] if feature.type.numeric else feature.spell(tests)
    for test, name in zip(tests, spelled, strict=True):
        name = f"{timeline.features[value].name} of {name}" if several else name
        yield _series(name, timeline, value, [own == test for own in labels], test=True)


def _codes(timeline: Timeline, words: Words, measured: set[str]) -> Iterator[Code]:
    """A test that has results is a series, and not a code too."""
    begun = words.coded is not None and not measured
    level = words.categories if begun else words.exact
    lookup = np.append(np.where(words.placeholders, -1, level.groups), -1)
    groups = [lookup[slots[:, ordered.rows]] for slots, ordered in zip(words.slots, timeline.sides, strict=True)]
    for group in words.commonest(level, MOST_CODES):
        name = level.names[group]
        if group not in lookup or any(own == name or own.endswith(f" of {name}") for own in measured):
            continue
        sides = []
        for own, ordered in zip(groups, timeline.sides, strict=True):
            rows = np.flatnonzero((own == group).any(axis=0))
            sides.append(Cells(rows, ordered.patients[rows], np.ones(len(rows)), ordered.people))
        text = f"{'a code that begins with ' * begun}{name} in {words.name}"
        text = text if begun or words.listed else f"{words.name} = {name}"
        yield Code(text, timeline, words.columns, sides)
