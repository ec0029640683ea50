"""The rows of one table below some drawn parents: each sequence's series first, then the chain's other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from synthehr.models.codes.draw import with_codes
from synthehr.models.mixture import Allowed
from synthehr.models.sequence.chain import Chain
from synthehr.models.series.draw import draw_events, summaries_of
from synthehr.records.series.observations import Observations, Runs, spread_over
from synthehr.records.views import GAP
from synthehr.schema.draws import bins_at
from synthehr.schema.fields import RANKS, Schema
from synthehr.schema.history import draw_counts, lay_out
from synthehr.schema.series import SeriesModel
from synthehr.storage.model import TableModel


@dataclass(frozen=True, eq=False)
class Rows:
    levels: np.ndarray
    """Variables by rows, and below them the bins of the table's codes."""
    parents: np.ndarray
    """Each row's place in the parent table, rising. In the first table, its own place."""
    ranks: Mapping[int, np.ndarray] = field(default_factory=dict)
    """For the fields of series, where each row's value lies among the filled cells, from 0 to 1, or NaN."""
    times: np.ndarray | None = None
    """In the clock's ticks, if the series have them."""
    summaries: np.ndarray | None = None
    """The features of the series' summaries, for each row of the parent table."""
    spans: np.ndarray | None = None
    """The first and the last of `times`, for each row of the parent table."""

    def __len__(self) -> int:
        return len(self.parents)

    def take(self, rows: np.ndarray, parents: np.ndarray) -> "Rows":
        ranks = {place: own[rows] for place, own in self.ranks.items()}
        return Rows(self.levels[:, rows], parents, ranks, None if self.times is None else self.times[rows])


def allowed_in(model: TableModel, chain: Chain) -> list[tuple[int, int, np.ndarray]]:
    """Pairs of variables, and which of their levels may occur together."""
    schema, history, fields = model.layout, model.history, model.layout.fields
    sizes = [*(own.view.size for own in fields), *chain.mixture.sizes[len(fields) :]]
    found = schema.allowed(sizes)
    if history is None:
        return found
    found += history.dynamics.endings(schema)
    if (gap := schema.field_of(GAP)) is not None and not (history.series and history.series.timed):
        blank = fields[gap].blank_levels
        if not blank.all():
            mask = np.ones((sizes[gap], sizes[len(fields)]), dtype=np.float32)
            mask[blank, 1:] = 0
            found.append((gap, len(fields), mask))
    return found


def patients_of(tables: Sequence[TableModel], parents: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each table, the patient of each row."""
    found: list[np.ndarray] = []
    for table, own in zip(tables, parents, strict=True):
        found.append(own if table.parent is None else found[table.parent][own])
    return found


def draw_below(
    tables: Sequence[TableModel], chains: Sequence[Chain], first: np.ndarray, rng: np.random.Generator
) -> list[Rows]:
    """Every table's rows, for patients who have these levels in the first."""
    drawn = [Rows(with_codes(tables[0].layout, first, rng), np.arange(first.shape[1]))]
    for model, chain in zip(tables[1:], chains[1:], strict=True):
        drawn.append(Children(model, chain, tables, drawn, rng).rows())
    return drawn


class Children:
    """One table's sequences below the rows that are `drawn` of the `tables` before it."""

    def __init__(
        self,
        model: TableModel,
        chain: Chain,
        tables: Sequence[TableModel],
        drawn: Sequence[Rows],
        rng: np.random.Generator,
    ) -> None:
        assert model.parent is not None and model.history is not None
        self._schema, self._history, self._chain, self._rng = model.layout, model.history, chain, rng
        self._drawn, self._above = drawn, drawn[model.parent].levels
        self._allowed = allowed_in(model, chain)
        sizes = chain.mixture.sizes
        self._of_chain = [(a, b, mask) for a, b, mask in self._allowed if mask.shape == (sizes[a], sizes[b])]
        self._counts = draw_counts(model.history, tables[model.parent].layout, self._above, rng)
        self._owners = np.flatnonzero(self._counts)
        self.sizes = self._counts[self._owners]
        patients = patients_of(tables[: len(drawn)], [own.parents for own in drawn])[model.parent]
        self.patients = patients[self._owners]
        self.parents_siblings = np.bincount(patients)[self.patients]
        """For each sequence, how many rows its patient has in the parent table."""

    def first_rows(self) -> np.ndarray:
        """Levels, variables by sequences. Only the constant and the given ones are kept."""
        _, _, given = lay_out(self._history, self._above, np.minimum(self._counts, 1))
        given[1] = self.sizes == 1
        return self._chain.step(given, None, self._rng, self._of_chain)

    def siblings(self, wanted: Mapping[int, Sequence[int]]) -> list[np.ndarray]:
        found = [(self._drawn[table].summaries, list(places)) for table, places in wanted.items()]
        return [summaries[self._owners][:, places] for summaries, places in found if summaries is not None]

    def spans(self, table: int | None) -> np.ndarray | None:
        """The first and the last time of each sequence's parent in an earlier table."""
        return None if table is None or (found := self._drawn[table].spans) is None else found[self._owners]

    def rows(self) -> Rows:
        history, schema, rng = self._history, self._schema, self._rng
        if (model := history.series) is None or not len(self.sizes):
            parents, position, given = lay_out(history, self._above, self._counts)
            found = Rows(with_codes(schema, self._chain.draw(given, position, rng, self._of_chain), rng), parents)
            return found if model is None else self._summarised(found, model, np.zeros((0, len(model.margins))))
        first = self.first_rows()
        noise, patients_noise = rng.standard_normal((2, len(self.sizes), len(model.margins)), dtype=np.float32)
        known = model.context.of(first, self.sizes, self.siblings(model.siblings))
        normal = model.summaries.draw(known, noise, patients_noise[np.searchsorted(self.patients, self.patients)])
        drawn = summaries_of(model, normal, self.sizes, self.spans(model.window.table if model.window else None))
        seen = draw_events(model, drawn, schema.field(GAP), rng)
        occasion, levels, ranks = (_long_rows if model.long else _wide_rows)(model, schema, seen)
        sequence = seen.occasions.owner[occasion]
        counts = np.bincount(self._owners[sequence], minlength=len(self._counts))
        parents, position, given = lay_out(history, self._above, counts)
        constants = {v: first[v, sequence] for v in history.steady(schema)}
        _empty_forbidden(model, self._allowed, levels, ranks, constants)
        linked = {v: own * (v not in history.apart) for v, own in levels.items()}
        every = self._chain.draw(given, position, rng, self._of_chain, linked, constants)
        for variable, own in levels.items():
            every[variable] = own
        found = Rows(with_codes(schema, every, rng), parents, ranks, seen.times[occasion] if model.timed else None)
        return self._summarised(found, model, drawn.features(model))

    def _summarised(self, rows: Rows, model: SeriesModel, features: np.ndarray) -> Rows:
        """With what later tables need to know of each parent's series, also where it has none."""
        parents, (owners, counts) = len(self._counts), np.unique(rows.parents, return_counts=True)
        times = np.zeros(len(rows)) if rows.times is None else rows.times
        return replace(
            rows,
            summaries=spread_over(features, self._owners, parents, [own.summary.scores[0] for own in model.margins]),
            spans=spread_over(Observations(Runs(counts), times, (), ()).window().T, owners, parents, (np.nan, np.nan)),
        )


_Laid = tuple[np.ndarray, dict[int, np.ndarray], dict[int, np.ndarray]]
"""Each row's occasion, and by field its level and its rank."""


def _long_rows(model: SeriesModel, schema: Schema, seen: Observations) -> _Laid:
    occasion = np.concatenate(seen.at)
    order = np.argsort(occasion, kind="stable")
    levels = {model.series[0].field: np.repeat([own.level for own in model.series], list(map(len, seen.at)))[order]}
    if model.value is None:
        return occasion[order], levels, {}
    ranks = np.concatenate(seen.ranks)[order]
    return occasion[order], levels | {model.value: (ranks * RANKS).astype(np.int16)}, {model.value: ranks}


def _wide_rows(model: SeriesModel, schema: Schema, seen: Observations) -> _Laid:
    rows, levels, ranks = len(seen.times), {}, {}
    for series, at, values in zip(model.series, seen.at, seen.ranks, strict=True):
        own, levels[series.field] = schema.fields[series.field], np.full(rows, series.level, dtype=np.int16)
        if series.kind == "flag":
            levels[series.field][at] = 1 - series.level
        else:
            levels[series.field][at] = own.levels[bins_at(own.filled_mass, values)[0]]
            ranks[series.field] = np.full(rows, np.nan)
            ranks[series.field][at] = values
    return np.arange(rows), levels, ranks


def _empty_forbidden(
    model: SeriesModel,
    allowed: Allowed,
    levels: dict[int, np.ndarray],
    ranks: dict[int, np.ndarray],
    constants: Mapping[int, np.ndarray],
) -> None:
    """Take away the observations that a rule forbids, such as a test that only one sex has. Their rows stay."""
    unobserved = {own.field: own.level for own in model.series if own.kind != "label"}
    for a, b, mask in allowed:
        for own, other, open_to in ((a, b, mask), (b, a, mask.T)):
            if own in unobserved and other in constants:
                broken = (open_to[levels[own], constants[other]] == 0) & (
                    open_to[unobserved[own], constants[other]] > 0
                )
                levels[own][broken] = unobserved[own]
                ranks.get(own, np.zeros(len(broken)))[broken] = np.nan
