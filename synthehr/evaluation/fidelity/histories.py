"""Fidelity of histories: rows per patient, gaps, transitions, and how rows depend on their parents."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from synthehr.cells import dates
from synthehr.evaluation.family import Member
from synthehr.evaluation.fidelity.columns import Bars, total_variation
from synthehr.evaluation.fidelity.marginals import cramer
from synthehr.evaluation.figures import Absent, BySide, Controlled, Unavailable, attempt
from synthehr.evaluation.study import SIDES
from synthehr.evaluation.timelines.order import find_clock, serial_numbers
from synthehr.evaluation.timelines.series import find_tests

# Counts are compared one by one up to 16, and then in steps of about a quarter.
_COUNT_CUTS = np.unique(np.r_[1:17, np.rint(16 * 1.25 ** np.arange(1, 30))]).astype(int)
_COUNT_BARS = (0, 1, 2, 3, 4, 5, 9, 17, 33, 65)
_GAP_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
_MOST_PAIRS, _MOST_ROWS, _SHOWN_PAIRS = 600, 100_000, 12
_MOST_TESTS = 100
# Presence is measured for so many columns on each side, and so many of a column's commonest values.
_PRESENCE_COLUMNS, _PRESENCE_VALUES = 5, 5


@dataclass(frozen=True)
class RowCounts(Controlled[float]):
    """The total variation distance of the numbers of rows that patients have."""

    mean: BySide[float]
    bars: Bars


@dataclass(frozen=True)
class Gaps(Controlled[float]):
    """The Kolmogorov-Smirnov distance of the times between successive rows."""

    column: str
    in_days: bool
    shares: tuple[float, ...]
    quantiles: BySide[list[float]]


@dataclass(frozen=True)
class ColumnTransitions(Controlled[float]):
    """The total variation distance of a column's pairs of successive values."""

    same: BySide[float]
    """How often the value stays."""
    changing: BySide[int]
    """The patients in whom it does not always stay."""


@dataclass(frozen=True)
class Transitions(Controlled[float]):
    """The mean over the columns."""

    columns: dict[str, ColumnTransitions]


@dataclass(frozen=True)
class LinkedPair(BySide[float]):
    """Cramér's V of an ancestor's column and one of the table's own."""

    parent: str
    child: str


@dataclass(frozen=True)
class ParentChild(Controlled[float]):
    """The mean error in Cramér's V over such pairs."""

    strongest: list[LinkedPair]


@dataclass(frozen=True)
class Medians(Controlled[float]):
    """For a long table of measurements, the largest relative error in a test's median. A lost test counts as 1."""

    tests: dict[str, BySide[float]]


@dataclass(frozen=True)
class Presence(BySide[float]):
    """The correlation, over patients, of one of their own numbers with ever having a value in this table."""

    parent: str
    child: str
    value: str


@dataclass(frozen=True)
class Histories:
    orphans: BySide[int]
    rows_per_patient: RowCounts
    gaps: Gaps | Absent
    transitions: Transitions | Absent
    parent_child: ParentChild | Absent
    medians: Medians | Absent
    presence: list[Presence]


def has_histories(member: Member) -> bool:
    return member.own < len(member.study.features) or len(member.study.real) > member.study.real.people


def history_figures(member: Member, top: Member, people: Sequence[int]) -> Histories:
    """`top` lists the patients. `people` are each side's numbers of them, with those who have no row here."""
    clock, pairs = _successions(member)
    return Histories(
        orphans=BySide(*member.orphans),
        rows_per_patient=_rows_per_patient(member, people),
        gaps=attempt(lambda: _gaps(member, clock, pairs)),
        transitions=attempt(lambda: _transitions(member, clock, pairs)),
        parent_child=attempt(lambda: _parent_child(member)),
        medians=attempt(lambda: _medians(member)),
        presence=_presence(member, top),
    )


def _rows_per_patient(member: Member, people: Sequence[int]) -> RowCounts:
    counts = [np.bincount(rows.patients, minlength=n) for rows, n in zip(member.study.sides, people, strict=True)]
    cells = [np.searchsorted(_COUNT_CUTS, own, side="right") for own in counts]
    labels = [str(low) if high == low + 1 else f"{low}–{high - 1}" for low, high in itertools.pairwise(_COUNT_BARS)]
    shares = [np.histogram(counts[side], [*_COUNT_BARS, np.inf])[0] / len(counts[side]) for side in (0, 2)]
    bars = zip([*labels, f"{_COUNT_BARS[-1]} or more"], *shares, strict=True)
    holdout, synthetic = (total_variation(cells[0], own, len(_COUNT_CUTS) + 1) for own in cells[1:])
    return RowCounts(
        synthetic,
        holdout,
        mean=BySide(*(float(own.mean()) for own in counts)),
        bars=[(label, float(real), float(drawn)) for label, real, drawn in bars if real or drawn],
    )


def _successions(member: Member) -> tuple[int | None, list[np.ndarray]]:
    """The feature that orders the rows, chosen as a fit would; and for each side, rows above those that follow."""
    clock, pairs = find_clock(member), []
    for side, (rows, patients, parents) in enumerate(
        zip(member.study.sides, member.patients, member.parents, strict=True)
    ):
        times = serial_numbers(member, side) if clock is None else rows.values[:, clock]
        order = np.lexsort((rows.source, np.zeros(len(rows)) if times is None else times, parents, patients))
        together = (np.diff(parents[order]) == 0) & (np.diff(patients[order]) == 0)
        pairs.append(np.array([order[:-1], order[1:]])[:, together])
    return clock, pairs


def _require_pairs(pairs: Sequence[np.ndarray]) -> None:
    for side, own in zip(SIDES, pairs, strict=True):
        if not own.size:
            raise Unavailable(f"no {side} row follows another")


def _gaps(member: Member, clock: int | None, pairs: Sequence[np.ndarray]) -> Gaps:
    if clock is None:
        raise Unavailable("no column tells when a row happened")
    feature = member.study.features[clock]
    unit = dates.DAY if feature.type.calendar else 1
    gaps = [
        np.diff(rows.values[own, clock], axis=0)[0] / unit for rows, own in zip(member.study.sides, pairs, strict=True)
    ]
    gaps = [own[np.isfinite(own)] for own in gaps]
    _require_pairs(gaps)
    holdout, synthetic = (float(stats.ks_2samp(gaps[0], own, method="asymp").statistic) for own in gaps[1:])
    quantiles = BySide(*(np.quantile(own, _GAP_QUANTILES).tolist() for own in gaps))
    return Gaps(synthetic, holdout, feature.name, feature.type.calendar, _GAP_QUANTILES, quantiles)


def _transitions(member: Member, clock: int | None, pairs: Sequence[np.ndarray]) -> Transitions:
    _require_pairs(pairs)
    columns = {}
    for place, feature in enumerate(member.study.features[: member.own]):
        if place == clock:
            continue
        values = [rows.values[own, place] for rows, own in zip(member.study.sides, pairs, strict=True)]
        cells = [np.ravel_multi_index(tuple(feature.levels(own)), (feature.size,) * 2) for own in values]
        stays = [(own[0] == own[1]) | np.isnan(own).all(axis=0) for own in values]
        sides = zip(member.study.sides, pairs, stays, strict=True)
        changing = BySide(*(len(np.unique(rows.patients[own[0, ~same]])) for rows, own, same in sides))
        holdout, synthetic = (total_variation(cells[0], own, feature.size**2) for own in cells[1:])
        columns[feature.name] = ColumnTransitions(
            synthetic, holdout, BySide(*(float(own.mean()) for own in stays)), changing
        )
    if not columns:
        raise Unavailable("the table has no column but its keys and its time")
    synthetic, holdout = np.mean([(own.synthetic, own.holdout) for own in columns.values()], axis=0).tolist()
    return Transitions(synthetic, holdout, columns)


def _parent_child(member: Member) -> ParentChild:
    study = member.study
    pairs = [(parent, own) for parent in range(member.own, len(study.features)) for own in range(member.own)][
        :_MOST_PAIRS
    ]
    if not pairs:
        raise Unavailable("the table has no parent table with columns to compare")
    binned = (study.levels(rows.values[:_MOST_ROWS]).astype(np.int32) for rows in study.sides)
    real, holdout, synthetic = (np.array([cramer(levels[a], levels[b]) for a, b in pairs]) for levels in binned)
    strongest = [
        LinkedPair(real[at], holdout[at], synthetic[at], *(study.features[place].name for place in pairs[at]))
        for at in np.argsort(-real, kind="stable")[:_SHOWN_PAIRS]
    ]
    return ParentChild(float(np.abs(synthetic - real).mean()), float(np.abs(holdout - real).mean()), strongest)


def _medians(member: Member) -> Medians:
    study, own = member.study, member.study.features[: member.own]
    if not (found := find_tests(member)):
        raise Unavailable("no column says what another one measures")
    value, test = next(iter(found.items()))
    measured = [rows.values[:, [test, value]] for rows in study.sides]
    measured = [pairs[~np.isnan(pairs).any(axis=1)] for pairs in measured]
    tests, counts = np.unique(measured[0][:, 0], return_counts=True)
    if not len(tests := tests[np.argsort(-counts, kind="stable")[:_MOST_TESTS]]):
        raise Unavailable("no test has a result")
    results = [[pairs[pairs[:, 0] == one, 1] for one in tests] for pairs in measured]
    medians = np.array([[np.median(one) if len(one) else np.nan for one in side] for side in results])
    errors = np.nan_to_num(np.abs(medians - medians[0]) / np.abs(medians[0]).clip(1e-9), nan=1).max(axis=1)
    listed = {name: BySide(*one) for name, one in zip(own[test].spell(tests), medians.T.tolist(), strict=True)}
    return Medians(errors[2], errors[1], listed)


def _presence(member: Member, top: Member) -> list[Presence]:
    """Patients with no row in this table count too, as they do not in a join."""
    if member is top:
        return []
    quantities = [p for p, own in enumerate(top.study.features[: top.own]) if own.type.numeric][:_PRESENCE_COLUMNS]
    classes = [p for p, own in enumerate(member.study.features[: member.own]) if not own.ordered][:_PRESENCE_COLUMNS]
    found = []
    for child, value in itertools.product(classes, range(_PRESENCE_VALUES)):
        if value >= len((feature := member.study.features[child]).labels):
            continue
        having = [
            np.isin(everyone, patients[rows.values[:, child] == value])
            for everyone, patients, rows in zip(top.patients, member.patients, member.study.sides, strict=True)
        ]
        for parent in quantities:
            sides = zip(top.study.sides, having, strict=True)
            real, holdout, synthetic = (_correlation(rows.values[:, parent], has) for rows, has in sides)
            about = top.study.features[parent].name, feature.name, feature.labels[value].as_py()
            found.append(Presence(real, holdout, synthetic, *about))
    return found


def _correlation(numbers: np.ndarray, flags: np.ndarray) -> float:
    numbers, flags = numbers[~np.isnan(numbers)], flags[~np.isnan(numbers)]
    return float(np.corrcoef(numbers, flags)[0, 1]) if flags.any() and not flags.all() and np.ptp(numbers) else 0.0
