"""A fit on several ranks: each reads its table and runs the stops, and no row may count on two of them."""

import hashlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from synthehr.api.fitting import Fitting
from synthehr.checking.fingerprint import row_hashes
from synthehr.checking.stops import refuse_doubtful_unit
from synthehr.errors import SynthehrError, TooFewPatientsError
from synthehr.io.folders import ALONE, DataSource
from synthehr.io.table import Table, TextColumn
from synthehr.options import Progress, rank, world_size
from synthehr.privacy.backends.ranks import Channel, Ranks
from synthehr.records import lists, queries, views
from synthehr.records.extract import Extract
from synthehr.records.linking import link
from synthehr.records.patients import key_hashes
from synthehr.records.series import observations
from synthehr.records.series import queries as series
from synthehr.storage.model import Fitted
from synthehr.storage.modelfile import from_members, to_members

if TYPE_CHECKING:
    from synthehr.api.synthesizer import Synthesizer

RANK_MARK = "{rank}"
# The rows of each part that are judged together, for a person who has one row on each rank.
_POOLED_ROWS = 200_000


def refuse_shared_rows(parts: Sequence[np.ndarray]) -> None:
    """`parts` are the hashes of each rank's rows. With no key, a copied row looks like two people who are alike."""
    for place, own in enumerate(parts):
        others = np.concatenate([part for other, part in enumerate(parts) if other != place])
        rows, counts = np.unique(own, return_counts=True)
        # By Good and Turing, rows seen twice in a part foretell how many of its lone rows chance repeats elsewhere.
        chance = 2 * (counts == 2).sum() * len(others) / max(len(own), 1)
        copied = len(own) and any(np.array_equal(np.sort(own), np.sort(part)) for part in parts[place + 1 :])
        if copied or np.isin(rows[counts == 1], others).sum() > 1.5 * chance + 5 * math.sqrt(chance) + 2:
            raise SynthehrError(
                "The ranks' tables have rows in common and no patient key, so those rows would count twice. "
                "Give each rank different rows, or all ranks the very same table."
            )


def _errors_first(outcomes: Sequence[dict[str, Any]]) -> None:
    for outcome in outcomes:
        if "error" in outcome:
            raise (TooFewPatientsError if outcome["too few"] else SynthehrError)(outcome["error"])


def _attempt(step: Callable[[], Mapping[Any, Any]]) -> dict[str, Any]:
    """A step's result or its error, as a message for the other ranks."""
    try:
        return dict(step())
    except SynthehrError as error:
        return {"error": str(error), "too few": isinstance(error, TooFewPatientsError)}


def _refuse_overlap(channel: Channel, extract: Extract, hashes: np.ndarray) -> None:
    """For tables that are each rank's own part."""
    table, key = extract.tables[ALONE], extract.patient_id
    if key is None:
        refuse_shared_rows(channel.exchange(hashes))
    else:
        everyone = np.concatenate(channel.exchange(np.setdiff1d(key_hashes(table, key), np.zeros(1, np.uint64))))
        if len(np.unique(everyone)) < len(everyone):
            raise SynthehrError(f"Some patients have rows in more than one rank's file; split the files by {key!r}.")
    if not extract.roles.key_is_declared:
        head = table.filter(np.arange(len(table)) < _POOLED_ROWS)
        heads = channel.exchange(pa.table({name: head.column(name).cells() for name in table.names}))
        batches = [{name: TextColumn.of(own[name]) for name in table.names} for own in heads]
        pooled = replace(extract, tables={ALONE: Table(table.names, batches)})
        refuse_doubtful_unit(pooled, link(pooled))


def across_ranks(synthesizer: "Synthesizer", data: DataSource, progress: Progress) -> Fitted:
    """Ranks that hold the very same table share out its patients. Otherwise each table is that rank's own part."""
    channel = Channel(
        kind
        for module in (lists, observations, queries, series, views)
        for kind in vars(module).values()
        if isinstance(kind, type)
    )
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    fitting = Fitting(synthesizer, data if path is None else path.replace(RANK_MARK, str(rank())))
    if (table := fitting.extract.tables.get(ALONE)) is None:
        raise SynthehrError("Several ranks can fit one table, not linked ones; fit these in one process.")
    hashes, key = row_hashes(table, table.names), fitting.extract.patient_id
    names, digests = zip(*channel.exchange((table.names, hashlib.sha256(hashes.data).hexdigest())), strict=True)
    own_part = len(set(digests)) > 1
    if len(set(names)) > 1:
        raise SynthehrError("The ranks' tables must have the same columns in the same order.")
    if own_part and path is not None and RANK_MARK not in path:
        raise SynthehrError(f"{path} differs between the ranks; if each has its own part, put {RANK_MARK} in its name.")
    screens = own_part or not rank()
    parts = channel.exchange(_attempt(lambda: fitting.screen(None if own_part else 1.0).fingerprint if screens else {}))
    _errors_first(parts)
    if own_part:
        _refuse_overlap(channel, fitting.extract, hashes)
    else:
        owners = key_hashes(table, key) if key else np.arange(len(table), dtype=np.uint64)
        fitting.extract = fitting.extract.filter({ALONE: owners % np.uint64(world_size()) == rank()})
    backend = Ranks(fitting.shard(), channel)
    if rank():
        outcome = backend.follow()
    else:
        kinds = {kind for part in parts for kind in part}
        charge = fitting.charge({kind: np.concatenate([own[kind] for own in parts if kind in own]) for kind in kinds})
        outcome = channel.broadcast(_attempt(lambda: to_members(fitting.learn(charge, progress, backend))))
    _errors_first([outcome])
    return from_members(outcome)
