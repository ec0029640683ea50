"""Membership attacks on whole patients. A history can give a patient away though each of its rows is common."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from synthehr.columns.kind import Source
from synthehr.evaluation.family import Member, everyone
from synthehr.evaluation.features import quantity_feature
from synthehr.evaluation.figures import Unavailable
from synthehr.evaluation.risk.assessment import NEIGHBOURS
from synthehr.evaluation.risk.membership import Membership, attack_scores, membership
from synthehr.evaluation.risk.neighbours import nearest
from synthehr.evaluation.risk.targets import MOST_TARGETS, choose_targets
from synthehr.evaluation.risk.verdict import Finding
from synthehr.evaluation.study import Rows, Study
from synthehr.storage.certificate import Certificate

# A column of categories gives the shares of this many of its values. Far fewer axes already tell patients apart.
_COMMON_VALUES, _MOST_AXES = 8, 200


def _axes(member: Member, side: int, patients: np.ndarray) -> Iterator[np.ndarray]:
    """A patient's number of rows, mean of each quantity, and share of each common value."""
    rows, owners = member.study.sides[side], np.searchsorted(patients, member.patients[side])

    def mean(values: np.ndarray) -> np.ndarray:
        known = ~np.isnan(values)
        counts = np.bincount(owners, known, len(patients))
        sums = np.bincount(owners[known], values[known], len(patients))
        # Rounding makes the mean of a copied history the same in whatever order its rows come.
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan).round(9)

    yield np.bincount(owners, minlength=len(patients)).astype(float)
    for place, feature in enumerate(member.study.features[: member.own]):
        values = rows.values[:, place]
        if feature.ordered:
            yield mean(np.where(np.isnan(values), np.nan, feature.rank(values)))
        else:
            for value in range(min(len(feature.labels) - 1, _COMMON_VALUES)):
                yield mean((values == value).astype(float))


def _summaries(members: Sequence[Member], rng: np.random.Generator) -> Study:
    sides = []
    for side in range(3):
        patients = everyone(members, side)
        most = _MOST_AXES // len(members) + 1
        axes = [axis for member in members for _, axis in zip(range(most), _axes(member, side, patients), strict=False)]
        tiers, order = np.zeros(len(patients), dtype=int), rng.permutation(len(patients))
        for member in members:
            tiers[np.searchsorted(patients, member.patients[side])] = member.study.sides[side].tiers
        sides.append(Rows(np.array(axes).T[order], np.arange(len(order)), tiers[order], order))
    pooled = np.vstack([sides[0].values, sides[1].values]).T
    features = tuple(
        quantity_feature(str(place), Source(column=str(place), kind="number"), values)
        for place, values in enumerate(pooled)
    )
    return replace(members[0].study, features=features, real=sides[0], holdout=sides[1], synthetic=sides[2])


def attack_patients(
    members: Sequence[Member], certificate: Certificate | None, rng: np.random.Generator
) -> tuple[Membership, list[Finding], list[str]]:
    """The section, the findings to judge, and the doubts that rule out `pass`."""
    study = _summaries(members, rng)
    try:
        targets = choose_targets(study, MOST_TARGETS)
    except Unavailable as why:
        return Membership(None, str(why)), [], [f"no attack on whole patients could run: {why}"]
    synthetic, reference = (
        nearest(study, targets.values, pool, range(len(study.features)), NEIGHBOURS)
        for pool in (targets.synthetic, targets.reference)
    )
    scores = attack_scores(study, targets, synthetic, reference, rng)
    section, findings = membership(study, targets, scores, reference, certificate)
    return section, [replace(finding, name=f"whole patients: {finding.name}") for finding in findings], []
