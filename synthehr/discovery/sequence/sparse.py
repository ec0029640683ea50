"""Densities of a wide table's sparse tests, with weights of their own.

Under the table's cap, a patient's three troponins would count as three of their 64 rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from synthehr import shares
from synthehr.css.scoring import Scorer
from synthehr.discovery.analyst import Analyst
from synthehr.discovery.kinds import settle_precision
from synthehr.discovery.quantities import DensityFit
from synthehr.discovery.sequence.measurements import refine_together
from synthehr.discovery.vocabulary import Vocabulary
from synthehr.privacy.answers import Noisy
from synthehr.records.series.queries import FilledCells, blank_bins
from synthehr.records.views import Partition, Roundness
from synthehr.schema.fields import Field
from synthehr.schema.series import SPARSE_CAP

# A column is sparse if it is filled in less than this share of the rows.
_SPARSE = 0.3
# A rare test counts for more, by this power of its rarity and at most so much.
_RARITY, _MOST_BOOST = 0.7, 12.0
# A patient's tests are clipped at this many times the root mean square of their norm.
_HEADROOM = 1.5


def count_sparse(analyst: Analyst, vocabularies: Sequence[Vocabulary], scorer: Scorer) -> dict[str, Field | None]:
    """The fields of those columns that are sparse, by name. None if no value was found."""
    numbers = [own for own in vocabularies if _may_be_a_test(own, analyst.total)]
    views = [Partition(source=own.source, words=tuple(sorted(own.words.values()))) for own in numbers]
    answers = analyst.vote(views, shares.SPARSE_ROWS * len(views) / analyst.width, sharpness=3)
    blanks = [np.where(blank_bins(view), answer.significant(), 0) for view, answer in zip(views, answers, strict=True)]
    chosen = [place for place, own in enumerate(blanks) if own.sum() > (1 - _SPARSE) * answers[place].values.sum()]
    if not chosen:
        return {}
    part = min(1, shares.SPARSE_TESTS * len(chosen) / analyst.width)
    boosts, limit = np.ones(len(chosen)), float(np.sqrt(len(chosen) / 4).clip(1))

    def ask(asked: Sequence[Partition | Roundness], share: float) -> list[Noisy]:
        query = FilledCells(tuple(asked), tuple(boosts), SPARSE_CAP, limit, bound=limit)
        (answer,) = analyst.gate.sums("schema", [query], [analyst.whole(share * part)])
        return answer.parts([view.size for view in asked])

    def with_blanks(asked: Sequence[Partition], share: float) -> list[Noisy]:
        found = ask(asked, share)
        for answer, blank in zip(found, (blanks[place] for place in chosen), strict=True):
            answer.values[: len(blank)] = np.where(blank > 0, blank + 100 * answer.sigma, answer.values[: len(blank)])
        return found

    weights = ask([views[place] for place in chosen], shares.SPARSE_WEIGHTS)
    having = np.array([max(own.values[-1], 2 * own.sigma) for own in weights])
    boosts = np.minimum((having.max() / having) ** _RARITY, _MOST_BOOST)
    limit = _HEADROOM * float(np.sqrt(boosts**2 @ having / analyst.total / 2)) + boosts.max() / 8
    quantities = []
    for place, votes in zip(
        chosen, ask([Roundness(source=numbers[p].source) for p in chosen], shares.TEST_PRECISION), strict=True
    ):
        numbers[place].spec.roundness = votes
        settle_precision(numbers[place].spec)
        quantities.append(DensityFit(replace(numbers[place], source=numbers[place].spec.sources[0], spikes={}), False))
    refine_together(quantities, with_blanks, lambda share: limit * analyst.whole(share * part) ** -0.5)
    return {
        numbers[place].spec.name: (field := quantity.field(scorer)) and _in_rows(field, blanks[place], answers[place])
        for place, quantity in zip(chosen, quantities, strict=True)
    }


def _may_be_a_test(vocabulary: Vocabulary, total: float) -> bool:
    spec = vocabulary.spec
    plain = spec.type.numeric and len(spec.sources) == 1 and not (vocabulary.source.since or vocabulary.listed)
    return plain and not (spec.labels or spec.leads or spec.declared.bins) and spec.filled < 1.5 * _SPARSE * total


def _in_rows(field: Field, blanks: np.ndarray, rows: Noisy) -> Field:
    """The field with its counts on the scale of the table's rows."""
    filled = max(rows.values[~field.blank_bins[: len(blanks)]].sum(), rows.sigma / 2)
    mass = field.filled_mass * filled / max(field.filled_mass.sum(), 1e-9)
    mass[: len(blanks)] += blanks
    # A level needs some mass, even if it is a kind of blank that only the first count saw.
    return field.model_copy(
        update={"mass": tuple(np.maximum(mass, 1e-6 * np.sign(field.mass)).tolist()), "sigma": rows.sigma}
    )
