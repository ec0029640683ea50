"""The values that enough patients share to be named, found by Gaussian thresholding in several rounds."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from synthehr import shares
from synthehr.cells import names
from synthehr.cells.text import MISSING_MARKERS, fold
from synthehr.columns.codes.system import systems
from synthehr.columns.column import ColumnSpec
from synthehr.columns.kind import Source
from synthehr.discovery.analyst import (
    Analyst,
)
from synthehr.discovery.codes.lists import find_lists
from synthehr.discovery.codes.systems import recognise_codes
from synthehr.discovery.rules.confirming import can_confirm, confirm
from synthehr.discovery.rules.twins import exceptions_to, suspected_twins
from synthehr.discovery.vocabulary import Vocabulary
from synthehr.errors import SynthehrError
from synthehr.records.lists import Together
from synthehr.records.views import TEXT, TICK, FrequentValues

# Unnamed values in this share of all cells earn the whole of a further round.
_LONG_TAIL = 0.005
# A list of events has no more fields than this, with those for its times.
_EVENT_FIELDS = 7
_OPPOSITES = (
    ("yes", "no"),
    ("y", "n"),
    ("true", "false"),
    ("t", "f"),
    ("positive", "negative"),
    ("pos", "neg"),
    ("present", "absent"),
    ("ja", "nein"),
    ("oui", "non"),
)
_NO_ANSWER = (*MISSING_MARKERS, "u", "unk", "unknown")
# A column follows another if their joint values cover this much of the other's.
_FOLLOWS_COVERAGE = 0.9


def discover_vocabulary(analyst: Analyst, specs: list[ColumnSpec]) -> list[Vocabulary]:
    """One vocabulary for each field and each list. `specs` gains a column for the length of each list."""
    everything = [Vocabulary(spec, source) for spec in specs for source in spec.sources]
    for vocabulary in everything:
        vocabulary.add({TEXT + value: 0 for value in vocabulary.spec.declared.values if value})
    parents = _suspected_parents(everything)
    asked = [v for v in everything if not (v.words or v.spec.declared.bins or v.spec.small)]
    joint = [FrequentValues(source=parent.source, beside=Source(column=name)) for name, parent in parents.items()]
    views = [FrequentValues(source=vocabulary.source) for vocabulary in asked if not vocabulary.spec.declared.follows]
    views += joint
    if views:
        cost = analyst.cost(shares.COMMON_VALUES, len(views)) * len(views)
        found = analyst.frequent_values(views, cost, pooled=False)
        counts = iter(found.counts)
        for vocabulary in asked:
            vocabulary.add({} if vocabulary.spec.declared.follows else next(counts), found.sigma)
        for (name, parent), pairs in zip(parents.items(), counts, strict=True):
            child, (lookup, follows) = next(s for s in specs if s.name == name), _lookup(parent, pairs, found.sigma)
            if child.declared.follows or follows:
                _follow(child, parent, lookup)
        if analyst.linked:
            _find_twins(analyst, suspected_twins(everything, found.sigma), cost / len(views))
    everything = [vocabulary for vocabulary in everything if "parent" not in vocabulary.spec.details]
    recognise_codes(everything)
    everything = find_lists(analyst, specs, everything)
    wordy = [v for v in everything if not v.source.ordered and (v.followers or not v.spec.declared.values)]
    # Where one number stands in most rows, the others are few enough to be looked for like rare words.
    sparse = {
        id(v): len(v.spikes) for v in everything if any(s.values[0] > analyst.total / 2 for s in v.spikes.values())
    }
    rare = shares.RARE_LABELS if analyst.histories and len(everything) <= _EVENT_FIELDS else shares.RARE_VALUES
    _find_rarer(analyst, [*wordy, *(v for v in everything if id(v) in sparse)], rare)
    lumpy = [v for v in everything if len(v.spikes) > sparse.get(id(v), np.inf)]
    tails = analyst.vote([v.remainder() for v in wordy], shares.TAIL_SIZES, sharpness=2)
    unnamed = {id(v): tail.significant()[-1] for v, tail in zip(wordy, tails, strict=True)}
    share = shares.LONG_TAIL * min(1, sum(unnamed.values()) / (_LONG_TAIL * analyst.total * analyst.width))
    # A column with no common value at all holds names or serial numbers, and would only dilute the others.
    tailed = [v for v in wordy if unnamed[id(v)] and (v.words or v.source.type.coded)]
    # Each round leaves a list fewer unknown entries to spread a patient's norm over.
    if any(v.listed for v in tailed):
        _find_rarer(analyst, tailed, share := share * 0.3)
    _find_rarer(analyst, tailed + lumpy, max(share, 2 * shares.RARE_VALUES * bool(lumpy)))
    recognise_codes(wordy)
    coded = [v for v in wordy if v.source.system in systems() and not v.followers]
    in_lists = min(1, sum(unnamed[id(v)] for v in coded if v.listed) / analyst.total)
    _find_categories(analyst, coded, max(shares.RARE_VALUES, shares.CATEGORIES * in_lists))
    _guess_public_words([v for v in wordy if not (v.source.type.coded or v.followers or v.listed)])
    return everything


def _suspected_parents(everything: Sequence[Vocabulary]) -> dict[str, Vocabulary]:
    """For each column that may follow another, such as a code's description, that other column."""
    single = {v.spec.name: v for v in everything if len(v.spec.sources) == 1}
    parents = {}
    families = defaultdict(list)
    for name, vocabulary in single.items():
        if wanted := vocabulary.spec.declared.follows:
            parent = single.get(wanted)
            if parent is None or parent.source.ordered or parent.spec.declared.follows:
                raise SynthehrError(f"{name!r} can only follow a column of categories; declare {wanted!r} as one.")
            parents[name] = parent
        elif not vocabulary.source.ordered or (
            vocabulary.spec.details.get("decimals") == 0 and not vocabulary.spec.leads
        ):
            families[names.stem(name)].append(vocabulary)
    for family in families.values():
        parent = min(family, key=lambda v: (v.source.ordered, not v.source.type.coded))
        children = [v for v in family if v is not parent and not any(v is p for p in parents.values())]
        if not parent.source.ordered and not parent.words:
            parents |= {child.spec.name: parent for child in children}
    return parents


def _find_twins(analyst: Analyst, suspects: Sequence[tuple[Vocabulary, Vocabulary]], cost: float) -> None:
    """`cost` is that of one column in the first round. No name vouches for these, so their exceptions are counted."""
    if not suspects or not can_confirm(analyst.whole(shares.TWINS), analyst.total):
        return
    views = [FrequentValues(source=parent.source, beside=Source(column=child.spec.name)) for parent, child in suspects]
    found = analyst.frequent_values(views, min(cost * len(views), analyst.whole(shares.COMMON_VALUES) / 2), False)
    lookups = [_lookup(parent, pairs, found.sigma) for (parent, _), pairs in zip(suspects, found.counts, strict=True)]
    candidates = [
        exceptions_to(parent, child.spec.name, lookup, place)
        for place, ((parent, child), (lookup, follows)) in enumerate(zip(suspects, lookups, strict=True))
        if follows
    ]
    for place in (own.effect for own in confirm(analyst.gate, analyst.whole(shares.TWINS), candidates)):
        parent, child = suspects[place]
        if parent.spec.sources and child.spec.sources and not child.followers:
            _follow(child.spec, parent, lookups[place][0])


def _lookup(parent: Vocabulary, pairs: dict[str, float], sigma: float) -> tuple[dict[str, str], bool]:
    """The commonest cell beside each of the parent's words, and whether that seems to be the only one."""
    lookup: dict[str, str] = {}
    for pair in sorted(pairs, key=lambda pair: -pairs[pair]):
        lookup.setdefault(*pair.split("\n"))
    shared = [word for word in lookup if word in parent.counts]
    # Words just past the threshold may miss it the second time; clearly frequent ones may not.
    lost = [w for w, count in parent.counts.items() if w not in lookup and count.values[0] > 10 * sigma]
    covered = sum(pairs[f"{word}\n{lookup[word]}"] for word in shared)
    whole = sum(parent.counts[word].values[0] for word in shared + lost)
    follows = len(lookup) == len(pairs) and len(set(lookup.values())) > 1 and covered > _FOLLOWS_COVERAGE * whole
    return lookup, bool(follows)


def _follow(child: ColumnSpec, parent: Vocabulary, lookup: dict[str, str]) -> None:
    child.kind, child.sources, child.details = "follows", [], {"parent": parent.spec.name}
    parent.followers[child.name] = {fold(word): cell for word, cell in lookup.items()}
    parent.add(dict.fromkeys(lookup, 0))


def _find_rarer(analyst: Analyst, vocabularies: Sequence[Vocabulary], share: float) -> None:
    """Ask again, of the cells that are still unknown. Few of a patient's are, so thresholds are low."""
    asked: list[tuple[Vocabulary, str | None]] = [(v, name) for v in vocabularies for name in v.followers or [None]]
    if not asked:
        return
    views = [
        FrequentValues(source=v.source, known=tuple(v.followers[name]), beside=Source(column=name))
        if name
        else v.unknown()
        for v, name in asked
    ]
    found = analyst.frequent_values(views, analyst.whole(share), pooled=True)
    # In histories these counts are of patients, which says little about rows.
    sigma = None if analyst.histories else found.sigma
    for (vocabulary, name), keys in zip(asked, found.counts, strict=True):
        if name is None:
            vocabulary.add({k: n for k, n in keys.items() if sigma or not k.startswith(TICK)}, sigma, pooled=True)
            continue
        for pair in sorted(keys, key=lambda pair: -keys[pair]):
            word, cell = pair.split("\n")
            vocabulary.followers[name].setdefault(fold(word), cell)
            vocabulary.add({} if vocabulary.spec.declared.values else {word: keys[pair]}, sigma, pooled=True)
    for vocabulary in vocabularies:
        for lookup in vocabulary.followers.values():
            vocabulary.words = {form: word for form, word in vocabulary.words.items() if form in lookup}


def _find_categories(analyst: Analyst, coded: Sequence[Vocabulary], share: float) -> None:
    """Roll the unknown diagnoses up, in all columns together. Each column's own count then says which it has."""
    if coded:
        views = tuple(own.unknown(rolled_up=True) for own in coded)
        (found,) = analyst.frequent_values([Together(views)], analyst.whole(share), pooled=True).counts
        for own, word in itertools.product(coded, sorted(found, key=lambda word: -found[word])):
            own.guess(word) if len(coded) > 1 else own.add({word: found[word]})


def _guess_public_words(vocabularies: Sequence[Vocabulary]) -> None:
    """A column of 'No' may hold a rare 'Yes', or the other words of a column that looks like it."""
    known = [dict(v.words) for v in vocabularies if 1 < len(v.words) <= 6]
    for vocabulary in vocabularies:
        own = dict(vocabulary.words)
        answers = [form for form in own if form[1:] not in _NO_ANSWER]
        alike = [forms for forms in known if own and set(own) < set(forms)]
        for form, word in own.items():
            for pair in (pair for pair in _OPPOSITES if form[1:] in pair and len(answers) == 1):
                other = pair[1 - pair.index(form[1:])]
                spelled = TEXT + (other.upper() if word.isupper() else other if word.islower() else other.title())
                vocabulary.guess(spelled)
                # Among columns of 'No' and 'Steady', one of 'No' alone need not be a yes/no column.
                if 2 * sum(TEXT + other in forms for forms in alike) >= len(alike):
                    vocabulary.implied.add(spelled)
        for word in (word for forms in alike for word in forms.values()):
            vocabulary.guess(word)
