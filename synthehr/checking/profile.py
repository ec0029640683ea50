"""How a policy scores one table. Exact, and so for the custodian's eyes only."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from synthehr.css.policy import DIMENSIONS, Policy, load_policy
from synthehr.css.scoring import FIRST_RULE, Scorer
from synthehr.errors import SynthehrError
from synthehr.files import PathLike
from synthehr.io.dialect import Dialect
from synthehr.io.folders import DataSource, load_tables
from synthehr.io.table import length
from synthehr.records.extract import Extract
from synthehr.records.linking import trace
from synthehr.spec.declared import SchemaSource


@dataclass(frozen=True)
class Profile:
    """How a policy scores the patients. Each has the score of their highest-scoring row."""

    patients: int
    rules: dict[str, dict[str, int]]
    """For each rule that fired, the number of patients in each column that it fired in."""
    rule_patients: dict[str, int]
    """For each rule that fired, the number of patients in any column."""
    dimension_shares: dict[str, float]
    """Each dimension's share of all patients' summed scores."""
    score_range: tuple[float, float, float]
    """The lowest, median and highest CSS."""
    tiers: dict[str, int]
    """The number of patients in each tier."""


def sensitivity_profile(
    data: DataSource,
    *,
    policy: Policy | PathLike | None = None,
    schema: SchemaSource = None,
    patient_id: str | None = None,
    header_row: int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> Profile:
    """Count which of a policy's rules fire on the data, and how its patients spread over the tiers. Spends nothing.

    Args:
        data: A DataFrame or the path of a file, or a dictionary or folder of linked ones.
        policy: A sensitivity policy, or the path of one. By default the built-in one.
        schema: What is public: the path of a schema file or of SDV's metadata, or a dictionary of either shape.
        patient_id: The column with the patient key, or "none" if each row is a person. By default the schema's, or
            else one that is named like a key.
        header_row: The row with the column names, from 1. By default it is found, and checked.
        delimiter: The character between a text file's cells. By default a comma, semicolon, tab or bar.
        encoding: A text file's encoding. By default UTF-8, UTF-16 or Windows-1252.

    Returns:
        Exact counts, for the custodian alone.

    Raises:
        SynthehrError: If the data, the policy or the schema cannot be read, or there are no patients.
    """
    dialect = Dialect(header_row=header_row, delimiter=delimiter, encoding=encoding)
    extract = Extract.resolve(load_tables(data, dialect), schema, patient_id)
    patients = {name: owners.patients for name, owners in trace(extract).tables.items()}
    return _profile(extract, patients, extract.roles.scorers(load_policy(policy), None))


def _profile(extract: Extract, patients_of: Mapping[str, np.ndarray], scorers: Mapping[str, Scorer]) -> Profile:
    """`patients_of` numbers each row's patient, by table; rows with a negative number are left out."""
    patients = np.concatenate([patients_of[relation.name] for relation in extract.relations])
    policy, known = next(iter(scorers.values())).policy, patients >= 0
    if not known.any():
        raise SynthehrError("The table has no patients to score.")
    dimensions = []
    fired: dict[str, dict[str, list[np.ndarray]]] = {}
    for relation in extract.relations:
        table, scorer = extract.tables[relation.name], scorers[relation.name]
        for batch, owners in zip(table.batches, table.split(patients_of[relation.name]), strict=True):
            marks = scorer.row_marks(batch)
            dimensions.append(scorer.dimensions(marks, length(batch)))
            for column, found in marks.items():
                for mark in np.unique(found[(found >= FIRST_RULE) & (owners >= 0)]):
                    by_column = fired.setdefault(scorer.rule_names[mark], {})
                    by_column.setdefault(relation.label(column), []).append(owners[(found == mark) & (owners >= 0)])
    rows = np.concatenate(dimensions)[known]
    by_score = np.argsort(-policy.composite(rows), kind="stable")
    highest = rows[by_score[np.unique(patients[known][by_score], return_index=True)[1]]]
    scores, parts = policy.composite(highest), (highest * policy.weights.vector()).sum(axis=0)
    tiers = np.bincount(policy.tier_of(highest), minlength=len(policy.tiers))
    by_rule = {
        rule: {column: np.unique(np.concatenate(found)) for column, found in columns.items()}
        for rule, columns in fired.items()
    }
    return Profile(
        patients=len(highest),
        rules={rule: {column: len(found) for column, found in columns.items()} for rule, columns in by_rule.items()},
        rule_patients={
            rule: len(np.unique(np.concatenate(list(columns.values())))) for rule, columns in by_rule.items()
        },
        dimension_shares=dict(zip(DIMENSIONS, (parts / max(parts.sum(), 1e-12)).tolist(), strict=True)),
        score_range=(float(scores.min()), float(np.median(scores)), float(scores.max())),
        tiers={tier.name: int(size) for tier, size in zip(policy.tiers, tiers, strict=True)},
    )
