"""The check of the unit of privacy: whether some column other than the patient key identifies people.

For each column, pairs of rows are drawn that share its value and that the fit would take for two patients. If sex,
birth date or the like agree within those pairs far more than between random rows, each pair is likely one person,
who would count twice and so be protected less.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from synthehr.cells import names
from synthehr.cells.formats import NUMBERS, SERIALS, Format
from synthehr.checking.traits import Coded, Trait
from synthehr.records.extract import Extract
from synthehr.records.linking import Owners, head_count
from synthehr.records.patients import NOBODY, numbered_values

_PAIRS = 2_000
# Fewer repeats than this, in number or as a share of the rows, are records that were entered twice.
_FEWEST_PAIRS, _FEWEST_SHARE = 20, 0.004
# A column is constant within the pairs if it differs at most this often, relative to chance. Records have errors.
_CONSTANT, _VARYING = 0.2, 0.5
# The differences that chance must promise before their absence counts: for a known trait, and for any of many columns.
_EVIDENCE, _EVIDENCE_OF_ANY = 8, 25
# With fewer values than these, a column that fixes the sex is a title or a role, and one that fixes another is a class.
_FEWEST_BY_SEX, _FEWEST_BY_ANY = 8, 30
# Where no time explains it, a person's age seldom differs by more than this many years between two rows.
_YEARS_APART, _SELDOM = 5, 0.08
# An id with this many values and with few rows for each is a person's or a visit's, whatever the other columns do.
_MANY_IDS, _ROWS_OF_A_PERSON = 300, 100


@dataclass(frozen=True)
class Suspect:
    """A column that may be the true patient key, with the evidence in words."""

    table: str
    column: str
    evidence: str
    by_traits: bool
    """Whether sex or a birth date showed it, and not just a name or some other column."""


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Pairs of rows, `first[i]` and `second[i]`, with the same value of `column` and different patient keys."""

    column: Coded
    first: np.ndarray
    second: np.ndarray
    groups: int
    """The values that several patients have."""
    rows: int
    """The rows beyond one patient's for each value."""

    def _shuffled(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(self.second)

    def differing(self, other: Coded, evidence: int = _EVIDENCE) -> float:
        """How often `other` differs within the pairs, over how often between random rows.

        NaN if chance would give fewer than `evidence` differences.
        """
        own = other.codes[self.first]
        within, across = (
            (own != theirs)[(own != NOBODY) & (theirs != NOBODY)]
            for theirs in (other.codes[self.second], other.codes[self._shuffled()])
        )
        chance = across.mean() if len(across) else 0
        return float(within.mean() / chance) if chance * len(within) >= evidence else np.nan

    def steps(self, other: Coded) -> np.ndarray:
        """The difference in `other` within each pair."""
        return other.quantities(self.second) - other.quantities(self.first)

    def typical_step(self, other: Coded) -> float:
        """The median difference within the pairs, over that between random rows; NaN if there is none."""
        within = _known(np.abs(self.steps(other)))
        across = _known(np.abs(other.quantities(self._shuffled()) - other.quantities(self.first)))
        return float(np.median(within) / max(np.median(across), 1e-9)) if min(len(within), len(across)) else np.nan

    def is_derived(self, other: Coded) -> bool:
        """Whether `other` just follows the order of the column's values, as a band or a threshold does."""
        rows = self.first[np.unique(self.column.codes[self.first], return_index=True)[1]]
        own = self.column.quantities(rows)
        if np.isnan(own).mean() > 0.5:
            return False
        ordered = other.codes[rows[np.argsort(own)]]
        banded = np.count_nonzero(np.diff(ordered)) <= min(2 * len(set(ordered)), len(rows) / 4)
        return bool(banded) or abs(_correlation(own, other.quantities(rows))) > 0.97

    def is_synonym(self, other: Coded) -> bool:
        """Whether `other` is the column under another name, as a code's description is."""
        values = [len(np.unique(column.codes[self.first])) for column in (self.column, other)]
        return values[1] >= 0.9 * values[0] and not other.mostly(Format.DATE, Format.PERSON, Format.SSN, Format.EMAIL)


def _known(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    both = np.isfinite(first) & np.isfinite(second)
    varied = both.sum() >= _FEWEST_PAIRS / 2 and np.ptp(first[both]) and np.ptp(second[both])
    return float(np.corrcoef(first[both], second[both])[0, 1]) if varied else 0.0


def _pairs(column: Coded, patients: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> _Pairs | None:
    """A sample of pairs, or None if the column hardly repeats across patients. `order` is a shuffle of the rows.

    Every value gets about as many pairs, so that a placeholder in many rows cannot drown the others.
    """
    codes = column.codes
    # The last row assigned wins, so a random order picks a random row of each value. Blanks go to the spare place.
    chosen = np.zeros(len(column.values) + 1, dtype=np.int64)
    chosen[codes[order]] = order
    others = np.flatnonzero((patients != patients[chosen][codes]) & (codes != NOBODY) & (patients != NOBODY))
    if len(others) < max(_FEWEST_PAIRS, _FEWEST_SHARE * len(codes)):
        return None
    sizes = np.bincount(codes[others])
    groups = int(np.count_nonzero(sizes))
    kept = others[rng.random(len(others), dtype=np.float32) < (_PAIRS / groups / np.maximum(sizes, 1))[codes[others]]]
    return _Pairs(column, chosen[codes[kept]], kept, groups, len(others))


class _Table:
    """Judges the columns of one table. `doubtful_key` says that it has no key, or only a bare `id`."""

    def __init__(self, columns: Sequence[Coded], traits: Sequence[Coded], doubtful_key: bool) -> None:
        self._columns, self._traits, self._doubtful_key = columns, traits, doubtful_key

    def _of(self, pairs: _Pairs, *traits: Trait) -> list[Coded]:
        return [other for other in self._traits if other.trait in traits and other is not pairs.column]

    def _grows_with_time(self, pairs: _Pairs, trait: Coded) -> bool:
        """Whether a trait rises with a date, a number or the file's order, as one person's age would."""
        clocks = (c for c in self._columns if c is not trait and c.mostly(Format.DATE, *NUMBERS))
        steps = pairs.steps(trait)
        in_file_order = (_known(steps * np.sign(pairs.second - pairs.first)) >= 0).mean() > 0.98
        return in_file_order or any(abs(_correlation(steps, pairs.steps(clock))) > 0.8 for clock in clocks)

    def _are_two_people(self, pairs: _Pairs, named: bool) -> bool:
        """Whether sex, birth, height or age differ too much within the pairs. `named`: the column looks like an id."""
        for trait in ("sex", "birth"):
            rates = _known(np.array([pairs.differing(other) for other in self._of(pairs, trait)]))
            if len(rates) and rates.min() > _VARYING:
                return True
        # Matched controls and sampling strata share a sex and nearly an age.
        unlike = [other for other in self._of(pairs, "height") if pairs.typical_step(other) > _VARYING]
        for other in () if named else self._of(pairs, "age"):
            steps = _known(pairs.steps(other))
            if (np.abs(steps) > _YEARS_APART).mean() > _SELDOM if len(steps) else pairs.differing(other) > _VARYING:
                unlike.append(other)
        return any(not (other.mostly(*NUMBERS) and self._grows_with_time(pairs, other)) for other in unlike)

    def _constant(self, pairs: _Pairs, others: Sequence[Coded], evidence: int = _EVIDENCE) -> list[Coded]:
        return [other for other in others if pairs.differing(other, evidence) < _CONSTANT]

    def judge(self, pairs: _Pairs, patients: np.ndarray) -> tuple[str, bool] | None:
        """Why each pair seems to be one person, and whether sex or a birth date showed it; None if it does not."""
        column = pairs.column
        dated = column.mostly(Format.DATE)
        # An imputed height follows from sex and age. A date is the last clue to a person in a table with no key.
        if column.fractional or (column.trait and not dated) or (dated and not self._doubtful_key):
            return None
        named = names.may_identify_people(column.name) or (
            column.mostly(*SERIALS) and not names.holds_labels(column.name)
        )
        births = [] if dated else self._constant(pairs, self._of(pairs, "birth", "old date"))
        if births := [other for other in births if not pairs.is_derived(other)]:
            return f"{births[0].name!r} stays the same within it", True
        two_people = self._are_two_people(pairs, named)
        sexes = self._constant(pairs, self._of(pairs, "sex"))
        if sexes and not two_people and pairs.groups >= _FEWEST_BY_SEX:
            return f"{sexes[0].name!r} stays the same within it", True
        many = pairs.groups >= _MANY_IDS and pairs.rows < _ROWS_OF_A_PERSON * pairs.groups
        if named and self._doubtful_key and (many or (not two_people and pairs.groups >= _FEWEST_BY_SEX)):
            return "it looks like an id", False
        if two_people or dated or column.mostly(Format.DIAGNOSIS) or pairs.groups < _FEWEST_BY_SEX:
            return None
        # A code or a test differs between one patient's rows, and a person's number does not.
        if not _one_value_each(column, patients):
            return None
        if names.names_a_patient(column.name) and names.may_identify_people(column.name):
            return "it is named like a patient's number", False
        others = self._constant(pairs, [c for c in self._columns if c is not column], _EVIDENCE_OF_ANY)
        others += [other for other in self._of(pairs, "age") if pairs.typical_step(other) < _CONSTANT]
        others = [other for other in others if not pairs.is_derived(other) and not pairs.is_synonym(other)]
        if len(set(others)) >= (1 if pairs.groups >= _FEWEST_BY_ANY else 2):
            return f"{others[0].name!r} stays the same within it", False
        return None


def _one_value_each(column: Coded, patients: np.ndarray) -> bool:
    """Whether nearly all rows of a patient have the same value."""
    value = np.full(patients.max() + 2, NOBODY)
    filled = column.codes != NOBODY
    value[patients[filled]] = column.codes[filled]
    return bool((value[patients] == column.codes)[filled].mean() > 0.95)


def find_suspects(extract: Extract, owners: Mapping[str, Owners]) -> Iterator[Suspect]:
    """The columns whose repeated values seem to join rows of one person across several patient keys."""
    rng, key = np.random.default_rng(0), extract.patient_id
    listed = any(map(names.lists_patients, extract.tables))
    patients_traits: list[Coded] = []
    for relation in extract.relations:
        table, patients = extract.tables[relation.name], owners[relation.name].patients
        if len(table) <= _FEWEST_PAIRS:
            continue
        columns = [
            _compact(Coded(name, *numbered_values(table, name))) for name in table.names if name != relation.patient
        ]
        traits = [column for column in columns if column.trait]
        # A table of events is judged by the traits of its patients, which the first table holds.
        inherited = [Coded(trait.name, trait.values, trait.codes[patients]) for trait in patients_traits]
        if relation is extract.relations[0]:
            patients_traits = [_by_patient(trait, patients, head_count(owners)) for trait in traits]
        doubtful = relation is extract.relations[0] and (key or "id").lower() == "id" and not listed
        judge = _Table(columns, [*traits, *inherited], doubtful)
        order = rng.permutation(np.flatnonzero(patients != NOBODY))
        for column in columns:
            # A visit's number may be 1, 2, 3 for every patient, and a lookup table's keys are public.
            linking = column.name in (relation.key, *relation.references) and not extract.alone
            if linking or not (pairs := _pairs(column, patients, order, rng)):
                continue
            if verdict := judge.judge(pairs, patients):
                yield Suspect(relation.name, column.name, *verdict)


def _compact(column: Coded) -> Coded:
    return Coded(column.name, column.values, column.codes.astype(np.min_scalar_type(-len(column.values) - 1)))


def _by_patient(trait: Coded, patients: np.ndarray, count: int) -> Coded:
    """The trait with one entry for each patient in place of each row, and a last one for NOBODY."""
    codes = np.full(count + 1, NOBODY)
    codes[patients] = trait.codes
    codes[NOBODY] = NOBODY
    return Coded(trait.name, trait.values, codes)
