"""Long tables of measurements, where one column says what another measures.

Each test gets a density of its own. The model sees only a value's rank among those of its test.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from synthehr import shares
from synthehr.cells import names
from synthehr.columns.column import ColumnSpec
from synthehr.columns.kind import Source
from synthehr.css.scoring import Scorer
from synthehr.discovery.analyst import Analyst
from synthehr.discovery.kinds import settle_precision
from synthehr.discovery.quantities import DensityFit
from synthehr.discovery.vocabulary import Vocabulary
from synthehr.errors import SynthehrError
from synthehr.privacy.answers import Noisy
from synthehr.records.views import Partition, Roundness, Split
from synthehr.schema.fields import RANKS, Field, PerTest, Schema

_ZOOMS = 2
# Further tests get no values, which keeps the fit to seconds.
_MOST_TESTS = 100
# A rare test's rows count for more, by this power of its rarity; a patient's own are then clipped together.
_BOOST_POWER = 0.7
# Rows of each rank that every test is taken to have besides those drawn, for tests that are seldom drawn.
_EVEN_ROWS = 2


def find_measurements(specs: Sequence[ColumnSpec]) -> dict[str, str]:
    """For each column of values, the one that names its tests. Call it once the kinds are settled."""
    plain = [spec for spec in specs if spec.modelled and (spec.type.numeric or not spec.type.ordered)]
    values, label = names.measurement([spec.name for spec in plain if not spec.type.coded]) or ([], "")
    found = {spec.name: label for spec in plain if spec.name in values and spec.type.numeric and not spec.declared.bins}
    found |= {spec.name: spec.declared.per for spec in specs if spec.declared.per}
    for spec in (spec for spec in specs if spec.name in found.values()):
        if all(spec is not other for other in plain):
            raise SynthehrError(f"`per` needs {spec.name!r} to be a category; declare its kind.")
        spec.kind = "category" if spec.type.numeric else spec.kind
    return found


def split_by_test(analyst: Analyst, schema: Schema, spec: ColumnSpec, test: str, scorer: Scorer) -> Schema:
    column, per = next(column for column in schema.columns if column.name == spec.name), schema.field_of(test)
    if not column.fields or per is None or schema.fields[column.fields[0]].view.source.since:
        return schema
    general, labels = schema.fields[column.fields[0]], schema.fields[per]
    mass = np.array(labels.mass)
    own = 1 + np.argsort(-mass[1 : 1 + len(labels.view.words)], kind="stable")[:_MOST_TESTS]
    own = own[mass[own] > 0]
    groups = np.full(len(mass), len(own))
    groups[own] = np.arange(len(own))
    further = np.setdiff1d(1 + np.flatnonzero(mass[1 : 1 + len(labels.view.words)]), own)
    groups[further] = len(own) + 1
    sizes = np.maximum(np.bincount(groups, mass, len(own) + 1), labels.sigma)
    by = labels.view.model_copy(update={"merged": tuple(groups.tolist())})
    split = Split(
        by=by, views=(), boosts=tuple((sizes.max() / sizes) ** _BOOST_POWER * min(2, mass.sum() / sizes.max()))
    )
    # Another test's scale would give impossible results, so a test with no density of its own has none.
    found = _densities(analyst, split, spec, general, scorer)[: len(own) + 1] + [None] * bool(len(further))
    empty = (0,) * (len(general.view.words) + 1)
    view = Partition(source=general.view.source, words=general.view.words, merged=(0, *empty))
    blank = Field(view=view, mass=(1, *empty), sigma=1, rules=(None,), high=1)
    parts = [_ranked(part) if part else blank for part in found]
    decimals = max(round(-np.log10(part.view.source.step)) for part in [part for part in found if part] or [general])
    column = column.model_copy(update={"per": per, "decimals": decimals})
    ranks = Partition(source=general.view.source, cuts=tuple(range(1, RANKS)), merged=(0, *range(RANKS)))
    # Ranks are even by design, so they need no count; the wide sigma lets two-way marginals correct them for ties.
    even = (0, *[mass.sum() / RANKS] * RANKS)
    field = Field(view=ranks, mass=even, sigma=mass.sum() / RANKS / 4, rules=("",) * RANKS, high=RANKS, ranked=True)
    return schema.model_copy(
        update={
            "columns": tuple(column if own.name == column.name else own for own in schema.columns),
            "fields": tuple(field if own is general else own for own in schema.fields),
            "per_test": schema.per_test
            | {column.name: PerTest(groups=tuple(groups.tolist()), parts=tuple(parts), boosts=split.boosts)},
        }
    )


def _densities(analyst: Analyst, split: Split, spec: ColumnSpec, general: Field, scorer: Scorer) -> list[Field | None]:
    def ask(views: Sequence[Partition | Roundness], share: float) -> list[Noisy]:
        (answer,) = analyst.gate.sums(
            "schema", [split.model_copy(update={"views": tuple(views)})], [analyst.whole(share)]
        )
        return answer.parts([view.size for view in views])

    source: Source = general.view.source
    quantities = []
    for votes in ask([Roundness(source=source)] * len(split.boosts), shares.TEST_PRECISION):
        own = replace(spec, formats=spec.formats * 0, details=dict(spec.details), sources=[source], roundness=votes)
        settle_precision(own)
        words = {word: word for word in general.view.words}
        quantities.append(DensityFit(Vocabulary(own, own.sources[0], words), sharp=False))
    refine_together(quantities, ask, lambda share: analyst.whole(share) ** -0.5)
    return [quantity.field(scorer) for quantity in quantities]


def refine_together(
    quantities: Sequence[DensityFit],
    ask: Callable[[Sequence[Partition], float], list[Noisy]],
    sigma: Callable[[float], float],
) -> None:
    """Count several tests in ever finer bins. `ask` takes a view of each and a share, whose noise is `sigma`."""

    def measure(views: Sequence[Partition], share: float) -> None:
        for quantity, view, answer in zip(quantities, views, ask(views, share), strict=True):
            quantity.update(view, answer)

    measure([quantity.view() for quantity in quantities], shares.TEST_GRID)
    for _ in range(_ZOOMS):
        if any(quantity.crowded for quantity in quantities):
            measure([q.zoom(sigma(shares.TEST_ZOOM)) if q.crowded else q.view() for q in quantities], shares.TEST_ZOOM)
    measure([quantity.final_view(sigma(shares.TEST_ONE_WAY)) for quantity in quantities], shares.TEST_ONE_WAY)


def _ranked(field: Field) -> Field:
    """The field with the tenths of its mass as levels. Blanks and words come lowest."""
    mass = np.array(field.mass)
    tenths = ((np.cumsum(mass) - mass / 2) / mass.sum() * RANKS).astype(int).clip(0, RANKS - 1)
    return field.model_copy(update={"view": field.view.model_copy(update={"merged": tuple(tenths.tolist())})})


def with_drawn_ranks(schema: Schema, levels: np.ndarray) -> Schema:
    """Note how the model's own rows spread over each test's ranks, so that decoding can even that out."""
    found = {}
    for column in schema.columns:
        if column.per is not None:
            tests, own = schema.fields[column.per], schema.per_test[column.name]
            counts = np.full((tests.view.size, RANKS), _EVEN_ROWS)
            np.add.at(counts, (levels[column.per], levels[column.fields[0]]), 1)
            by_group = np.full((len(own.parts), RANKS), 1e-9)
            np.add.at(by_group, list(own.groups), counts[tests.levels] * np.array(tests.mass)[:, None])
            below = np.cumsum(np.column_stack([0 * by_group[:, 0], by_group]), axis=1)
            found[column.name] = own.model_copy(update={"ranks": tuple(map(tuple, (below / below[:, -1:]).tolist()))})
    return schema.model_copy(update={"per_test": found})
