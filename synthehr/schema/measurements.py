"""Long tables of measurements, where one column says what another measures.

Each test gets a density of its own. The model sees only a value's rank among those of its test.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from synthehr.cells import names
from synthehr.errors import SynthehrError
from synthehr.privacy.questions import Noisy
from synthehr.privacy.views import Partition, Roundness, Source, Split
from synthehr.schema.fields import RANKS, Field, Schema
from synthehr.schema.kinds import Draft
from synthehr.schema.quantities import Quantity
from synthehr.schema.spelling import settle_precision
from synthehr.schema.survey import Survey
from synthehr.schema.vocabulary import Vocabulary
from synthehr.sensitivity.scoring import Scorer

# Shares of a table's budget for precision, the first grid, each closer look, and the last count.
_PRECISION_SHARE, _GRID_SHARE, _ZOOM_SHARE, _COUNTS_SHARE = 0.03, 0.08, 0.04, 0.08
_ZOOMS = 2
# Further tests share one density, which keeps the fit to seconds.
_MOST_TESTS = 100
# A rare test's rows count for more, by this power of its rarity; a patient's own are then clipped together.
_BOOST_POWER = 0.7
# Rows of each rank that every test is taken to have besides those drawn, for tests that are seldom drawn.
_EVEN_ROWS = 2


def find_measurements(drafts: Sequence[Draft]) -> dict[str, str]:
    """For each column of values, the one that names its tests. Call it once the kinds are settled."""
    values, label = names.measurement([d.name for d in drafts if d.kind in ("number", "category")]) or ([], "")
    numbers = {draft.name: draft for draft in drafts if draft.kind == "number"}
    found = {name: label for name in values if name in numbers and not numbers[name].declared.bins}
    found |= {draft.name: draft.declared.per for draft in drafts if draft.declared.per}
    for draft in (draft for draft in drafts if draft.name in found.values()):
        if draft.kind not in ("number", "category", "diagnosis"):
            raise SynthehrError(f"`per` needs {draft.name!r} to be a category; declare its kind.")
        draft.kind = "category" if draft.kind == "number" else draft.kind
    return found


def split_by_test(survey: Survey, schema: Schema, draft: Draft, test: str, scorer: Scorer) -> Schema:
    column, per = next(column for column in schema.columns if column.name == draft.name), schema.field_of(test)
    if not column.fields or per is None or schema.fields[column.fields[0]].view.source.since:
        return schema
    general, labels = schema.fields[column.fields[0]], schema.fields[per]
    mass = np.array(labels.mass)
    own = 1 + np.argsort(-mass[1 : 1 + len(labels.view.words)], kind="stable")[:_MOST_TESTS]
    own = own[mass[own] > 0]
    groups = np.full(len(mass), len(own))
    groups[own] = np.arange(len(own))
    sizes = np.maximum(np.bincount(groups, mass, len(own) + 1), labels.sigma)
    by = labels.view.model_copy(update={"merged": tuple(groups.tolist())})
    split = Split(
        by=by, views=(), boosts=tuple((sizes.max() / sizes) ** _BOOST_POWER * min(2, mass.sum() / sizes.max()))
    )
    parts = [_ranked(part or general) for part in _densities(survey, split, draft, general, scorer)]
    decimals = max(round(-np.log10(part.view.source.step)) for part in parts)
    column = column.model_copy(update={"per": per, "groups": by.merged, "parts": tuple(parts), "decimals": decimals})
    ranks = Partition(source=general.view.source, cuts=tuple(range(1, RANKS)), merged=(0, *range(RANKS)))
    # Ranks are even by design, so they need no count; the wide sigma lets pair tables correct them for ties.
    even = (0, *[mass.sum() / RANKS] * RANKS)
    field = Field(view=ranks, mass=even, sigma=mass.sum() / RANKS / 4, rules=("",) * RANKS, high=RANKS, ranked=True)
    return schema.model_copy(
        update={
            "columns": tuple(column if own.name == column.name else own for own in schema.columns),
            "fields": tuple(field if own is general else own for own in schema.fields),
        }
    )


def _densities(survey: Survey, split: Split, draft: Draft, general: Field, scorer: Scorer) -> list[Field | None]:
    def ask(views: Sequence[Partition | Roundness], share: float) -> list[Noisy]:
        (answer,) = survey.gate.sums(
            "schema", [split.model_copy(update={"views": tuple(views)})], [survey.whole(share)]
        )
        ends = np.cumsum([view.size for view in views])
        return [Noisy(values, answer.sigma) for values in np.split(answer.values, ends[:-1])]

    def look(views: Sequence[Partition], share: float) -> None:
        for quantity, view, answer in zip(quantities, views, ask(views, share), strict=True):
            quantity.update(view, answer)

    source: Source = general.view.source
    quantities = []
    for votes in ask([Roundness(source=source)] * len(split.boosts), _PRECISION_SHARE):
        own = replace(draft, looks=draft.looks * 0, details=dict(draft.details), sources=[source], roundness=votes)
        settle_precision(own, unseen=draft.details["decimals"])
        words = {word: word for word in general.view.words}
        quantities.append(Quantity(Vocabulary(own, own.sources[0], words), sharp=False))
    look([quantity.view() for quantity in quantities], _GRID_SHARE)
    for _ in range(_ZOOMS):
        if any(quantity.crowded for quantity in quantities):
            sigma = survey.whole(_ZOOM_SHARE) ** -0.5
            look([q.zoom(sigma) if q.crowded else q.view() for q in quantities], _ZOOM_SHARE)
    look([quantity.final_view(survey.whole(_COUNTS_SHARE) ** -0.5) for quantity in quantities], _COUNTS_SHARE)
    return [quantity.field(scorer) for quantity in quantities]


def _ranked(field: Field) -> Field:
    """The field with the tenths of its mass as levels. Blanks and words come lowest."""
    mass = np.array(field.mass)
    tenths = ((np.cumsum(mass) - mass / 2) / mass.sum() * RANKS).astype(int).clip(0, RANKS - 1)
    return field.model_copy(update={"view": field.view.model_copy(update={"merged": tuple(tenths.tolist())})})


def with_drawn_ranks(schema: Schema, levels: np.ndarray) -> Schema:
    """Note how the model's own rows spread over each test's ranks, so that decoding can even that out."""
    columns = []
    for column in schema.columns:
        if column.per is not None:
            tests = schema.fields[column.per]
            counts = np.full((tests.view.size, RANKS), _EVEN_ROWS)
            np.add.at(counts, (levels[column.per], levels[column.fields[0]]), 1)
            by_group = np.full((len(column.parts), RANKS), 1e-9)
            np.add.at(by_group, list(column.groups), counts[tests.levels] * np.array(tests.mass)[:, None])
            below = np.cumsum(np.column_stack([0 * by_group[:, 0], by_group]), axis=1)
            column = column.model_copy(update={"ranks": tuple(map(tuple, (below / below[:, -1:]).tolist()))})
        columns.append(column)
    return schema.model_copy(update={"columns": tuple(columns)})
