"""Learns a table with several rows for each parent: what one row is like, then how rows follow each other."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from synthehr import shares
from synthehr.columns.kind import Source
from synthehr.discovery.analyst import Analyst
from synthehr.discovery.kinds import vote_on_kinds_and_counters, vote_on_spellings
from synthehr.discovery.order import discover_order
from synthehr.discovery.sequence import dynamics
from synthehr.discovery.sequence.clock import add_gaps, clock_column, find_limits, serial_order
from synthehr.discovery.sequence.measurements import find_measurements, split_by_test, with_drawn_ranks
from synthehr.discovery.table import discover
from synthehr.fit.table import Learned, TablePlan, build_domain, times_for_children, train
from synthehr.models.domain import Variable
from synthehr.models.sequence.chain import Chain
from synthehr.models.sequence.endings import fit_endings
from synthehr.models.sequence.lists import fit_listing
from synthehr.models.sequence.transitions import fit_chain
from synthehr.records.queries import Encoding, PairMarginal
from synthehr.records.views import GAP, START
from synthehr.schema.fields import Schema
from synthehr.schema.history import Clock, History, lay_out, place_views, position_cuts

# Each inherited variable costs as much time and budget as a column. One that hardly varies tells nothing.
_MOST_INHERITED, _STILL = 20, 0.98
# Sizes of simulations. Their own noise is then below that of the counts, and each takes well under a second.
_PILOT_PARENTS, _SUCCESSIONS, _LIST_ROWS, _SIMULATED_ROWS = 500, 3_000, 20_000, 40_000


def learn_history(
    analyst: Analyst, job: TablePlan, sigma: float, earlier: Sequence[Learned], above: int, count: str
) -> Learned:
    """`sigma` is that of the analyst's total.

    `above` is the parent's place among the `earlier` tables, and `count` its column with the number of these rows.
    """
    parent = earlier[above]
    assert job.focus.cap is not None
    schema, clock = _discover(analyst, job, parent.times)
    inherited, positions = _inherited(parent, count), position_cuts(job.focus.cap)
    places = place_views(positions)
    analyst.gate.prepare(Encoding((*schema.views(), *places), inherited))
    shapes = [(view.size, 0) for view in places]
    shapes += [(variable.size, variable.unordered) for variable in map(parent.domain.variables.__getitem__, inherited)]
    position, last, *_ = given = _count_given(analyst, len(schema.fields), shapes)
    domain = build_domain(schema, given, job.target, analyst.total, sigma)

    continuing = float(position.shares[1:].sum() + last.shares[0]) / 2
    pairs = domain.total * continuing
    # Copying a list's first entry from the row before could repeat one of its others.
    in_lists = [name for own in schema.codes for name in own.columns]
    moves = dynamics.vote_on_changes(analyst, schema, [*job.keys, *([clock.column] if clock else []), *in_lists])
    final = dynamics.vote_on_ends(analyst, schema, len(schema.fields) + 1, continuing)
    found = dynamics.settle_dynamics(schema, job.specs, moves, pairs, final)
    listed, recurrence = dynamics.vote_on_list(analyst, schema, pairs, found.constant)

    left = analyst.left
    transitions, lists = (
        (shares.TRANSITIONS_BESIDE_A_LIST * left, shares.LIST * left) if listed else (shares.TRANSITIONS * left, 0)
    )
    # Decoding overrides these columns' levels, so no rule about those levels would hold.
    placed = [*map(schema.field_of, (START, clock.column if clock else None, *found.counting))]
    unruled = [
        *placed,
        *map(schema.field_of, (GAP, *found.rising, *(c.name for c in schema.shown if (c.per is not None)))),
    ]
    theirs = {
        place: parent.fields[own] for place, own in enumerate(inherited, len(schema.fields) + 2) if own in parent.fields
    }
    # Times are placed around these, so no rule may move them afterwards.
    timing = [clock.end or clock.column, *(own.column for own in (*clock.earliest, *clock.latest))] if clock else []
    schema, mixture = train(
        analyst, job, schema, domain, transitions + lists, unruled, theirs, [*found.constant, *timing]
    )
    steady = [place for column in schema.shown if column.name in found.constant for place in column.fields]
    # The gap from a visit to a constant date is not constant.
    steady = [place for place in steady if not schema.fields[place].view.source.since]
    others = [*steady, *placed, schema.field_of(listed)]
    free = [place for place in range(len(schema.fields)) if place not in others]
    rng = np.random.default_rng(job.stream.initial_seed())
    endings = shares.ENDINGS * transitions * bool(final)
    history = History(
        cap=job.focus.cap, position_cuts=positions, count=count, inherited=inherited, clock=clock, dynamics=found
    )
    successions, cost = _successions(history, parent, rng), analyst.left - lists - endings
    chain, same = fit_chain(analyst.gate, domain, mixture, steady, free, successions, found.endings(schema), cost, rng)
    handed_down = zip(chain.givens[2:], inherited, strict=True)
    dead = {place: parent.deaths[own] for place, own in handed_down if own in parent.deaths} | dynamics.deaths(schema)
    dead |= {place: np.isin(np.arange(domain.sizes[place]), levels) for place, levels in final.items()}
    chain = fit_endings(analyst.gate, chain, list(final), dead, steady, endings, rng)
    found = found.model_copy(update={"listed": listed, **dynamics.within_levels(schema, moves, pairs, same)})
    history = history.model_copy(update={"dynamics": found})

    if (variable := schema.field_of(listed)) is not None:
        chain = _with_listing(analyst, chain, history, parent, variable, recurrence, rng)
    if schema.per_test:
        schema = with_drawn_ranks(schema, chain.draw(*_simulate(history, parent, _SIMULATED_ROWS, rng)[:2], rng))
    times = times_for_children(schema, (clock.column, clock.end) if clock else (), parent.times)
    return Learned(
        job.manifest(schema).model_copy(update={"history": history, "parent": above}),
        chain,
        domain,
        times,
        dead,
        theirs,
    )


def _discover(analyst: Analyst, job: TablePlan, times: Sequence[Source]) -> tuple[Schema, Clock | None]:
    specs = job.specs
    vote_on_kinds_and_counters(analyst, specs, job.keys)
    measured = find_measurements(specs)
    vote_on_spellings(analyst, specs, job.delimiter)
    timed, clock = clock_column(specs, job.declared.order_by), None
    analyst.gate.prepare(replace(job.focus, order=timed.sources[0] if timed else serial_order(specs)))
    if timed is not None:
        clock = find_limits(analyst, timed, specs, times)
    orders = discover_order(analyst, specs)
    clock = clock and add_gaps(analyst, clock, specs)
    schema = discover(analyst, specs, orders, job.declared, job.scorer)
    for spec in (spec for spec in specs if spec.name in measured and not spec.leads):
        schema = split_by_test(analyst, schema, spec, measured[spec.name], job.scorer)
    place = schema.field_of(clock.column if clock else None)
    return schema, clock if place is not None and any(schema.fields[place].interval_mass) else None


def _inherited(parent: Learned, count: str) -> tuple[int, ...]:
    """The parent's variables that its children depend on: their number, its target, its deaths, the rest."""
    schema, variables = parent.model.layout, parent.domain.variables
    timing = [*map(schema.field_of, (GAP, START)), *parent.chain.givens[:2]]
    others = [v for v, variable in enumerate(variables) if variable.shares.max() < _STILL and v not in timing]
    wanted = [v for v in (schema.field_of(count), parent.domain.target, *parent.deaths, *others) if v is not None]
    return tuple(dict.fromkeys(wanted))[:_MOST_INHERITED]


def _count_given(analyst: Analyst, first: int, shapes: Sequence[tuple[int, int]]) -> list[Variable]:
    """`shapes` are each variable's number of levels, and how many of them have no order."""
    diagonals = [np.where(np.eye(size), np.arange(size), -1) for size, _ in shapes]
    queries = [PairMarginal(place, place, bins) for place, bins in enumerate(diagonals, start=first)]
    cost = analyst.whole(shares.ONE_WAY) / (analyst.width + 2 * len(shapes))
    answers = analyst.gate.sums("schema", queries, [cost] * len(queries))
    # Every level that a parent may have must stay possible.
    return [
        Variable(answer.values.clip(answer.sigma / 20), answer.sigma, unordered)
        for answer, (_, unordered) in zip(answers, shapes, strict=True)
    ]


def _simulate(
    history: History, parent: Learned, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """The given levels and positions of about this many rows, and the real weight that one parent stands for."""
    layout, mixture = parent.model.layout, parent.chain.mixture
    each = len(lay_out(history, layout, mixture.draw(_PILOT_PARENTS, rng), rng)[0]) / _PILOT_PARENTS
    parents = int(rows / max(each, 1)) + 1
    _, position, given = lay_out(history, layout, mixture.draw(parents, rng), rng)
    return given, position, parent.domain.total / parents


def _successions(history: History, parent: Learned, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The given levels of some rows and of the rows after them, as frequent as the cap makes the real ones."""
    given, position, _ = _simulate(history, parent, _SIMULATED_ROWS, rng)
    sequence = np.cumsum(position == 0) - 1
    counted = rng.random(len(position)) * np.bincount(sequence)[sequence] < history.cap
    later = np.flatnonzero((position > 0) & counted)[:_SUCCESSIONS]
    return given[:, later - 1], given[:, later]


def _with_listing(
    analyst: Analyst,
    chain: Chain,
    history: History,
    parent: Learned,
    variable: int,
    recurrence: np.ndarray,
    rng: np.random.Generator,
) -> Chain:
    count = parent.model.layout.field_of(history.count)
    inherited = zip(chain.givens[2:], history.inherited, strict=True)
    traits = [(place, parent.domain.variables[own]) for place, own in inherited if own != count]
    return fit_listing(
        analyst.gate,
        chain,
        variable,
        traits,
        recurrence,
        lambda: _simulate(history, parent, _LIST_ROWS, rng),
        analyst.left,
        rng,
    )
