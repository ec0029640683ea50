"""Which patient each row of an extract belongs to. No patient's rows decide that for another's."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from synthehr.css.scoring import Scorer
from synthehr.errors import SynthehrError
from synthehr.io.table import Table
from synthehr.privacy.noise import SecretStream
from synthehr.records.extract import Extract
from synthehr.records.patients import NOBODY, patient_index
from synthehr.spec.layout import Relation
from synthehr.spec.parts import parts_of

HOLDOUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Owners:
    """For each row of a table. NOBODY marks a blank key, or a key that names no row."""

    patients: np.ndarray
    parents: np.ndarray | None = None
    """The row in the parent table; None if the parent is the patient. A row can have a patient and no parent."""


def numbered(columns: Sequence[tuple[Table, str]]) -> list[np.ndarray]:
    """Numbers for the keys in several columns, equal wherever the keys are."""
    stacked = Table(("key",), [{"key": batch[name]} for table, name in columns for batch in table.batches])
    return np.split(patient_index(stacked, "key"), np.cumsum([len(table) for table, _ in columns])[:-1])


class Traced(NamedTuple):
    tables: dict[str, Owners]
    parts: dict[str, Owners]
    """Each has an entry for every row of its table, with NOBODY for the rows of other parts."""


def link(extract: Extract) -> dict[str, Owners]:
    """Each table's main part: the rows that can be joined to every table above theirs."""
    parts = trace(extract).parts
    return {relation.name: parts[relation.name] for relation in extract.relations}


def trace(extract: Extract) -> Traced:
    if extract.patient_id is None:
        rows = {name: Owners(np.arange(len(table))) for name, table in extract.tables.items()}
        return Traced(rows, rows)
    keyed = {r.name: (extract.tables[r.name], r.patient) for r in extract.relations if r.patient is not None}
    named = dict(zip(keyed, numbered(list(keyed.values())), strict=True))
    tables: dict[str, Owners] = {}
    parts: dict[str, Owners] = {}
    every_part = parts_of(extract.relations)
    for relation in extract.relations:
        table, own = extract.tables[relation.name], named.get(relation.name)
        patients, unplaced = np.full(len(table), NOBODY), np.ones(len(table), dtype=bool)
        divided = (part for part in every_part if part.relation.name == relation.name)
        for key, alike in itertools.groupby(divided, key=lambda part: part.relation.foreign_key):
            found = None
            for part in alike:
                found = found or _follow(extract, part.relation, tables, own, unplaced)
                inside = unplaced & (found.patients != NOBODY)
                if part.parent is not None:
                    inside &= np.append(parts[part.parent].patients, NOBODY)[found.parents] != NOBODY
                parts[part.name] = Owners(np.where(inside, found.patients, NOBODY), found.parents)
                patients, unplaced = np.where(inside, found.patients, patients), unplaced & ~inside
            if own is None and unplaced.any():
                # Whether a key dangles depends on other patients' rows. That it is blank does not.
                unplaced &= patient_index(table, key) == NOBODY
        tables[relation.name] = Owners(patients, parts[relation.name].parents)
    return Traced(tables, parts)


def _follow(
    extract: Extract, relation: Relation, tables: Mapping[str, Owners], own: np.ndarray | None, wanted: np.ndarray
) -> Owners:
    """The owners that the relation's foreign key gives, or its patient key, if any row is `wanted`."""
    if relation.parent is None:
        assert own is not None
        return Owners(own)
    if not wanted.any():
        return Owners(*np.full((2, len(wanted)), NOBODY))
    return _adopt(extract, relation, tables[relation.parent].patients, own)


def _adopt(extract: Extract, relation: Relation, above: np.ndarray, own: np.ndarray | None) -> Owners:
    """`above` are the patients of the parent table's rows, and `own` those that the rows name themselves."""
    parent = next(other for other in extract.relations if other.name == relation.parent)
    assert parent.key is not None and relation.foreign_key is not None
    offered, wanted = numbered(
        [(extract.tables[parent.name], parent.key), (extract.tables[relation.name], relation.foreign_key)]
    )
    if own is not None:
        # Matching within a patient lets visits be numbered 1, 2, 3 for each.
        parents = first_match(offered, above, wanted, own)
    else:
        anyone = np.where(above == NOBODY, NOBODY, 0)
        firsts = first_match(offered, anyone, offered, anyone)
        if (above != above[firsts])[firsts != NOBODY].any():
            raise SynthehrError(
                f"In {parent.name!r}, one value of {parent.key!r} belongs to several patients, so the rows of "
                f"{relation.name!r} have no clear owner. Make it unique, or add the patient key to {relation.name!r}."
            )
        parents = first_match(offered, anyone, wanted, np.zeros(len(wanted), dtype=np.int64))
    return Owners(np.append(above, NOBODY)[parents], parents)


def first_match(offered: np.ndarray, theirs: np.ndarray, wanted: np.ndarray, own: np.ndarray) -> np.ndarray:
    """For each `wanted` key of an `own` patient, the first row that has it `offered` and is `theirs`, or NOBODY."""
    rows = np.flatnonzero((offered != NOBODY) & (theirs != NOBODY))
    patients = int(max(theirs.max(initial=0), own.max(initial=0))) + 1
    keys, first = np.unique(offered[rows].astype(np.int64) * patients + theirs[rows], return_index=True)
    wanted = np.where((wanted == NOBODY) | (own == NOBODY), NOBODY, wanted.astype(np.int64) * patients + own)
    at = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, NOBODY)[at] == wanted, np.append(rows[first], NOBODY)[at], NOBODY)


def head_count(owners: Mapping[str, Owners]) -> int:
    """One more than the highest number of a patient. Some numbers may be unused."""
    return max(int(own.patients.max(initial=NOBODY)) for own in owners.values()) + 1


def patient_tiers(extract: Extract, owners: Mapping[str, Owners], scorers: Mapping[str, Scorer]) -> np.ndarray:
    """For each patient, the strictest tier among their rows in all the tables that have a scorer."""
    tiers = np.zeros(head_count(owners) + 1, dtype=np.uint8)
    for name in (name for name in extract.tables if name in scorers):
        by_row = np.concatenate([scorers[name].tiers(batch).astype(np.uint8) for batch in extract.tables[name].batches])
        np.maximum.at(tiers, owners[name].patients, by_row)
    return tiers[:NOBODY]


def hold_out(extract: Extract) -> tuple[Extract, Extract]:
    """Training rows and held-out rows, by an independent secret coin for each patient.

    A row with no patient stays with the training rows, where the fit leaves it out and says so.
    """
    owners = trace(extract).tables
    held = np.append(SecretStream().uniform(head_count(owners)) <= HOLDOUT_SHARE, False)
    kept = extract.filter({name: ~held[own.patients] for name, own in owners.items()})
    return kept, extract.filter({name: held[own.patients] for name, own in owners.items()})
