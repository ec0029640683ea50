"""Lays sequences of rows along the time axis. All times are in ticks, and all arrays have an entry for each row."""

from dataclasses import dataclass

import numpy as np

from synthehr.cells.dates import DAY
from synthehr.columns.quantities import cycles

# A sequence that is longer than its window allows is shrunk to between this share of it and all of it.
_LEAST_FILL = 0.8
# Rows move to their weekdays and hours as whole sequences, then as runs with no longer pause than this, then alone.
_PAUSES = (np.inf, DAY / 2, 0)


@dataclass(frozen=True, kw_only=True)
class Window:
    """Where a sequence may lie. The first three bounds are learned from noisy counts, and give way to the others."""

    first_start: np.ndarray | float
    last_start: np.ndarray | float
    last_time: np.ndarray | float
    earliest: np.ndarray
    latest: np.ndarray
    ends_at_latest: np.ndarray


def within_limit(
    times: np.ndarray, last: np.ndarray, limit: np.ndarray, anchor: np.ndarray, lot: np.ndarray
) -> np.ndarray:
    """The times, with each sequence that ends after its limit drawn in toward its `anchor`.

    One whose anchor is not before the limit moves back whole. `lot` is uniform, and the same within a sequence.
    """
    over = (times[last] - limit).clip(0)
    with np.errstate(invalid="ignore"):
        scale = (limit - anchor) / np.maximum(times[last] - anchor, 1) * np.sqrt(1 - lot)
        drawn_in = np.where((times > anchor) & (over > 0), anchor + np.ceil((times - anchor) * scale), times)
    return np.where(anchor < limit, drawn_in, times - over)


@dataclass(frozen=True, kw_only=True)
class Timeline:
    first: np.ndarray
    last: np.ndarray
    """The first and the last row of each row's sequence."""
    start: np.ndarray
    gaps: np.ndarray
    shortest_gap: float
    lengths: np.ndarray
    waits: bool
    """Whether a gap starts at the end of the row before."""

    def place(self, window: Window, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each row's time, and whether that is too late. A sequence that does not fit is moved, then shrunk."""
        # Shrinking takes nothing from the shortest gap or from stays, so regular visits stay regular.
        rigid = self._running(np.minimum(self.gaps, self.shortest_gap) + np.roll(self.lengths, 1) * self.waits)
        elastic = self._running((self.gaps - self.shortest_gap).clip(0))
        deadline = window.latest - self.lengths[self.last]
        high = np.maximum(
            np.where(window.ends_at_latest, deadline, np.minimum(window.last_time, deadline)), window.earliest
        )
        low = np.maximum(np.minimum(window.first_start, deadline - rigid[self.last]), window.earliest)
        room, (fill, lot) = (high - low - rigid[self.last]).clip(0), rng.random((2, len(self.first)))[:, self.first]
        shrunk = room * (_LEAST_FILL + (1 - _LEAST_FILL) * fill) / np.maximum(elastic[self.last], 1)
        elastic = np.where(elastic[self.last] > room, np.rint(elastic * shrunk), elastic)

        start, ending_on_time = self.start[self.first], low + room - elastic[self.last]
        last_start = np.minimum(ending_on_time, np.maximum(window.last_start, low))
        # A sequence that overruns moves back little further than it must, so that the calendar keeps its shape.
        reach = np.minimum(np.where(start > last_start, elastic[self.last] // 2, np.inf), last_start - low)
        start = np.where((start >= low) & (start <= ending_on_time), start, last_start - np.floor(lot * (reach + 1)))
        times = np.where(window.ends_at_latest, ending_on_time, start) + elastic + rigid
        return times, times + self.lengths * self.waits > window.latest

    def turn(
        self, times: np.ndarray, window: Window, step: float, wanted: list[np.ndarray], origins: np.ndarray | None
    ) -> np.ndarray:
        """The times, moved to the `wanted` weekdays and hours as far as their order and the window's limits allow.

        `step` is a tick in seconds, and `origins` are the times that these are counted from.
        """
        for pause in _PAUSES:
            heads = np.flatnonzero((self._gaps(times) * step > pause) | (self.first == np.arange(len(times))))
            tails = np.append(heads[1:], len(times))[: len(heads)] - 1
            # Neighbours take turns, so that each has all the room between them.
            for moving in (slice(0, None, 2), slice(1, None, 2)):
                own, shifts = heads[moving], np.zeros(len(heads))
                seconds, leeway = times[own] * step, self._leeway(times, window, own, tails[moving]) * step
                if origins is not None:
                    leeway = np.minimum(leeway, cycles.leeway_from(seconds, origins[own] * step))
                free = origins is None and np.isinf(pause)
                shifts[moving] = cycles.turned(seconds, [part[own] for part in wanted], leeway, free) - seconds
                times = times + np.repeat(np.rint(shifts / step), tails + 1 - heads)
        return times

    def _gaps(self, times: np.ndarray) -> np.ndarray:
        """Before each row. That of a first row is infinite."""
        gaps = times - np.roll(times + self.lengths * self.waits, 1)
        return np.where(self.first == np.arange(len(times)), np.inf, gaps)

    def _leeway(self, times: np.ndarray, window: Window, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """How far back and forth the runs of rows from `heads` to `tails` may move."""
        slack = self._gaps(times) - max(self.shortest_gap, 1)
        back = np.minimum(slack, times - window.earliest)[heads]
        forth = np.minimum(np.roll(slack, -1), window.latest - self.lengths - times)[tails]
        pinned = window.ends_at_latest[tails] & (tails == self.last[tails])
        return np.where(pinned, 0, np.array([back, forth]).clip(0))

    def _running(self, values: np.ndarray) -> np.ndarray:
        """Sums within each sequence, without its first row's value."""
        sums = np.cumsum(values)
        return np.asarray(sums - sums[self.first])
