"""The noisy votes on each column's kind, spelling and precision."""

from collections.abc import Sequence

import numpy as np

from synthehr import shares
from synthehr.cells import names
from synthehr.cells.formats import DAY_NUMBERS, LENGTHS, Format
from synthehr.cells.numbers import GRAINS
from synthehr.columns.column import ColumnSpec, format_count
from synthehr.columns.kind import Peers, Source
from synthehr.columns.resolution import reopen_counters, settle_kind
from synthehr.discovery.analyst import Voter
from synthehr.privacy.answers import FIRM, Noisy, combine
from synthehr.privacy.measurements import Query
from synthehr.records.views import OTHER, Formats, Partition, Patterns, Roundness, Split

# A column whose commonest format has fewer sigmas than this is nearly all gaps, and gets a second, sharper vote.
_SETTLED_SIGMAS = 6
# Among two dozen grains, a false one would add decimals to a column of whole numbers.
_GRAIN_SIGMAS, _UNSEEN_GRAIN_SIGMAS = 4.0, 6.0
# About the most rows that a patient's contribution is divided among.
_SPARSE_BOOST = 64
# These many formats are seldom the true one, and together would often pass by chance. So would any beside a clear one,
# and a score would then be learned as a measurement.
_UNUSUAL = [
    *LENGTHS, *DAY_NUMBERS, Format.YEAR, Format.EPOCH, Format.FAR_DATE, Format.MONTH, Format.PARTIAL_DATE,
    Format.DURATION, Format.MEASURE, Format.PRESSURE,
]  # fmt: skip
_LIKELY = [Format.BLANK, Format.BINARY, Format.SMALL]
_UNUSUAL_SIGMAS = 4.5


def _is_clear(formats: Noisy) -> bool:
    return bool(formats.values[Format.BINARY :].max() > _SETTLED_SIGMAS * formats.sigma)


def vote_on_kinds(voter: Voter, specs: Sequence[ColumnSpec]) -> None:
    asked = [spec for spec in specs if spec.type.needs_vote(spec.declared)]
    views = [Formats(column=s.name, diagnoses=not s.type.ordered and names.holds_diagnoses(s.name)) for s in asked]
    answers = voter.vote(views, shares.KINDS * len(views) / voter.width)
    unsettled = [i for i, own in enumerate(answers) if not _is_clear(own)]
    share = shares.KINDS * min(1, 4 * len(unsettled) / voter.width)
    for i, answer in zip(unsettled, voter.vote([views[i] for i in unsettled], share, sharpness=20), strict=True):
        answers[i] = combine([answers[i], answer])
    places = np.arange(format_count())
    for spec, answer in zip(asked, answers, strict=True):
        unusual = ~np.isin(places, _LIKELY) if _is_clear(answer) else np.isin(places, _UNUSUAL)
        sigmas = np.where(unusual, _UNUSUAL_SIGMAS, FIRM)
        spec.formats = np.where(answer.values > sigmas * answer.sigma, answer.values, 0)
        settle_kind(spec)


def vote_on_kinds_and_counters(voter: Voter, specs: Sequence[ColumnSpec], keys: Sequence[str]) -> None:
    """For a table with several rows for each patient."""
    doubtful = reopen_counters(specs, keys)
    voted = [spec for spec in specs if spec.undeclared]
    vote_on_kinds(voter, specs)
    _vote_on_sparse(voter, [spec for spec in voted if spec.plain_words and not spec.filled])
    for spec in doubtful:
        if not spec.counts_rows:
            spec.withhold("number")


def _vote_on_sparse(voter: Voter, specs: Sequence[ColumnSpec]) -> None:
    """Tell numbers from words in columns that are filled in too few rows to show, such as a seldom ordered test.

    The filled rows count for so much that each patient who has one counts in full.
    """
    views = []
    for spec in specs:
        source = Source(column=spec.name, kind="number")
        cells = Partition(source=source, pools=(OTHER,))
        views.append(Split(by=cells, views=(cells, cells, Roundness(source=source)), boosts=(0, *[_SPARSE_BOOST] * 2)))
    # A rehearsal answers none of these, and needs none.
    answers = voter.vote(views, shares.KINDS * min(2, 8 * len(views) / voter.width), sharpness=4)
    for spec, view, answer in zip(specs, views, answers, strict=False):
        counts = answer.significant(_GRAIN_SIGMAS)
        words, numbers = counts[view.by.size + 1], counts[2 * view.by.size :]
        if numbers.sum() > words:
            spec.kind = "auto"
            spec.formats[Format.POINT if numbers[GRAINS < 1].any() else Format.WHOLE] = numbers.sum() / _SPARSE_BOOST
            settle_kind(spec)


def vote_on_spellings(voter: Voter, specs: Sequence[ColumnSpec], delimiter: str) -> None:
    """Give each modelled column its sources."""
    ballots = [[Patterns(column=spec.name, patterns=own) for own in spec.type.ballots(spec)] for spec in specs]
    peers = Peers(delimiter, specs, _vote_in_groups(voter, ballots, most=2))
    for spec, votes in zip(specs, peers.votes, strict=True):
        spec.type.settle(spec, votes, peers)
    _vote_on_probes(voter, specs)
    quantities = [spec for spec in specs if spec.sources and spec.type.ordered]
    asked = [spec for spec in quantities if spec.declared.decimals is None]
    views = [[Roundness(source=source) for source in stepped(spec)] for spec in asked]
    for spec, own in zip(asked, _vote_in_groups(voter, views, most=np.inf, sharpness=2), strict=True):
        spec.roundness = Noisy(np.array([answer.values for answer in own]), own[0].sigma)
    for spec in quantities:
        settle_precision(spec)


def _vote_in_groups(
    voter: Voter, groups: Sequence[Sequence[Query]], most: float, sharpness: float = 1
) -> list[list[Noisy]]:
    """One query for each column takes the share for spelling, and more take up to `most` times that."""
    flat = [query for group in groups for query in group]
    answers = iter(voter.vote(flat, shares.SPELLING * min(most, len(flat) / voter.width), sharpness))
    return [[next(answers) for _ in group] for group in groups]


def _vote_on_probes(voter: Voter, specs: Sequence[ColumnSpec]) -> None:
    groups = [
        [Partition(source=probe.source, cuts=tuple(probe.cuts.tolist())) for probe in spec.type.probes(spec)]
        for spec in specs
    ]
    for spec, answers in zip(specs, _vote_in_groups(voter, groups, most=2, sharpness=3), strict=True):
        if answers:
            spec.type.refine(spec, [Noisy(answer.values[1:], answer.sigma) for answer in answers])


def stepped(spec: ColumnSpec) -> list[Source]:
    """The sources whose precision is learned. They come first, and `spec.roundness` has a row for each."""
    return [source for source in spec.sources if source.ordered and source.scale.domain(source) is None]


def roundness_of(spec: ColumnSpec, place: int) -> Noisy | None:
    return spec.roundness and Noisy(np.atleast_2d(spec.roundness.values)[place], spec.roundness.sigma)


def _grains_seen(spec: ColumnSpec, source: Source, votes: Noisy) -> np.ndarray:
    """Decimals that the vote on formats did not show need more: in a wide table one grain often passes by chance."""
    whole = source.type.numeric and spec.filled > 0 and not spec.formats[Format.POINT :].any()
    sigmas = np.where(whole & (source.scale.grains < 1), _UNSEEN_GRAIN_SIGMAS, _GRAIN_SIGMAS)
    return np.flatnonzero(votes.values > sigmas * votes.sigma)


def settle_precision(spec: ColumnSpec) -> None:
    """Set the step of a quantity's sources from the vote on roundness."""
    spec.sources = list(spec.sources)
    for place, source in enumerate(stepped(spec)):
        votes = roundness_of(spec, place)
        seen = _grains_seen(spec, source, votes) if votes else ()
        step = source.scale.choose_step(spec, source, float(source.scale.grains[max(seen)]) if len(seen) else None)
        spec.sources[place] = source.model_copy(update={"step": float(step)})
