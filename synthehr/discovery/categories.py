"""From a vocabulary and its noisy counts to a field of categories or diagnoses."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from synthehr.cells.text import fold
from synthehr.columns.codes.pools import chapter_pools
from synthehr.columns.codes.system import CODE, Code, code_in, readings
from synthehr.css.scoring import EMPTY, ORDINARY, Scorer
from synthehr.discovery.vocabulary import Vocabulary
from synthehr.privacy.answers import FIRM, SIGNIFICANT, Noisy, combine
from synthehr.records.views import OTHER, Partition
from synthehr.schema.fields import Field

# More levels than this cost time, and two-way marginals cannot tell them apart anyway.
_MAX_OWN_LEVELS = 32
# A value with fewer sigmas than this shares a level with the other rare ones of its group.
_OWN_LEVEL_SIGMAS = 4.0
# How much the factor of a pooled count varies between the words of a column.
_HINT_ERROR = 0.3
# The share of the pools that are kept which may be empty in truth.
_FALSE_POOLS = 0.01
# The sigmas that a class of a public domain needs. Below, the datasheet says that it is lost.
_IMPLIED = 0.5
# The sigmas that a code needs if the table is known to have it, but perhaps only in another column. Nearly any
# code can be a later entry of a list, so there it needs no more than an implied class.
_ELSEWHERE = 2.2


def counting_view(vocabulary: Vocabulary, scorer: Scorer) -> Partition:
    source = vocabulary.source
    pools = [f"{group}|" for group in dict.fromkeys(scorer.groups)]
    if source.type.coded:
        systems = {source.system} | {Code.of(w).system for w in vocabulary.words.values() if w.startswith(CODE)}
        pools += [pool for system in sorted(filter(None, systems)) for pool in chapter_pools(scorer, system)]
    return Partition(source=source, words=tuple(sorted(vocabulary.words.values())), pools=tuple(pools))


def word_marks(vocabulary: Vocabulary, words: tuple[str, ...], scorer: Scorer) -> np.ndarray:
    """What each word scores, together with the cells that follow from it."""
    marks = scorer.cell_marks(vocabulary.spec.name, pa.array([word[1:] for word in words], pa.string()))
    # Without its dot, ICD-9's E849.0 is also ICD-10's E84.90, and a real patient scores the stricter reading.
    dotted = vocabulary.spec.details.get("dotted", True)
    for place, word in enumerate(words):
        if word.startswith(CODE):
            code = Code.of(word)
            marks[place] = max(map(scorer.code_mark, readings(code.spelled(dotted, True))), default=ORDINARY)
    for name, lookup in vocabulary.followers.items():
        marks = np.maximum(marks, scorer.cell_marks(name, pa.array([lookup[fold(w)] for w in words], pa.string())))
    return marks


def rule_of(mark: int, scorer: Scorer) -> str | None:
    return None if mark == EMPTY else scorer.rule_names[mark]


def _word_counts(vocabulary: Vocabulary, words: tuple[str, ...], final: Noisy) -> np.ndarray:
    """The final counts, sharpened by those with which the words passed their thresholds."""
    hinted = [place for place, word in enumerate(words) if word in vocabulary.hints]
    hints = sum(vocabulary.hints[words[place]].values[0] for place in hinted)
    # A hint is the count divided by a factor that is about the same for all of a column's words.
    factor = max(1.0, final.values[hinted].sum() / hints) if hinted else 1.0
    counts = final.values.copy()
    for place, word in enumerate(words):
        earlier = vocabulary.counts.get(word)
        if hint := vocabulary.hints.get(word):
            earlier = Noisy(
                hint.values * factor,
                np.hypot(hint.sigma * factor, _HINT_ERROR * (factor - 1) * hint.values[0]),
            )
        # An earlier count far below the final one missed other spellings, or codes that were rolled up.
        if earlier and counts[place] - earlier.values[0] < SIGNIFICANT * np.hypot(final.sigma, earlier.sigma):
            counts[place] = combine([Noisy(counts[place : place + 1], final.sigma), earlier]).values[0]
    return counts


def bin_counts(vocabulary: Vocabulary, view: Partition, answer: Noisy, scorer: Scorer) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's count, or 0 if it may be empty in truth, and what it scores."""
    words, sigma = view.words, answer.sigma
    mass = answer.values.copy()
    mass[1 : 1 + len(words)] = _word_counts(vocabulary, words, Noisy(mass[1 : 1 + len(words)], sigma))
    guessed = dict.fromkeys(vocabulary.guessed, FIRM) | dict.fromkeys(vocabulary.implied & vocabulary.guessed, _IMPLIED)
    guessed |= {word: _IMPLIED if vocabulary.listed else _ELSEWHERE for word in guessed if view.source.type.coded}
    needed = [FIRM, *(guessed.get(word, 0) for word in words)]
    # Among a hundred empty pools, one often passes by chance. So the fewer pass, the more each must show.
    passing = max(1, int((mass[1 + len(words) :] > SIGNIFICANT * sigma).sum()))
    least = -ndtri(min(_FALSE_POOLS * passing / len(view.pools), 0.5))
    needed += [max(least, FIRM if pool.endswith("|") else SIGNIFICANT) for pool in view.pools]
    mass[mass < sigma * np.array(needed)] = 0
    # In histories a word is found by its patients and counted by its rows, of which a rare event has very few.
    uncounted = {*words} - {*vocabulary.counts, *vocabulary.hints, *vocabulary.guessed}
    if not vocabulary.spec.declared.values:
        mass[1 : 1 + len(words)] = np.maximum(mass[1 : 1 + len(words)], [sigma / 4 * (w in uncounted) for w in words])
    group_marks = [scorer.rule_names.index(pool.split("|")[0], ORDINARY) for pool in view.pools]
    return mass, np.array([EMPTY, *word_marks(vocabulary, words, scorer), *group_marks])


def category_field(vocabulary: Vocabulary, view: Partition, answer: Noisy, scorer: Scorer) -> Field | None:
    """None if nothing but blanks and unnamed values was found."""
    words, sigma = view.words, answer.sigma
    mass, marks = bin_counts(vocabulary, view, answer, scorer)
    codes = [code_in(word, view.source.system) for word in words]
    chapters = ["", *(code.chapter if code else "" for code in codes), *(pool.split("|")[1] for pool in view.pools)]
    if not any(mass[place] and (place <= len(words) or chapters[place]) for place in range(1, len(mass))):
        return None
    own = set(1 + np.argsort(-mass[1 : 1 + len(words)], kind="stable")[:_MAX_OWN_LEVELS])
    own -= set(np.flatnonzero(mass < _OWN_LEVEL_SIGMAS * sigma))
    labels = [
        "missing" if mark == EMPTY else place if place in own else f"{scorer.groups[mark]}|{chapters[place]}"
        for place, mark in enumerate(marks)
    ]
    levels = _number_levels(labels, mass, sigma)
    heaviest = [np.where(levels == level, mass, -1).argmax() for level in range(levels.max() + 1)]
    return Field(
        view=view.model_copy(update={"merged": tuple(levels.tolist())}),
        mass=tuple(mass.round(2).tolist()),
        sigma=sigma,
        rules=tuple(rule_of(marks[place], scorer) for place in heaviest),
    )


def _number_levels(labels: list[int | str], mass: np.ndarray, sigma: float) -> np.ndarray:
    """The level of each bin. Bins with one label share a level, and so do the light chapters of a sensitivity group.

    A bin with no mass joins `Other`, or else the heaviest level.
    """
    weight: defaultdict[int | str, float] = defaultdict(float)
    for label, count in zip(labels, mass, strict=True):
        weight[label] += count
    light = max(6 * sigma, mass.sum() / 50)
    labels = [h.split("|")[0] + "|" if isinstance(h, str) and "|" in h and weight[h] < light else h for h in labels]
    live = list(dict.fromkeys(label for label, count in zip(labels, mass, strict=True) if count))
    fallback = OTHER if OTHER in live else labels[int(mass.argmax())]
    return np.array([live.index(label if label in live else fallback) for label in labels])
