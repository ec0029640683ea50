"""When rows happen: the column that orders them, the gaps between them, and their parents' limits."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from synthehr import shares
from synthehr.cells import dates, names
from synthehr.cells.formats import Format
from synthehr.columns.column import ColumnSpec
from synthehr.columns.kind import Source
from synthehr.discovery.analyst import Analyst
from synthehr.discovery.rules.confirming import Candidate, confirm
from synthehr.errors import SynthehrError
from synthehr.privacy.answers import SIGNIFICANT, Noisy
from synthehr.records.views import GAP, PREVIOUS, START, Change, Move, Partition, Residual
from synthehr.schema.draws import quantiles
from synthehr.schema.fields import Field, Schema
from synthehr.schema.history import Clock
from synthehr.spec.declared import DeclaredColumn

# Rows within this many days of a parent's date are counted from it.
_NEAR_DAYS = 256
# A limit that no name suggests is believed only on enough rows that a fifth of them breaking it would show.
_EVIDENCE_SIGMAS = 15
# A share of rows this small is taken for faults in the data.
_FAULTS = 0.01
# A number is tried as a limit if chance would put between these shares of the rows beyond it, and so many sigmas.
_BINDING, _MOSTLY, _LIMIT_SIGMAS = 0.02, 0.8, 6
# A clock is filled in this share of the rows, and rises in that share of them at least.
_FULL, _RISING = 0.9, 0.1
# A year in years, months, weeks, days and hours; and the factor within which birthdays are as frequent as rises.
_YEARS, _ALIKE = (1, 12, 52.18, 365.25, 8766), 1.6
_PROBES = np.linspace(0.01, 0.99, 50)


def clock_column(specs: Sequence[ColumnSpec], order_by: str | None) -> ColumnSpec | None:
    timed = [spec for spec in specs if spec.modelled and (spec.type.calendar or spec.type.numeric)]
    if order_by is not None:
        if all(spec.name != order_by for spec in timed):
            raise SynthehrError(f"order_by needs {order_by!r} to be a number or a date; declare its kind.")
        return next(spec for spec in timed if spec.name == order_by)
    fullest = max((spec.filled for spec in specs), default=0)
    # A declared column had no vote, and is taken to be filled.
    timed = [spec for spec in timed if not spec.formats.any() or spec.filled > fullest / 2]
    timed = [spec for spec in timed if not spec.declared.constant]
    days = [spec for spec in timed if spec.type.calendar and not names.is_life_event(spec.name)]
    numbers = [spec for spec in timed if spec.type.numeric and names.tells_time(spec.name)]
    return next(iter([spec for spec in days if names.starts_something(spec.name)] + days + numbers), None)


def serial_order(specs: Sequence[ColumnSpec]) -> Source | None:
    """With no time, a visit's number is the best guess. Where it is no number, the file's order stands."""
    counters = [spec.name for spec in specs if spec.modelled and spec.type.numeric and names.counts_rows(spec.name)]
    serials = [spec.name for spec in specs if spec.type.made_up and names.names_an_event(spec.name)]
    return next((Source(column=name, kind="number") for name in counters + serials), None)


def find_clock(analyst: Analyst, specs: Sequence[ColumnSpec]) -> ColumnSpec | None:
    """Where no name tells the time: a number that never falls from one of a parent's rows to the next, and often rises.

    One that always rises by one only counts the rows.
    """
    full = [spec for spec in specs if spec.sources and spec.type.numeric and spec.filled > _FULL * analyst.total]
    asked = [s for s in full if not (s.labels or s.wanted or names.is_age(s.name) or s.mostly([Format.BINARY], _FULL))]
    answers = analyst.vote([Change(source=spec.sources[0]) for spec in asked], shares.SPELLING, sharpness=2)
    found = []
    for spec, answer in zip(asked, answers, strict=True):
        counts, noise = answer.values, SIGNIFICANT * answer.sigma
        rises = counts[Move.ONE_HIGHER] + counts[Move.HIGHER]
        often = rises > max(_EVIDENCE_SIGMAS * answer.sigma, _RISING * counts.sum())
        uneven = counts[Move.SAME] + counts[Move.HIGHER] > 2 * noise + _FAULTS * rises
        found += [(rises, spec)] * bool(often and uneven and counts[Move.LOWER] < noise + _FAULTS * rises)
    return max(found, key=lambda own: own[0])[1] if found else None


def find_ages(
    analyst: Analyst, schema: Schema, clock: str, rising: Sequence[str], moves: Mapping[str, Noisy], pairs: float
) -> dict[str, float]:
    """The rising columns that gain one each year, with the length of a year in the clock's units."""
    times, gaps, candidates = schema.field(clock), schema.field(GAP), []
    assert times is not None
    time = times.view.source.model_copy(update={"since": None})
    waits = quantiles(gaps.edges, gaps.interval_mass + 1e-9, _PROBES) * time.step if gaps else np.zeros(1)
    for name, year in itertools.product(rising, [dates.YEAR] if time.type.calendar else _YEARS):
        if (field := schema.field(name)) is None or not (source := field.view.source).type.numeric:
            continue
        # Any slow count keeps within a year of a slow clock, so it must also rise about as often as an age would.
        rises, birthdays = (
            moves[name].values[Move.ONE_HIGHER : Move.OTHER].sum(),
            np.minimum(waits / year / source.step, 1),
        )
        if names.is_age(name) or 1 / _ALIKE < rises / max(pairs * birthdays.mean(), 1e-9) < _ALIKE:
            sources = (source, _before(source), time, _before(time))
            rule = Residual(formula=f"abs(x0 - x1 - (x2 - x3) / {year})", sources=sources, limit=1.05 * source.step)
            candidates.append(Candidate(rule, pairs, (name, year), _EVIDENCE_SIGMAS))
    held = confirm(analyst.gate, analyst.whole(shares.AGES), candidates, faults=2 * _FAULTS)
    # A year that is too long passes too, as long as no gap has two birthdays.
    return dict(sorted((own.effect for own in held), reverse=True))


def _against(time: Source, other: Source) -> Partition:
    """Bins: no gap, long before, before, at once, after, long after."""
    step = max(time.step, other.step)
    near = _NEAR_DAYS * (dates.DAY if time.type.calendar else max(step, 1)) / step
    return Partition(source=time.model_copy(update={"since": other, "step": step}), cuts=(-near, 0, 1, near))


def find_limits(analyst: Analyst, clock: ColumnSpec, specs: Sequence[ColumnSpec], theirs: Sequence[Source]) -> Clock:
    """Find the births, deaths and ancestors' times that bound the rows' times, and count those from the nearest."""
    time = clock.sources[0]
    lives = [spec for spec in specs if spec.type.calendar and names.is_life_event(spec.name) and spec is not clock]
    theirs = [
        source
        for source in (*theirs, *(spec.sources[0] for spec in lives))
        if source.type.calendar == time.type.calendar
    ]
    earliest, latest, origins = [], [], []
    answers = analyst.vote([_against(time, source) for source in theirs], shares.SPELLING, sharpness=3)
    for source, answer in zip(theirs, answers, strict=True):
        counts = answer.significant()
        counts[counts < _FAULTS * counts[1:].sum()] = 0
        blank, found = counts[0], counts[1:]
        sure, life = found.sum() > _EVIDENCE_SIGMAS * answer.sigma, names.is_life_event(source.column)
        death = names.tells_of_death(source.column)
        if (not death if life else sure) and not found[:2].any():
            earliest.append(source)
        if (death if life else sure) and not found[3:].any():
            latest.append(source)
        near = found[1:-1].sum() / max(found.sum(), 1)
        if sure and not life and blank <= answer.values.sum() - clock.filled + _EVIDENCE_SIGMAS * answer.sigma / 3:
            origins += [(source in earliest, near, source)] if near > 0.5 else []
    # A limit is drawn before the rows' times, so it cannot be counted from them.
    for spec in (clock, *(spec for spec in lives if spec.sources[0] in earliest + latest)):
        spec.leads = True
    if origins:
        after, _, origin = max(origins, key=lambda found: found[:2])
        clock.sources = [time.model_copy(update={"since": origin}), *clock.sources[1:]]
        clock.gap_bounds = (0 if after else -np.inf, np.inf)
    return Clock(column=clock.name, earliest=tuple(earliest), latest=tuple(latest))


def find_follow_up(analyst: Analyst, clock: Clock, times: Field, others: Mapping[str, Field]) -> Clock:
    """Add the numbers that no row's time is above, such as the days of follow-up. `others` are by their names here."""
    time = times.view.source
    if time.type.calendar or time.since:
        return clock
    moments = quantiles(times.edges, times.interval_mass, _PROBES) * time.step
    candidates = []
    for name, field in others.items():
        source = field.view.source.model_copy(update={"column": name})
        if source.type.numeric and field.ranked and not source.since and field.interval_mass.any():
            later = (moments[:, None] > quantiles(field.edges, field.interval_mass, _PROBES) * source.step).mean()
            # Most rows are beyond a number on another scale, such as an age.
            if _BINDING < later < _MOSTLY:
                rule = Residual(formula="x0 - x1", sources=(time, source), limit=max(time.step, source.step) / 2)
                by_chance = later * analyst.total * field.interval_mass.sum() / sum(field.mass)
                candidates.append(Candidate(rule, by_chance, source, _LIMIT_SIGMAS))
    found = [
        own.effect for own in confirm(analyst.gate, analyst.whole(shares.FOLLOW_UP), candidates, faults=4 * _FAULTS)
    ]
    return clock.model_copy(update={"latest": tuple(dict.fromkeys([*clock.latest, *found]))})


def add_gaps(analyst: Analyst, clock: Clock, specs: list[ColumnSpec]) -> Clock:
    """Add the columns of gaps and of first times to `specs`, whose order among themselves is settled."""
    timed = next(spec for spec in specs if spec.name == clock.column)
    time = timed.sources[0].model_copy(update={"since": None})
    ends = [
        spec.sources[0].model_copy(update={"since": None})
        for spec in specs
        if spec.sources and (since := spec.sources[0].since) and since.column == clock.column
        if spec.gap_bounds[0] == 0 < spec.gap_bounds[1] and not names.is_life_event(spec.name)
    ][:1]
    start = _before(time)
    for end in ends:
        (answer,) = analyst.vote([_against(time, _before(end))], shares.SPELLING / 2, sharpness=3)
        counts = answer.significant()[1:]
        waits = counts.any() and counts[:2].sum() <= _FAULTS * counts.sum()
        waits = waits and next(d for d in specs if d.name == end.column).filled >= 0.9 * timed.filled
        clock = clock.model_copy(update={"end": end.column, "waits": bool(waits)})
        start = _before(end) if waits else start
    for name, since, bounds in ((GAP, start, (0, np.inf)), (START, timed.sources[0].since, timed.gap_bounds)):
        sources = [time.model_copy(update={"column": name, "since": since})]
        own = replace(timed, name=name, sources=sources, gap_bounds=bounds, details=dict(timed.details), leads=True)
        specs.append(replace(own, declared=DeclaredColumn(), roundness=None) if name == GAP else own)
    return clock


def _before(source: Source) -> Source:
    return source.model_copy(update={"column": PREVIOUS + source.column})
