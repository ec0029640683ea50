"""Whole patients as levels: a row of the first table, and their rows in every table below it."""

from collections.abc import Sequence

import numpy as np

from synthehr.css.scoring import EMPTY, ORDINARY
from synthehr.models.codes.draw import code_bins
from synthehr.models.mixture import Mixture
from synthehr.sampling.children import Rows, allowed_in, draw_below, patients_of
from synthehr.storage.model import Fitted, TableModel

# Enough patients to size a block and the top-up to about a percent.
_PILOT_PATIENTS, _FIRST_PILOT, _PILOT_ROWS = 4_000, 64, 40_000


def select(
    tables: Sequence[TableModel], parents: Sequence[np.ndarray], patients: np.ndarray, kept: Sequence[np.ndarray] = ()
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each table, the rows of these patients in their order, and those rows' new parents.

    If `kept` is given, only the rows that it marks stay, and a row leaves with its parent.
    """
    found = [(patients, np.arange(len(patients)))]
    for place, table in enumerate(tables[1:], start=1):
        assert table.parent is not None
        moved = np.full(len(parents[table.parent]), -1)
        moved[found[table.parent][0]] = np.arange(len(found[table.parent][0]))
        above = moved[parents[place]]
        rows = np.flatnonzero((above >= 0) & (kept[place] if kept else True))
        rows = rows[np.argsort(above[rows], kind="stable")]
        found.append((rows, above[rows]))
    return found


class _Table:
    """What drawing needs to know of one table."""

    def __init__(self, fitted: Fitted, place: int) -> None:
        model = fitted.tables[place]
        self.scorer, self.schema = model.scorer(fitted.policy), model.layout
        fields, names = self.schema.fields, self.scorer.rule_names
        self.marks, self._list_marks = (
            [
                np.array([EMPTY if rule is None else names.index(rule, ORDINARY) for rule in own.rules], dtype=np.uint8)
                for own in found
            ]
            for found in (fields, [own.entries for own in self.schema.codes])
        )
        self.tiers = self.schema.tiers()
        self.sensitive = self.tiers is not None or any(
            self.scorer.groups[mark] for marks in self.marks + self._list_marks for mark in marks
        )
        self.allowed = allowed_in(model, fitted.chains[place])

    def dimensions(self, levels: np.ndarray) -> np.ndarray:
        marks = {
            column.name: np.maximum.reduce([self.marks[field][levels[field]] for field in column.fields])
            for column in self.schema.shown
            if column.fields and column.name in self.scorer.columns
        }
        for own, by_group, bins in zip(
            self.schema.codes, self._list_marks, code_bins(self.schema, levels), strict=True
        ):
            entries = by_group[own.entries.levels][bins]
            first = self.schema.fields[own.field].view.source.column
            for name, row in zip(own.columns[1:] or [first] * len(entries), entries, strict=True):
                if name in self.scorer.columns:
                    marks[name] = np.maximum(marks.get(name, EMPTY), row)
        return self.scorer.dimensions(marks, levels.shape[1])


class Drawer:
    def __init__(self, fitted: Fitted, mixture: Mixture, rng: np.random.Generator, trial: bool) -> None:
        """`mixture` stands in for the first table's. A `trial` needs no accurate shares, and skips the pilot draw."""
        self._fitted, self._mixture, self._rng = fitted, mixture, rng
        self.tables = [_Table(fitted, place) for place in range(len(fitted.tables))]
        # How many more times a patient of each tier must appear than the model makes them.
        self._shortfall = 1 / np.array([tier.weight for tier in fitted.certificate.tiers]) - 1
        if not any(table.sensitive for table in self.tables):
            self._shortfall *= 0
        patients = 1
        if not trial:
            pilot = self._below(mixture.draw(_FIRST_PILOT, rng))
            patients = min(_PILOT_PATIENTS, _PILOT_ROWS * _FIRST_PILOT // sum(map(len, pilot)) + 1)
        pilot = self._below(mixture.draw(patients, rng, self.tables[0].allowed))
        self._mean_shortfall = float(self._shortfalls(pilot).mean())
        self.rows_each = [len(rows) / patients for rows in pilot]
        """A patient's mean number of rows in each table."""
        self.oversampling = float((1 + self._shortfall.max()) / (1 + self._mean_shortfall))
        """The patients drawn for each one kept."""

    def draw(self, patients: int, balanced: bool) -> list[Rows]:
        """About this many patients, among whom each tier is as common as among the real ones.

        The model learned a patient of weight w as w of a patient. Topping up from a second draw restores
        the rest, without repeating a patient or disturbing the balance of the first draw.
        """
        rng, allowed = self._rng, self.tables[0].allowed
        if not self._shortfall.any():
            return self._below(self._mixture.draw(patients, rng, allowed, balanced))
        main = int(np.ceil(patients / (1 + self._mean_shortfall)))
        spare = int(np.ceil(main * self._shortfall.max()))
        first = np.hstack([self._mixture.draw(main, rng, allowed, balanced), self._mixture.draw(spare, rng, allowed)])
        # Where the tier is a field, patients can be dropped before their codes and their rows are drawn.
        early = self.tables[0].tiers is not None
        drawn = [Rows(first, np.arange(main + spare))] if early else self._below(first)
        kept = (np.arange(main + spare) < main) | (rng.random(main + spare) < self._shortfalls(drawn) * main / spare)
        if early:
            return self._below(first[:, rng.permutation(np.flatnonzero(kept))])
        chosen = select(self._fitted.tables, [rows.parents for rows in drawn], rng.permutation(np.flatnonzero(kept)))
        return [rows.take(own, parents) for rows, (own, parents) in zip(drawn, chosen, strict=True)]

    def _shortfalls(self, drawn: Sequence[Rows]) -> np.ndarray:
        if (own := self.tables[0].tiers) is not None:
            return np.asarray(self._shortfall[own[1][drawn[0].levels[own[0]]]])
        tiers = np.zeros(len(drawn[0]), dtype=np.int64)
        owners = patients_of(self._fitted.tables, [rows.parents for rows in drawn])
        for table, rows, patients in zip(self.tables, drawn, owners, strict=True):
            np.maximum.at(tiers, patients, self._fitted.policy.tier_of(table.dimensions(rows.levels)))
        # With one budget for all, the certificate has a single tier.
        return np.asarray(self._shortfall[np.minimum(tiers, len(self._shortfall) - 1)])

    def _below(self, first: np.ndarray) -> list[Rows]:
        return draw_below(self._fitted.tables, self._fitted.chains, first, self._rng)
