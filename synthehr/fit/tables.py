"""The order in which an extract's tables are learned, and how they share the budget."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from synthehr import shares
from synthehr.columns.column import ColumnSpec
from synthehr.css.policy import Policy
from synthehr.css.scoring import Scorer
from synthehr.discovery.analyst import Analyst
from synthehr.discovery.sequence.bounds import ContributionBounds
from synthehr.fit.history import learn_history
from synthehr.fit.table import Learned, TablePlan, learn_patients, tier_sizes
from synthehr.models.registry import generator
from synthehr.options import FitOptions, Progress
from synthehr.privacy.answers import Noisy
from synthehr.privacy.gate import Gate
from synthehr.records.queries import Focus
from synthehr.records.views import rows_in
from synthehr.spec.declared import Declared, DeclaredColumn
from synthehr.spec.layout import Relation
from synthehr.spec.roles import Roles

# A history's place, gaps and parent cost about as much as this many columns.
_HISTORY_COLUMNS = 6


def plan_tables(
    roles: Roles,
    bounds: ContributionBounds,
    options: FitOptions,
    scorers: Mapping[str, Scorer],
    policy: Policy,
    device: torch.device,
    progress: Progress,
) -> list[TablePlan]:
    """The patients first, then each table after its parent."""
    relations, top = roles.layout.relations, bounds.patient_table
    stream = torch.Generator(device).manual_seed(int(np.random.default_rng(options.seed).integers(2**63)))
    # Where there is one table, every patient has a row in it.
    number = DeclaredColumn(kind="number", min=str(int(len(relations) == 1)), decimals=0)

    def job(relation: Relation | None) -> TablePlan:
        name = None if relation is None else relation.name
        children = [place for place, own in enumerate(relations) if own.name != top and bounds.parent(own) == name]
        counts = [ColumnSpec(rows_in(place), number, "number") for place in children]
        return TablePlan(
            relation=relation,
            focus=Focus(name, top, None if name is None else bounds.caps.get(name)),
            specs=counts if relation is None else [*roles.specs(relation, options.target), *counts],
            declared=Declared() if name is None else roles.declared[name],
            scorer=Scorer(policy, []) if name is None else scorers[name],
            delimiter="," if name is None else roles.delimiters[name],
            target=None if relation is None else roles.own_target(relation, options.target),
            model=options.model,
            plan=generator(options.model).PLAN.for_tables(len(relations)),
            stream=stream,
            progress=progress,
        )

    first = next((relation for relation in relations if relation.name == top), None)
    return [job(first), *(job(relation) for relation in relations if relation is not first)]


def learn_all(
    gate: Gate, jobs: Sequence[TablePlan], bounds: ContributionBounds, relations: Sequence[Relation], tiers: Noisy
) -> list[Learned]:
    """The gate is focused on the first job, and `tiers` are its patients' weights."""
    claims = [
        (job.width + _HISTORY_COLUMNS * bool(place)) ** shares.TABLE_WIDTH_POWER for place, job in enumerate(jobs)
    ]
    parts = [claim / sum(claims[place:]) for place, claim in enumerate(claims)]
    if jobs[0].relation is None:
        parts[0] = min(shares.BARE_PATIENTS * math.sqrt(jobs[0].width), shares.MOST_FOR_BARE_PATIENTS)
    patients = float(tiers.values.sum())

    def analyst(job: TablePlan, share: float, total: float) -> Analyst:
        boost = shares.DISCOVERY_BOOST if job.relation is None else job.plan.schema_boost
        allowance, histories, linked = gate.left * share, job.focus.cap is not None, job.model != "independent"
        return Analyst(
            gate, total, job.width, allowance, gate.left - allowance, 1 / len(jobs), boost, histories, linked
        )

    learned = [learn_patients(analyst(jobs[0], parts[0], patients), jobs[0], tiers.sigma)]
    for job, share in zip(jobs[1:], parts[1:], strict=True):
        assert job.relation is not None
        gate.prepare(job.focus)
        rows = tier_sizes(gate, gate.left * share, patients)
        parent = [other.focus.table for other in jobs].index(bounds.parent(job.relation))
        own = analyst(job, share, max(float(rows.values.sum()), rows.sigma))
        found = learn_history(own, job, rows.sigma, learned, parent, rows_in(relations.index(job.relation)))
        learned.append(found)
    return learned
