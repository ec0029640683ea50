"""The votes on what ties tables together beyond their parents' keys: side keys, and totals of the rows below."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from synthehr import shares
from synthehr.cells.formats import Format
from synthehr.columns.column import ColumnSpec
from synthehr.columns.kind import Source
from synthehr.fit.table import TablePlan
from synthehr.privacy.answers import FIRM, SIGNIFICANT, Noisy
from synthehr.privacy.gate import Gate
from synthehr.records.ties import STANDINGS, Tie, possible
from synthehr.records.views import Agreement, Match, Partition, tie_of, total_of
from synthehr.schema.totals import Total
from synthehr.spec.layout import Relation
from synthehr.spec.parts import side_keys
from synthehr.storage.model import TableModel, lineage

# No more is spent than would measure one histogram to this share of the patients.
_PRECISION = 1 / 1000
# Among a hundred bins, a false one would tie some keys to the wrong rows.
_TIE_SIGMAS, _KNOWN_SIGMAS = 4.5, 2.5
# A standing is taken for impossible only if this share of the rows would have shown there.
_MOST_UNSEEN = 0.05
# A total is believed only on so many rows that a seventh of them breaking it would show.
_EVIDENCE_SIGMAS = 20
# A share of rows this small is taken for faults in the data.
_FAULTS = 0.01
# Small counts often agree by chance, so the true total need not be the first that a row agrees with.
_SUSPECTS = 3


@dataclass(frozen=True)
class LinkBudget:
    """The μ² that is kept back while the tables are learned, since the votes need their order and their kinds."""

    side_keys: float
    totals: float

    @classmethod
    def of(cls, gate: Gate, jobs: Sequence[TablePlan], relations: Sequence[Relation], patients: float) -> "LinkBudget":
        enough, tables = (_PRECISION * patients) ** -2, [job.relation for job in jobs if job.relation]
        keyed = any(side_keys(job.relation, relations) for job in jobs if job.relation and job.focus.cap)
        nested = any(own.parent for own in tables) or (jobs[0].relation is not None and len(jobs) > 1)
        return cls(min(shares.SIDE_KEYS * gate.left, enough) * keyed, min(shares.TOTALS * gate.left, enough) * nested)


def learn_links(
    gate: Gate,
    budget: LinkBudget,
    jobs: Sequence[TablePlan],
    tables: Sequence[TableModel],
    relations: Sequence[Relation],
) -> tuple[TableModel, ...]:
    """The tables with their side keys and totals."""
    keys = [side_keys(table.relation, relations) if table.relation else [] for table in tables]
    totals, found = _find_totals(gate, budget.totals, jobs, tables), []
    for place, (job, table) in enumerate(zip(jobs, tables, strict=True)):
        above = [tables[own].relation for own in lineage(tables, place)]
        ties = {
            key: _vote_on_ties(gate, budget.side_keys / sum(map(len, keys)), job, above, key) for key in keys[place]
        }
        found.append(table.model_copy(update={"ties": ties, "totals": _fitting(totals, table)}))
    return tuple(found)


def _vote_on_ties(
    gate: Gate, cost: float, job: TablePlan, above: Sequence[Relation | None], column: str
) -> tuple[tuple[float, ...], ...]:
    """`above` are the relations of the job's own part and of its ancestors."""
    assert job.relation is not None
    table, declared = job.relation.references[column], column in job.declared.references
    steps, key = next(((at, own.key) for at, own in enumerate(above) if own and own.name == table), (0, None))
    if job.focus.cap is None or key is None:
        shares = _always(Tie.BLANK if declared or key is None else Tie.UNKNOWN)
    else:
        size, source = STANDINGS * len(Tie), Source(column=tie_of(column, key, steps), kind="number")
        view = Partition(source=source, cuts=tuple(range(1, size)), merged=(0, *range(size)))
        gate.prepare(job.focus)
        shares = _tie_shares(gate.sums("links", [view], [cost])[0], declared)
    return tuple(map(tuple, shares.tolist()))


def _always(tie: Tie) -> np.ndarray:
    return np.eye(len(Tie))[[tie] * STANDINGS]


def _tie_shares(answer: Noisy, declared: bool) -> np.ndarray:
    """Standings by ties. A row of zeros means that no real row could stand there."""
    counts = answer.values.reshape(STANDINGS, len(Tie)) * possible()
    firm = counts > _TIE_SIGMAS * answer.sigma
    if not firm.any():
        return _always(Tie.BLANK)
    # Once a tie and a standing are both known to occur, less is needed to believe them together.
    counts *= firm.any(axis=0) & firm.any(axis=1, keepdims=True) & (counts > _KNOWN_SIGMAS * answer.sigma)
    # A key that names no row is written blank, unless only its name suggested that it ever does.
    if declared or firm[:, Tie.SAME :].any():
        counts[:, Tie.BLANK] += counts[:, Tie.UNKNOWN]
        counts[:, Tie.UNKNOWN] = 0
    pooled = counts.sum(axis=0) * possible()
    # A key that is blank where it has no row to name need not be blank where it has one.
    pooled[pooled[:, Tie.SAME :].any(axis=1), Tie.BLANK] = counts[counts[:, Tie.SAME :].any(axis=1), Tie.BLANK].sum()
    unseen = _TIE_SIGMAS * answer.sigma / counts.sum()
    counts = np.where(firm.any(axis=1, keepdims=True), counts, pooled)
    counts[~counts.any(axis=1), Tie.BLANK] = unseen > _MOST_UNSEEN
    return np.asarray(counts / counts.sum(axis=1, keepdims=True).clip(1e-12))


def _numbers(job: TablePlan, table: TableModel) -> list[Source]:
    """How to read each of the table's columns of plain numbers."""
    drawn = {column.name for column in table.layout.shown if column.type.numeric}
    specs = [spec for spec in job.specs if spec.name in drawn and spec.sources]
    return [spec.sources[0].model_copy(update={"since": None}) for spec in specs]


def _candidates(place: int, jobs: Sequence[TablePlan], tables: Sequence[TableModel]) -> dict[Source, Total]:
    """All that a column could total, counts first, by the derived column that holds it."""
    below: dict[str, list[Source]] = {}
    for other, table in enumerate(tables):
        if table.relation and place in lineage(tables, other)[1:]:
            below.setdefault(table.relation.name, _numbers(jobs[other], table))
    wanted = [*((name, None) for name in below), *((name, own) for name, sources in below.items() for own in sources)]
    return {
        Source(column=total_of(name, own), kind="number"): Total(table=name, column=own and own.column)
        for name, own in wanted
    }


def _find_totals(
    gate: Gate, cost: float, jobs: Sequence[TablePlan], tables: Sequence[TableModel]
) -> dict[tuple[str, str], Total]:
    """By table and column. Half of the cost finds suspects, and half counts the exceptions to those."""
    firsts = {table.relation.name: place for place, table in reversed(list(enumerate(tables))) if table.relation}
    candidates = {name: _candidates(place, jobs, tables) for name, place in firsts.items()}
    screened = [
        (name, Agreement(source=source, others=tuple(candidates[name])))
        for name, place in firsts.items()
        for source in _numbers(jobs[place], tables[place]) * bool(candidates[name])
    ]

    def ask(views: Sequence[tuple[str, Agreement]]) -> list[Noisy]:
        answers = []
        for name in dict.fromkeys(name for name, _ in views):
            own = [view for table, view in views if table == name]
            gate.prepare(jobs[firsts[name]].focus)
            answers += gate.sums("links", own, [cost / 2 / len(views)] * len(own))
        return answers

    suspects = []
    for (name, view), answer in zip(screened, ask(screened), strict=True):
        agreeing = answer.significant(FIRM)[len(Match) :]
        # If a total is among them, every row agrees with one.
        if answer.values[Match.DIFFERS] < _FAULTS * agreeing.sum() + FIRM * answer.sigma:
            likeliest = [own for own in np.argsort(-agreeing)[:_SUSPECTS] if agreeing[own]]
            suspects += [(name, view.model_copy(update={"others": (view.others[own],)})) for own in likeliest]
    found = {}
    for (name, view), answer in sorted(zip(suspects, ask(suspects), strict=True), key=_most_exceptions_first):
        agreeing, exceptions = answer.values[-1], answer.values[Match.DIFFERS]
        if agreeing > _EVIDENCE_SIGMAS * answer.sigma and exceptions < _FAULTS * agreeing + SIGNIFICANT * answer.sigma:
            spec = next(spec for spec in jobs[firsts[name]].specs if spec.name == view.source.column)
            found[name, spec.name] = _completed(candidates[name][view.others[0]], spec, answer)
    return found


def _most_exceptions_first(suspect: tuple[object, Noisy]) -> float:
    return -float(suspect[1].values[Match.DIFFERS])


def _completed(total: Total, spec: ColumnSpec, answer: Noisy) -> Total:
    seen = answer.significant() > 0
    at_zero = None if seen[Match.BLANK_AT_ZERO] and seen[Match.BOTH_ZERO] else bool(seen[Match.BLANK_AT_ZERO])
    blanks = {"blank_at_zero": at_zero, "blank_otherwise": None if seen[Match.BLANK] else False}
    return total.model_copy(update={"flag": 0 < spec.filled == float(spec.formats[Format.BINARY]), **blanks})


def _fitting(totals: Mapping[tuple[str, str], Total], table: TableModel) -> dict[str, Total]:
    """A table's totals hold in all its parts that have the column."""
    name = table.relation and table.relation.name
    numbers = [column.name for column in table.layout.shown if column.type.numeric]
    return {column: total for (own, column), total in totals.items() if own == name and column in numbers}
