"""The first queries of a fit: which parts of which tables to learn, and how much one patient may count in each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from synthehr import shares
from synthehr.columns.kind import Source
from synthehr.privacy.answers import FIRM
from synthehr.records.views import Partition, rows_in
from synthehr.spec.layout import Relation
from synthehr.spec.parts import Part, parts_of

if TYPE_CHECKING:
    from synthehr.privacy.gate import Gate

# A few duplicated records do not make a table of visits.
_DUPLICATES = 0.02
# A table with one row each lists the patients if it has about as many as the fullest table.
_COVERAGE = 0.7
_CAPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
# A cap need not cover more than this share of patients, and must leave this share of their weight. Sampling
# undoes the cap's tilt, so a low one costs only precision about long histories.
_COVERED, _WEIGHT_LEFT = 0.95, 0.4
# A table lowers its cap until it has this many times the patients that it needs.
COMFORTABLE = 10


@dataclass(frozen=True)
class ContributionBounds:
    patient_table: str | None
    """The table with one row for each patient, if there is one."""
    caps: dict[str, int]
    """For every other part that is learned."""
    portions: dict[str, float] = field(default_factory=dict, compare=False)
    """Each learned part's share of its table's budget. A table's parts stand together, the fullest first."""
    missed: tuple[Part, ...] = field(default=(), compare=False)
    """The parts that have rows, but too few to learn."""

    def parent(self, part: Part) -> str | None:
        return self.patient_table if part.parent is None else part.parent


def _rows(table: int, cuts: Sequence[int]) -> Partition:
    return Partition(source=Source(column=rows_in(table), kind="number"), cuts=tuple(cuts))


def choose_bounds(gate: "Gate", relations: Sequence[Relation], patients: float, needed: float) -> ContributionBounds:
    """`needed` is the weight of rows that each table should keep, to be learned well."""

    def ask(views: Sequence[Partition], share: float) -> list[tuple[np.ndarray, float]]:
        # A count needs no more than a thousandth of the patients in precision.
        cost = min(share * gate.left / math.sqrt(max(len(views), 1)), (1000 / patients) ** 2)
        return [(answer.values[2:], answer.sigma) for answer in gate.sums("histories", views, [cost] * len(views))]

    parts = parts_of(relations)
    answers = ask([_rows(place, (1, 2)) for place in range(len(parts))], shares.REPEATED_KEYS)
    tallies = [(once, more, sigma) for (once, more), sigma in answers]
    patient_table = choose_patient_table(relations, tallies)
    held = [max(once + more, 1) for once, more, _ in tallies]
    # Each of these is the sum of two noisy counts.
    seen = {part: own for part, own in zip(parts, held, strict=True) if own > FIRM * math.sqrt(2) * answers[0][1]}
    portions = _portions(parts, seen, needed / COMFORTABLE)
    repeated = [place for place, tally in enumerate(tallies) if parts[place].name in portions and _repeats(*tally)]
    caps = {name: 1 for name in portions if name != patient_table}
    views = [_rows(place, (1, *(cap + 1 for cap in _CAPS))) for place in repeated]
    for place, (counts, _) in zip(repeated, ask(views, shares.CONTRIBUTION_BOUNDS), strict=True):
        caps[parts[place].name] = _cap(counts[:-1] / held[place], max(_WEIGHT_LEFT, needed / held[place]))
    return ContributionBounds(patient_table, caps, portions, tuple(own for own in seen if own.name not in portions))


def _portions(parts: Sequence[Part], seen: Mapping[Part, float], fewest: float) -> dict[str, float]:
    """`seen` are the noisy numbers of patients that noise cannot explain, and `fewest` those that a table needs."""
    portions: dict[str, float] = {}
    for table in dict.fromkeys(part.relation.name for part in parts):
        possible = [part for part in parts if part.relation.name == table and part.parent in (None, *portions)]
        fullest, *others = sorted(possible, key=lambda part: -seen.get(part, 0))
        claims = {fullest.name: seen.get(fullest, 1) ** shares.PART_POWER}
        for part in (part for part in others if part in seen):
            claim = seen[part] ** shares.PART_POWER
            if seen[part] * math.sqrt(claim / (claim + sum(claims.values()))) > fewest:
                claims[part.name] = claim
        portions |= {name: claim / sum(claims.values()) for name, claim in claims.items()}
    return portions


def _repeats(once: float, more: float, sigma: float) -> bool:
    return more > max(FIRM * sigma, _DUPLICATES * (once + more))


def choose_patient_table(relations: Sequence[Relation], tallies: Sequence[tuple[float, float, float]]) -> str | None:
    """`tallies` are each table's patients with one row and with more, and their noise. Further parts may follow."""
    fullest = max(once + more for once, more, _ in tallies)
    # A table of deaths must not stand in for a table of patients that has a row for each stay.
    named = any(relation.lists_patients for relation in relations)
    candidates = [
        (once + more, relation.name)
        for relation, (once, more, sigma) in zip(relations, tallies, strict=False)
        if relation.parent is None and not _repeats(once, more, sigma)
        if (relation.lists_patients if named else len(relations) == 1 or once + more > _COVERAGE * fullest)
    ]
    return max(candidates)[1] if candidates else None


def _cap(parts: np.ndarray, weight_left: float) -> int:
    """`parts` are the shares of the patients with up to each cap's rows, and more than the one before."""
    caps, covered = np.array(_CAPS), np.cumsum(parts)
    weights = np.cumsum(parts * (caps + np.append(0, caps[:-1]) + 1) / 2) / caps + 1 - covered
    enough = (covered[:-1] >= _COVERED) | (weights[1:] < weight_left)
    return int(caps[np.append(enough, True).argmax()])
