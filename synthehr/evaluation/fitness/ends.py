"""Rows after a patient's record has ended: after a death, or after follow-up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from synthehr.cells import dates
from synthehr.evaluation.fitness.findings import Flaw, Rate, broken
from synthehr.evaluation.timelines.flags import onsets
from synthehr.evaluation.timelines.order import CALENDAR, Timeline, highest
from synthehr.evaluation.timelines.series import Code, Contents, Series

_MOST_GROUPS = 30


@dataclass(frozen=True, eq=False)
class _End:
    """A time for each real and each synthetic patient, which may be the end of their record."""

    timeline: Timeline
    place: int
    sides: list[np.ndarray]
    of_row: Code | None = None
    """If it is the time of a row that ends a history, the value that does."""

    @property
    def name(self) -> str:
        return self.timeline.member.relation.label(self.timeline.features[self.place].name)


def _ends(contents: Contents) -> Iterator[_End]:
    """Every quantity of which a patient has one value, and the dates of a row that ends a history."""
    timeline = contents.timeline
    places = {feature.name: place for place, feature in enumerate(timeline.features)}

    def latest(place: int, rows: Series | Code | None = None) -> list[np.ndarray]:
        kept = {side: slice(None) if rows is None else rows.sides[side].rows for side in (0, 2)}
        return [
            highest(timeline.sides[side].patients[own], timeline.values(side, place)[own], timeline.sides[side].people)
            for side, own in kept.items()
        ]

    quantities = [own for own in contents.series if own.feature.ordered and len(own.distinct) > 2 and not own.test]
    single = [places[own.name] for own in quantities if own.constant or own.sides[0].counts().max() == 1]
    single += [timeline.order_by] if timeline.order_by is not None and not timeline.member.repeats else []
    yield from (_End(timeline, place, latest(place)) for place in dict.fromkeys(single))
    timed = [place for place, own in enumerate(timeline.features) if own.type.calendar or place == timeline.order_by]
    for onset in (own for series in contents.series for own in onsets(series) if own.final):
        final = onset.series.having(onset.value)
        yield from (_End(timeline, place, latest(place, final), final) for place in timed if place not in single)


def late_rows(contents: Sequence[Contents]) -> Iterator[tuple[str, Flaw]]:
    """For each dated table, the worst end that real rows keep to and synthetic ones pass."""
    ends = [end for own in contents for end in _ends(own)]
    # Follow-up may end the record of the dead alone, while the living go on being tested.
    groups = [code for own in contents if own.timeline.lists_patients for code in own.codes][:_MOST_GROUPS]
    having = {code: [code.sides[side].counts() > 0 for side in (0, 2)] for code in groups}
    for timeline in (own.timeline for own in contents if not own.timeline.lists_patients):
        if timeline.clock is None or timeline.order_by is None:
            continue
        lasts = [highest(rows.patients, rows.times, rows.people) for rows in timeline.sides[::2]]
        flaws = [flaw for end in ends for flaw in _passed(timeline, lasts, end, having)]
        if flaws:
            yield timeline.name, max(flaws, key=lambda flaw: flaw.size)


def _passed(
    timeline: Timeline, lasts: list[np.ndarray], end: _End, having: dict[Code, list[np.ndarray]]
) -> Iterator[Flaw]:
    clock, feature, limits = timeline.clock, end.timeline.features[end.place], end.sides
    assert clock is not None
    if not (feature.type.calendar if timeline.scale == CALENDAR else feature.type.numeric):
        return
    if end.timeline is timeline and (end.of_row is not None or end.place == timeline.order_by):
        return
    if clock.whole_days != feature.whole_days:
        lasts, limits = ([own // dates.DAY for own in times] for times in (lasts, limits))
    known = [~np.isnan(last + limit) for last, limit in zip(lasts, limits, strict=True)]
    for group, members in [(end.of_row, known), *([] if end.of_row else having.items())]:
        real, made = ([own[side][known[side] & members[side]] for own in (lasts, limits)] for side in range(2))
        rates = Rate.of(real[0] > real[1]), Rate.of(made[0] > made[1])
        # Patients are held shuffled, so the next one's end is a random one.
        if rates[0].is_rule(np.sum(real[0] > np.roll(real[1], 1))) and (verdict := broken(*rates)):
            whom = f" with {group.name}" if group else f" with a {end.name}" if np.isnan(limits[0]).any() else ""
            problem = (
                f"{rates[1].patients}{whom} have a row whose {clock.name} is after their {end.name}. {rates[0].few}."
            )
            remedy = "Do not use the rows that come after it."
            yield Flaw("after", verdict, [clock.name, end.name], problem, remedy, rates[1].share)
            return
