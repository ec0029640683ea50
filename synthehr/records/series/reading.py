"""Reads a table's real rows as series, and gives the features that their queries ask for."""

from collections.abc import Mapping, Sequence

import numpy as np

from synthehr.privacy.measurements import NO_BIN, Features, Rows
from synthehr.records.encoding import Encoder
from synthehr.records.rows import HistoryRows
from synthehr.records.series import queries as q
from synthehr.records.series.observations import Observations, Runs, Summary, spread_over
from synthehr.records.views import Partition


class SeriesRows:
    """A sequence counts as much as its parent's row."""

    def __init__(self, table: HistoryRows, encoder: Encoder) -> None:
        self._table, self._encoder = table, encoder
        self._parents, counts = np.unique(table.parents, return_counts=True)
        self._rows, above = Runs(counts), table.above
        self._shares = np.broadcast_to(above.shares, len(above.patients))[self._parents]
        self._patients = above.patients[self._parents]

    def track(self, tracked: q.Tracked) -> None:
        order, rows, encoder = self._table.order, self._rows, self._encoder
        times = rows.position.astype(float) if tracked.time is None else encoder.ticks(tracked.time)[order]
        occasion, found = np.arange(len(order)), []
        if tracked.label is not None:
            labels, ranks = encoder.bins(tracked.label)[order], np.full(len(order), 0.5)
            if tracked.value is not None and tracked.value_ranks is not None:
                parts, bins = encoder.split(tracked.value)
                ranks = tracked.value_ranks[bins + np.cumsum([0, *tracked.value.measurement.sizes])[parts]][order]
            if tracked.together:
                occasion = _occasions(rows, times, labels)
            by_label = np.lexsort((occasion, labels))
            for own in np.split(by_label, np.searchsorted(labels[by_label], np.arange(1, tracked.label.size))):
                found.append((occasion[own], ranks[own]))
        for view, by_bin in zip(tracked.columns, tracked.ranks, strict=True):
            ranks = by_bin[encoder.bins(view)[order]]
            found.append((at := np.flatnonzero(np.isfinite(ranks)), ranks[at]))
        firsts = np.unique(occasion, return_index=True)[1]
        occasions = Runs(np.bincount(rows.owner[firsts], minlength=len(rows.counts)))
        self._seen = Observations(occasions, times[firsts], [at for at, _ in found], [ranks for _, ranks in found])

    def features(self, query: q.Bounded, siblings: Mapping[str, "SeriesRows"]) -> tuple[Rows, Features]:
        rows = Rows(self._patients, self._shares)
        if isinstance(query, q.OccasionProducts):
            owner, shares = self._seen.occasions.owner, query.shares(self._seen.occasions)
            return Rows(self._patients[owner], self._shares[owner] * shares), query.of(self._seen)
        if isinstance(query, q.Norms):
            return rows, query.of(self._of_sequences(query.query, siblings))
        return rows, self._of_sequences(query, siblings)

    def _of_sequences(self, query: q.Bounded, siblings: Mapping[str, "SeriesRows"]) -> Features:
        order = self._table.order
        match query:
            case q.Switches():
                return query.of(self._table.levels[:, list(query.fields)][order], self._rows)
            case q.FilledCells():
                cells = []
                for view in query.views:
                    bins = self._encoder.bins(view)[order]
                    filled = np.flatnonzero(
                        ~q.blank_bins(view)[bins] if isinstance(view, Partition) else bins != NO_BIN
                    )
                    cells.append((self._rows.owner[filled], bins[filled]))
                return query.of(cells, len(self._parents))
            case q.Recurrence():
                return query.of(self._seen.features(query.summaries), self._patients)
            case q.SummaryProducts():
                theirs = [siblings[name]._of_parents(summaries)[self._parents] for name, summaries in query.siblings]
                known = query.context.of(self._table.levels[order[self._rows.starts]].T, self._rows.counts, theirs)
                return np.hstack([known, self._seen.features(query.summaries)])
            case q.Outside():
                other = siblings[query.table]
                windows = other._spread(other._seen.window().T, (np.nan, np.nan))[self._parents]
                return query.of(np.array([self._seen.values(summary) for summary in query.summaries]), windows)
            case q.Census() | q.Mismatches() | q.Variograms() | q.Margins():
                return query.of(self._seen)
        raise TypeError(query)

    def _of_parents(self, summaries: tuple[Summary, ...]) -> np.ndarray:
        return self._spread(self._seen.features(summaries), [summary.scores[0] for summary in summaries])

    def _spread(self, features: np.ndarray, otherwise: Sequence[float]) -> np.ndarray:
        return spread_over(features, self._parents, len(self._table.above.patients), otherwise)


def _occasions(rows: Runs, times: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's occasion. A label's second row at one time is in a second occasion at that time."""
    moments = np.cumsum((times != np.roll(times, 1)) | (rows.position == 0))
    keys = moments * (labels.max(initial=0) + 1) + labels
    order, repeats = np.argsort(keys, kind="stable"), np.empty(len(keys), dtype=np.int64)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return np.unique(moments * (repeats.max(initial=0) + 1) + repeats, return_inverse=True)[1]
