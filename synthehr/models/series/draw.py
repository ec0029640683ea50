"""From a sequence's normal variables to its summaries, and from those to its events."""

from dataclasses import dataclass

import numpy as np

from synthehr.records.series.observations import Memory, Observations, Runs
from synthehr.records.series.queries import occasion_context
from synthehr.schema.draws import ticks_at
from synthehr.schema.fields import Field
from synthehr.schema.history import MOST_ROWS_OF_A_PARENT, possible
from synthehr.schema.series import SeriesModel, positive_mass, ranks_of

# A shift of the normal variables is found to within 16 / 2**14, which seldom leaves a row too many.
_LARGEST_SHIFT, _BISECTIONS = 8.0, 14
_OF_TWO = ("trend", "span")


@dataclass(frozen=True, eq=False)
class Summaries:
    """Of several sequences."""

    occasions: np.ndarray
    counts: np.ndarray
    """Series by sequences."""
    values: dict[tuple[str, int | None], np.ndarray]
    """By kind and series, in the order of the margins. NaN where a summary is undefined."""

    def features(self, model: SeriesModel) -> np.ndarray:
        found = [own.summary.feature(values) for own, values in zip(model.margins, self.values.values(), strict=True)]
        return np.transpose(found)

    def take(self, sequences: np.ndarray) -> "Summaries":
        values = {name: own[sequences] for name, own in self.values.items()}
        return Summaries(self.occasions[sequences], self.counts[:, sequences], values)


def summaries_of(model: SeriesModel, normal: np.ndarray, sizes: np.ndarray, spans: np.ndarray | None) -> Summaries:
    """`normal` is sequences by margins, and `sizes` are a wide table's numbers of rows. `spans` are of the window."""
    normal = np.ascontiguousarray(normal.T)
    values: dict[tuple[str, int | None], np.ndarray] = {
        (m.summary.kind, m.summary.series): m.values(own, model.window, spans)
        for m, own in zip(model.margins, normal, strict=True)
    }
    occasions = values.get(("occasions", None), sizes).astype(np.int64)
    counts = np.tile(occasions, (len(model.series), 1))
    if model.adds_up:
        counts = _adding_up(model, normal, occasions)
    else:
        for place in model.amounts:
            rate = values.get(("rate", place))
            counts[place] = np.nan_to_num(values["count", place] if rate is None else np.rint(rate * occasions).clip(1))
        if model.long and len(empty := np.flatnonzero(~counts[_untwinned(model)].any(axis=0))):
            counts[:, empty] = _adding_up(model, normal[:, empty], np.ones(len(empty)))
    counts = counts[[place if series.twin is None else series.twin for place, series in enumerate(model.series)]]
    counts = np.minimum(counts, occasions if model.together else MOST_ROWS_OF_A_PARENT)
    if model.totals:
        stretch = np.interp(counts.sum(axis=0), *np.transpose(model.totals))
        counts = np.maximum(np.rint(counts * stretch).astype(np.int64), counts > 0).clip(0, MOST_ROWS_OF_A_PARENT)
        counts[list(model.once)] = np.minimum(counts[list(model.once)], 1)
        occasions = np.maximum(occasions, counts.max(axis=0))
    for summary in (margin.summary for margin in model.margins):
        kind, amount = summary.kind, occasions if summary.series is None else counts[summary.series]
        own = {"count": amount, "rate": amount / occasions}.get(kind, values[kind, summary.series])
        defined = summary.memory.has_level(amount) if summary.memory and kind == "level" else amount > (kind in _OF_TWO)
        values[kind, summary.series] = np.where(defined, own, np.nan)
    return Summaries(possible(occasions), possible(counts), values)


def _untwinned(model: SeriesModel) -> list[int]:
    return [place for place, series in enumerate(model.series) if series.twin is None]


def _adding_up(model: SeriesModel, normal: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The counts once all of a sequence's variables are shifted alike, just so far that they add up to its total."""
    steps = {series: (model.margins[own].thresholds(), normal[own]) for series, own in model.amounts.items()}
    counts = np.zeros((len(model.series), len(totals)), dtype=np.int64)

    def counted(shift: np.ndarray) -> np.ndarray:
        for series, (thresholds, own) in steps.items():
            counts[series] = own + shift > thresholds[0]
            rows = np.flatnonzero(counts[series])
            counts[series, rows] = np.searchsorted(thresholds, own[rows] + shift[rows])
        return counts

    enough = np.full(len(totals), _LARGEST_SHIFT)
    for step in _LARGEST_SHIFT / 2.0 ** np.arange(_BISECTIONS):
        enough -= step * (counted(enough - step).sum(axis=0) >= totals)
    return counted(enough)


def chosen_occasions(model: SeriesModel, drawn: Summaries, occasions: Runs, normal: np.ndarray) -> list[np.ndarray]:
    """Each series' occasions. `normal` is occasions by the scattered series."""
    found: list[np.ndarray] = []
    variables = dict(zip(model.scattered, normal.T, strict=True))
    for place, (series, counts) in enumerate(zip(model.series, drawn.counts, strict=True)):
        if series.twin is not None:
            found.append(found[series.twin])
            continue
        left_out = (occasions.counts - counts)[occasions.owner]
        taken = occasions.position >= left_out
        if place in variables:
            open_ = np.flatnonzero(((counts > 0) & (counts < occasions.counts))[occasions.owner])
            # One sort orders each sequence's occasions, as no normal variable reaches 30.
            taken[open_[np.argsort(occasions.owner[open_] * 64.0 + variables[place][open_])]] = taken[open_]
        found.append(np.flatnonzero(taken))
    return found


def scores_of(memory: Memory, drawn: Summaries, series: int, innovations: np.ndarray) -> np.ndarray:
    """A series' normal scores: a stationary process, given its mean and its trend in each sequence."""
    # The import takes half a second, which tables without series need not wait.
    from scipy.signal import lfilter

    # AR(1) plus noise is ARMA(1, 1), which needs only one innovation for each value.
    variance = memory.fading * (1 - memory.decay**2) + memory.noise * (1 + memory.decay**2)
    ratio = memory.decay * memory.noise / max(variance, 1e-12)
    theta = -2 * ratio / (1 + np.sqrt(max(1 - 4 * ratio**2, 0)))
    scores = lfilter([1, theta], [1, -memory.decay], innovations) * np.sqrt(variance / (1 + theta**2))
    runs = Runs(drawn.counts[series])
    scores *= memory.scale(runs.counts)[runs.owner]
    of_mean, of_line = memory.spreads(runs.counts)
    scores += (np.nan_to_num(drawn.values["level", series] * of_mean) - runs.means(scores))[runs.owner]
    if (trend := drawn.values.get(("trend", series))) is not None:
        scores += np.nan_to_num(trend * of_line - runs.sums(scores * runs.line))[runs.owner] * runs.line
    return np.asarray(scores)


def ranks_at(model: SeriesModel, drawn: Summaries, at: list[np.ndarray], innovations: np.ndarray) -> list[np.ndarray]:
    """Each series' values. `innovations` are occasions by the valued series, or one column that all of them read."""
    found = [np.full(len(own), 0.5) for own in at]
    for column, place in enumerate(model.valued):
        series = model.series[place]
        assert series.memory is not None
        own = innovations[at[place], column % innovations.shape[1]]
        found[place] = ranks_of(scores_of(series.memory, drawn, place, own), series.knots).clip(1e-7, 1 - 1e-7)
    return found


def draw_events(model: SeriesModel, drawn: Summaries, gaps: Field | None, rng: np.random.Generator) -> Observations:
    """`gaps` is the field of the times between rows. In a long table, an occasion may be left without a series."""
    if model.together:
        occasions = Runs(drawn.occasions)
        normal = rng.standard_normal((len(occasions.owner), len(model.scattered)), dtype=np.float32)
        normal = model.occasions.draw(occasion_context(occasions), normal) if model.occasions else normal
        at, times = chosen_occasions(model, drawn, occasions, normal), np.zeros(len(occasions.owner))
        if model.timed:
            steps = _gaps(gaps, occasions, rng) * (rng.random(len(times)) >= model.ties)
            times, start = _elapsed(steps, occasions, drawn), drawn.values.get(("start", None))
            start = (
                drawn.values["end", None] - times[occasions.starts + occasions.counts - 1] if start is None else start
            )
            times += start[occasions.owner]
    else:
        occasions, times, at = _onsets(model, drawn, gaps, rng)
    innovations = rng.standard_normal((len(times), len(model.valued) if model.residuals else 1), dtype=np.float32)
    if model.residuals:
        innovations = model.residuals.draw(innovations[:, :0], innovations)
    return Observations(occasions, times, at, ranks_at(model, drawn, at, innovations))


def _gaps(gaps: Field | None, runs: Runs, rng: np.random.Generator) -> np.ndarray:
    """The time before each item, which is never 0 but for a sequence's first."""
    if gaps is None or not (positive := positive_mass(gaps)).any():
        return np.asarray(runs.position > 0, dtype=float)
    return np.asarray(ticks_at(gaps, positive, rng.random(len(runs.owner)), rng).clip(1) * (runs.position > 0))


def _running(steps: np.ndarray, runs: Runs) -> np.ndarray:
    sums = np.cumsum(steps)
    return np.asarray(sums - sums[runs.starts[runs.owner]])


def _elapsed(steps: np.ndarray, runs: Runs, drawn: Summaries) -> np.ndarray:
    """The time since each sequence's first occasion. Gaps stretch to its span, and none falls below one tick."""
    if (span := drawn.values.get(("span", None))) is None:
        return _running(steps, runs)
    rigid = np.minimum(steps, 1)
    elastic = steps - rigid / 2
    stretch = (np.nan_to_num(span) - runs.sums(rigid)).clip(0) / runs.sums(elastic).clip(1e-9)
    return np.asarray(_running(rigid, runs) + np.rint(_running(elastic, runs) * stretch[runs.owner]))


def _onsets(
    model: SeriesModel, drawn: Summaries, gaps: Field | None, rng: np.random.Generator
) -> tuple[Runs, np.ndarray, list[np.ndarray]]:
    """Each label's rows start at its own time. Returns the rows in order, their times, and each label's rows."""
    each, firsts = map(Runs, drawn.counts), [drawn.values["first", place] for place in range(len(drawn.counts))]
    end = max(own.summary.edges[-1] for own in model.margins if own.is_time) - 1
    latest, owners, parts = np.fmax.reduce(firsts), [], []
    for runs, first in zip(each, firsts, strict=True):
        # A label recurs over the rest of the record, which goes on a little past the latest onset.
        steps = _gaps(gaps, runs, rng) * rng.uniform(0.5, 1.5, len(runs.owner))
        reach = (np.minimum(latest + 2 * runs.sums(steps), end) - first) * rng.random(len(first)) ** (
            1 / runs.counts.clip(1)
        )
        elapsed = _running(steps, runs) * (reach / runs.sums(steps).clip(1e-9))[runs.owner]
        parts.append(first[runs.owner] + np.floor(elapsed) + runs.position)
        owners.append(runs.owner)
    times = np.concatenate(parts)
    order = np.lexsort((rng.random(len(times)), times, np.concatenate(owners)))
    at = np.split(np.argsort(order), np.cumsum(drawn.counts.sum(axis=1))[:-1])
    return Runs(drawn.counts.sum(axis=0)), times[order], at
