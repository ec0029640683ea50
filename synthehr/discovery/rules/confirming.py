"""The noisy count of exceptions that decides whether a suggested rule holds."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from synthehr.privacy.answers import FIRM, SIGNIFICANT
from synthehr.privacy.gate import Gate
from synthehr.records.queries import Exceptions, Rule

# A row that breaks false candidates counts for less against the others, so each round drops those that clearly fail.
_ROUNDS = (0.15, 0.2, 0.65)
# No rule is adopted on a count so noisy that more than this share of patients could break it unseen.
_UNSEEN_SHARE = 0.02
# Exceptions may be up to three sigmas, but no more than this share of those that chance would give. A false rule
# does more harm than a missed one.
_OF_CHANCE = 1 / 40
# This share of them is taken for faults in the data.
_FAULTS = 0.002
# The exceptions that chance must give, in sigmas. A rule that decides a whole column needs so many that
# a fifth of them would surely show.
TO_FORBID, TO_COMPUTE = 14, 35
# So many sigmas of exceptions are always allowed. Of two rules that both hold, one with more gives way.
_SHOWING = 1.5

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, eq=False)
class Candidate(Generic[T_co]):
    rule: Rule
    by_chance: float
    """The exceptions that there would be if the columns were independent."""
    effect: T_co
    """What is enforced if it holds."""
    needs: float = TO_COMPUTE


def can_confirm(cost: float, total: float) -> bool:
    return bool(SIGNIFICANT * cost**-0.5 < _UNSEEN_SHARE * total)


def confirm(
    gate: Gate,
    cost: float,
    candidates: Sequence[Candidate[T_co]],
    thin: Callable[[list[Candidate[T_co]]], list[Candidate[T_co]]] = list,
    faults: float = _FAULTS,
) -> list[Candidate[T_co]]:
    """Those that hold, in their order, but last those with exceptions that show.

    `thin` picks the ones that are still needed for the last round. Nothing is spent unless one could be confirmed.
    """
    alive = [own for own in candidates if own.by_chance > own.needs * cost**-0.5]
    means, spent = dict.fromkeys(alive, 0.0), 0.0
    for number, share in enumerate(_ROUNDS, start=1):
        last = number == len(_ROUNDS)
        if not (alive := thin(alive) if last else alive):
            return []
        (answer,) = gate.sums("rules", [Exceptions(tuple(own.rule for own in alive))], [share * cost])
        spent += share
        passed = []
        for own, count in zip(alive, answer.values, strict=True):
            means[own] += (count - means[own]) * share / spent
            # The mean is the sharper, but its earlier rounds may have counted too little.
            excess = np.array([count, means[own]]) - faults * own.by_chance
            sigmas = np.array([answer.sigma, (spent * cost) ** -0.5])
            most = np.clip(_OF_CHANCE * own.by_chance / sigmas[1], _SHOWING, SIGNIFICANT) if last else FIRM
            passed.append((excess < most * sigmas).all())
        alive = list(itertools.compress(alive, passed))
    return sorted(alive, key=lambda own: max(means[own], _SHOWING * cost**-0.5))
