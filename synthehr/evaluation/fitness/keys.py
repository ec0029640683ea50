"""Keys that name a row of the same patient in the real tables, and another patient's or none in the synthetic ones."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from synthehr.cells.text import position
from synthehr.evaluation.family import Member
from synthehr.evaluation.features import MOST_LEVELS
from synthehr.evaluation.fitness.findings import Flaw, Rate, broken
from synthehr.evaluation.timelines.order import FAULTS
from synthehr.records.patients import NOBODY, numbered_values

# A column is a key to a table if this share of its real cells names a row there of the same patient.
_RESOLVED = 0.5
_MOST_COLUMNS = 12


class _Column:
    """A column that may hold keys. No schema need say so, since `preceding_visit_id` is seldom declared."""

    def __init__(self, member: Member, name: str) -> None:
        self.member, self.name = member, name

    @functools.cached_property
    def real(self) -> tuple[pa.Array, np.ndarray]:
        return numbered_values(self.member.study.tables[0], self.name)

    @functools.cached_property
    def synthetic(self) -> tuple[pa.Array, np.ndarray]:
        return numbered_values(self.member.study.tables[2], self.name)

    @property
    def identifies(self) -> bool:
        """Whether other rows could refer to a row by it."""
        keys = self.real[1][self.real[1] != NOBODY]
        return self.name == self.member.relation.key or len(np.unique(keys)) > (1 - FAULTS) * len(self.real[1])


def _columns(member: Member) -> list[_Column]:
    study, relation = member.study, member.relation
    counted = [
        feature.name
        for feature in study.features[: member.own]
        if feature.type.numeric and len(feature.knots) > len(study.real) / MOST_LEVELS and not (feature.knots % 1).any()
    ]
    named = dict.fromkeys([*relation.keys, *study.identifiers, *counted])
    kept = [name for name in named if name != relation.patient and name in study.tables[2].names]
    return [_Column(member, name) for name in kept[:_MOST_COLUMNS]]


def _resolve(column: _Column, key: _Column, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each filled cell with a patient: the patient, whether it names a row of theirs, and whether any row."""
    (words, cells), (keys, rows) = (own.synthetic if side else own.real for own in (column, key))
    patients, owners = column.member.owners(side), key.member.owners(side)
    filled, listed = (cells != NOBODY) & (patients != NOBODY), (rows != NOBODY) & (owners != NOBODY)
    wanted, patients = position(words, keys)[cells[filled]], patients[filled].astype(np.int64)
    found = np.isin(wanted, rows[listed])
    own = np.isin(patients * len(keys) + wanted, owners[listed].astype(np.int64) * len(keys) + rows[listed])
    return patients, own & found, found


def _by_patient(patients: np.ndarray, wrong: np.ndarray) -> Rate:
    return Rate(len(np.unique(patients[wrong])), len(np.unique(patients)))


def stray_keys(members: Sequence[Member]) -> Iterator[tuple[str, Flaw]]:
    columns = [column for member in members for column in _columns(member)]
    keys = [own for own in columns if (own.member.repeats or own.name == own.member.relation.key) and own.identifies]
    for column in columns:
        for key in (own for own in keys if own is not column and column.name != column.member.relation.key):
            if (position(column.real[0], key.real[0]) >= 0).mean() < _RESOLVED:
                continue
            real = _resolve(column, key, 0)
            if len(real[0]) and real[1].mean() >= _RESOLVED:
                yield from ((column.member.relation.name, flaw) for flaw in _strays(column, key, real))
                break


def _strays(column: _Column, key: _Column, real: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Iterator[Flaw]:
    sides, label = (real, _resolve(column, key, 2)), key.member.relation.label(key.name)
    foreign = [_by_patient(patients, found & ~own) for patients, own, found in sides]
    dangling = [_by_patient(patients, ~found) for patients, _, found in sides]
    remedy = "Declare it under `references`, or `drop` it."
    for rates, text in ((foreign, f"another patient's {label}"), (dangling, f"no {label} at all")):
        if verdict := broken(*rates):
            problem = f"{rates[1].patients} with a {column.name} have one that names {text}. {rates[0].few}."
            # A key that joins to nothing loses rows, in plain sight. One that joins to a stranger gives false ones.
            yield Flaw("key", verdict if rates is foreign else "review", [column.name], problem, remedy, rates[1].share)
