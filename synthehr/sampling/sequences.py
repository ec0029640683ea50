"""Decoding rows that form sequences: times in order, constant columns, and cells that repeat."""

import numpy as np

from synthehr.cells import dates, names
from synthehr.columns.column import Column
from synthehr.columns.kind import Cells, Source, borrowed, quantity_kind
from synthehr.columns.quantities import cycles
from synthehr.records.views import GAP, PARENT, START
from synthehr.sampling.children import Rows
from synthehr.sampling.decoding import Decoder, Surroundings
from synthehr.sampling.timeline import Timeline, Window, within_limit
from synthehr.schema.draws import quantiles
from synthehr.schema.fields import Field
from synthehr.schema.history import Clock, History
from synthehr.schema.series import positive_mass

# The far tails of the times may be noise, and sequences would spread into them.
_STRAY_TAIL = 0.003


def _range(field: Field) -> np.ndarray:
    """The first and the last tick at which a sequence may be placed."""
    return quantiles(field.edges, field.interval_mass + 1e-12, np.array([_STRAY_TAIL, 1 - _STRAY_TAIL])) - 1


class Ancestry(Surroundings):
    """A block of decoded rows, as their children see them."""

    def __init__(self, decoded: dict[str, Cells], above: Surroundings) -> None:
        self._decoded, self._above = decoded, above

    def numbers(self, name: str) -> np.ndarray | float:
        if name.startswith(PARENT):
            return self._above.numbers(name)
        numbers = self._decoded[name].numbers
        return np.nan if numbers is None else numbers


class Sequences(Surroundings):
    """Rows that stand in order, with those of one parent together."""

    def __init__(self, decoder: Decoder, history: History, rows: Rows, above: Ancestry) -> None:
        parents, self.ranks, self._planned = rows.parents, rows.ranks, rows.times
        self._decoder, self._history, self._parents, self._above = decoder, history, parents, above
        self._first, self._last = np.searchsorted(parents, parents), np.searchsorted(parents, parents, "right") - 1
        self._times: np.ndarray | None = None
        self._last_ends = np.full(len(parents), np.inf)
        """The latest that each row may end."""
        self._drawn: dict[str, Cells] = {}
        self._copies: dict[str, np.ndarray] = {}

    def decode(self, levels: np.ndarray, rng: np.random.Generator) -> tuple[dict[str, Cells], np.ndarray]:
        """The columns, and which rows could not be given a time within their parent's limits."""
        self._copies = self._rows_to_copy(levels, rng)
        self._wandering = {name: self._wander(levels, name, rng) for name in self._history.dynamics.drifts}
        self._birthdays = rng.random(len(self._parents))[self._first]
        seed, late = rng.integers(2**63), np.zeros(len(self._parents), dtype=bool)
        if clock := self._history.clock:
            # The times follow from every row's gap and length. A second pass makes the same draws around them.
            self._drawn = self._decoder.decode(levels, np.random.default_rng(seed), self)
            final = [np.isin(levels[field], own) for field, own in self._history.dynamics.final.items()]
            self._times, late = self._place(clock, np.any(np.vstack([late, *final]), axis=0)[self._last], rng)
        return self._decoder.decode(levels, np.random.default_rng(seed), self), late

    def numbers(self, name: str) -> np.ndarray | float:
        if not name.startswith(PARENT):
            return 0.0
        found = self._above.numbers(name.removeprefix(PARENT))
        return found[self._parents] if isinstance(found, np.ndarray) else found

    def _limit(self, other: Source) -> np.ndarray:
        """An ancestor's time, or one of the sequence's own as its last row has it."""
        if other.column.startswith(PARENT):
            return np.broadcast_to(self.numbers(other.column), len(self._parents))
        numbers = self._drawn[other.column].numbers
        return np.full(len(self._parents), np.nan) if numbers is None else numbers[self._last]

    def revise(self, column: Column, cells: Cells) -> Cells:
        dynamics, clock, name = self._history.dynamics, self._history.clock, column.parent or column.name
        if name in self._wandering:
            cells = cells.ordered_within(*self._wandering[name])
        if name in self._copies:
            cells = cells.take(self._copies[name])
        if (numbers := cells.numbers) is None:
            return cells
        if clock and name == clock.column and self._times is not None:
            revised = self._times
        elif clock and name == clock.end and column.type.calendar and quantity_kind(column.kind).cycles(column):
            revised = np.minimum(numbers, self._last_ends)
        elif name in dynamics.counting:
            revised = self._counted(self._decoder.schema.fields[column.fields[0]])
        elif name in dynamics.rising:
            revised = self._risen(column, numbers)
        else:
            return cells
        return Cells(cells.words, cells.index, np.where(np.isnan(numbers), np.nan, revised))

    @property
    def _position(self) -> np.ndarray:
        return np.asarray(np.arange(len(self._first)) - self._first)

    def _counted(self, field: Field) -> np.ndarray:
        # Every sequence has the first number, so no other is much more frequent.
        frequency = field.interval_mass / np.diff(field.edges)
        first = field.edges[(frequency > frequency.max() / 2).argmax()]
        return np.asarray((first + self._position) * field.view.source.step)

    def _risen(self, column: Column, numbers: np.ndarray) -> np.ndarray:
        revised, rows = numbers.copy(), np.flatnonzero(~np.isnan(numbers))
        revised[rows] = numbers[rows[np.lexsort((numbers[rows], self._first[rows]))]]
        clock = self._history.clock
        if clock is None or self._times is None:
            return revised
        dated = self._decoder.columns[clock.column].type.calendar
        if not (
            year := self._history.dynamics.ages.get(column.name, dates.YEAR * (dated and names.is_age(column.name)))
        ):
            return revised
        # An age follows the clock: from the birth, or else from the middle row, which keeps ages as they were drawn.
        field, middle = self._decoder.schema.fields[column.fields[0]], (self._first + self._last) // 2
        step = field.view.source.step
        years = numbers[middle] + (self._times - self._times[middle]) / year + self._birthdays * step
        low, high, seen = field.low * step, (field.high - 1) * step, column.name in self._history.dynamics.ages
        # An age that was not seen to follow the clock may be capped, as at 90. One that was moves into its range whole.
        if seen:
            years += (low - years[self._first]).clip(0) - (years[self._last] - high).clip(0)
            low, high = column.bounds[0] or 0, np.inf if column.bounds[1] is None else column.bounds[1]
        for birth in (source for source in clock.earliest if names.is_life_event(source.column)):
            years = np.where(np.isnan(self._limit(birth)), years, (self._times - self._limit(birth)) / year)
        aged = (np.floor(years / step + 1e-9) * step).clip(low, high).round(column.decimals)
        return np.where(np.isnan(aged), revised, aged)

    def _rows_to_copy(self, levels: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        dynamics, clock, rows = self._history.dynamics, self._history.clock, np.arange(len(self._parents))
        after = {high for low, high in self._decoder.schema.orders if clock and low == clock.column}
        # A date that is counted from the rows' times must follow the last of them, or precede the first.
        copies = {name: self._last if name in after else self._first for name in dynamics.constant}
        for name, chance in dynamics.repeats.items():
            own = levels[list(self._decoder.columns[name].fields)]
            same = (
                (own == np.roll(own, 1, axis=1)).all(axis=0) & (self._position > 0) & (rng.random(len(rows)) < chance)
            )
            copies[name] = np.maximum.accumulate(np.where(same, 0, rows))
        return copies

    def _wander(self, levels: np.ndarray, name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each row's level, and its place within that: a random walk between walls, for as long as the level lasts."""
        own = levels[self._decoder.columns[name].fields[0]]
        stays = (own == np.roll(own, 1)) & (self._position > 0)
        starts = np.maximum.accumulate(np.where(stays, 0, np.arange(len(own))))
        walk = np.cumsum(rng.normal(0, self._history.dynamics.drifts[name], len(own)))
        return own, np.abs((rng.random(len(own))[starts] + walk - walk[starts] + 1) % 2 - 1)

    def _place(self, clock: Clock, died: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        column, schema, rows = self._decoder.columns[clock.column], self._decoder.schema, len(self._parents)
        source = schema.fields[column.fields[0]].view.source

        def ticks(numbers: np.ndarray | float | None) -> np.ndarray:
            return np.broadcast_to(np.floor((np.nan if numbers is None else numbers) / source.step + 1e-6), rows)

        def end_of(other: Source) -> np.ndarray:
            # A day without a time lasts until midnight.
            return ticks(self._limit(other) + max(other.step - source.step, 0))

        def span(name: str, otherwise: np.ndarray) -> np.ndarray:
            return otherwise if (place := schema.field_of(name)) is None else _range(schema.fields[place])

        own, nowhere = ticks(self._drawn[clock.column].numbers), np.full(rows, np.inf)
        base = 0 if source.since is None else np.nan_to_num(ticks(self._limit(source.since)))
        times = _range(schema.fields[column.fields[0]])
        first_start, last_start = span(START, times)
        deaths = [end_of(other) for other in clock.latest if names.tells_of_death(other.column)]
        window = Window(
            first_start=base + first_start,
            last_start=base + last_start,
            last_time=base + times[1],
            earliest=np.fmax.reduce(
                [-nowhere, ticks(column.bounds[0]), *(ticks(self._limit(s)) for s in clock.earliest)]
            ),
            latest=np.fmin.reduce([nowhere, ticks(column.bounds[1]), *map(end_of, clock.latest)]),
            ends_at_latest=died & np.isfinite(np.fmin.reduce([nowhere, *deaths])),
        )
        start, gaps = ticks(self._drawn[START].numbers), np.nan_to_num(ticks(self._drawn[GAP].numbers))
        gaps = gaps * ~np.isnan(own)
        if self._planned is not None and self._history.series is not None:
            # Onsets keep what was there at time 0 and what came later. Other sequences keep their span.
            planned, lot = self._planned, rng.random(rows)[self._first]
            origin = planned[self._first] if source.type.calendar and source.since is None else np.zeros(rows)
            anchor = nowhere if self._history.series.together else origin
            start = base + within_limit(planned, self._last, window.latest - base, anchor, lot)
            gaps = start - np.roll(start, 1)
        # Rows at one time have no gap, which says nothing of how near two times may be.
        between, shortest = schema.field(GAP), 0.0
        if between is not None and (positive := positive_mass(between)).any():
            shortest = quantiles(between.edges, positive, np.array([_STRAY_TAIL]))[0] - 1
        timeline = Timeline(
            first=self._first,
            last=self._last,
            start=start,
            gaps=gaps,
            shortest_gap=shortest,
            lengths=np.nan_to_num(ticks(self._drawn[clock.end or clock.column].numbers) - own).clip(0),
            waits=clock.waits,
        )
        placed, late = timeline.place(window, rng)
        if learned := source.scale.cycles(column):
            # The first pass gave each row a time with the weekday and the hour that the model drew for it.
            drawn = borrowed(own * source.step)
            wanted = [cycles.weekdays(drawn), cycles.hours(drawn)][:learned]
            origins = None if source.since is None else ticks(self._limit(source.since))
            placed = timeline.turn(placed, window, source.step, wanted, origins)
        # An end that moves to its own weekday or hour must still leave room for the next row.
        following = np.where((self._last > np.arange(rows)) & clock.waits, np.roll(placed, -1), np.inf)
        self._last_ends = np.maximum(placed + timeline.lengths, np.minimum(following, window.latest)) * source.step
        return source.scale.in_units(placed, source.step), late
