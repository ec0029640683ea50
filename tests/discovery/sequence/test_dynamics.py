import numpy as np
import pandas as pd
import pytest
from fakes import discovered_history

from synthehr.discovery.sequence import dynamics
from synthehr.records.queries import Encoding
from synthehr.records.views import Move
from synthehr.schema.history import place_views

PATIENTS, LENGTH = 3_000, 4
CONTINUING = 1 - 1 / LENGTH
PAIRS = PATIENTS * CONTINUING


def history(patch, columns, **options):
    """`columns` are arrays of patients by rows. Their names hint at nothing unless a test needs that."""
    cells = {name: np.broadcast_to(own, (PATIENTS, LENGTH)).ravel() for name, own in columns.items()}
    frame = pd.DataFrame({"patient_id": np.arange(PATIENTS).repeat(LENGTH), **cells})
    analyst, specs, schema = discovered_history(patch, frame, LENGTH, mu=3, **options)
    analyst.gate.prepare(Encoding((*schema.views(), *place_views((1,)))))
    return analyst, specs, schema


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("seed", [None, 1])
def test_constant_rising_and_counting_columns_are_told_from_free_ones(monkeypatch, rng, seed):
    shape, faulty = (PATIENTS, LENGTH), rng.choice(["p", "q"], (PATIENTS, 1)).repeat(LENGTH, axis=1)
    faulty[:10, -1] = "p"
    columns = {
        "fixed": faulty,
        "free": rng.choice(["p", "q"], shape),
        "sticky": np.cumsum(rng.random(shape) < [0.5, 0.1, 0.1, 0.1], axis=1) % 2,
        "upward": np.cumsum(rng.integers(4, size=shape), axis=1),
        "tally": np.arange(LENGTH) + 1,
    }
    analyst, specs, schema = history(monkeypatch, columns, seed=seed)
    moves = dynamics.vote_on_changes(analyst, schema, ["patient_id"])
    assert moves["tally"].values[Move.ONE_HIGHER] == pytest.approx(PAIRS, abs=4 * moves["tally"].sigma)
    found = dynamics.settle_dynamics(schema, specs, moves, PAIRS, {})
    assert (found.constant, found.rising, found.counting) == (("fixed",), ("upward",), ("tally",))


def test_a_declaration_overrules_the_vote(monkeypatch, rng):
    columns = {"fixed": rng.choice(["p", "q"], (PATIENTS, 1)), "free": rng.choice(["p", "q"], (PATIENTS, LENGTH))}
    declared = {"columns": {"fixed": {"constant": False}, "free": {"constant": True}}}
    analyst, specs, schema = history(monkeypatch, columns, schema=declared)
    moves = dynamics.vote_on_changes(analyst, schema, ["patient_id"])
    assert dynamics.settle_dynamics(schema, specs, moves, PAIRS, {}).constant == ("free",)


def test_cells_that_keep_their_level_repeat_as_often_as_the_real_ones(monkeypatch, rng):
    values = rng.normal(100, 20, (PATIENTS, LENGTH)).round(1)
    values[: PATIENTS * 3 // 10] = values[: PATIENTS * 3 // 10, :1]
    analyst, _, schema = history(monkeypatch, {"x": values})
    moves = dynamics.vote_on_changes(analyst, schema, ["patient_id"])
    # If 60% of rows keep their level and 30% their very cell, then half of the former are repeats.
    found = dynamics.within_levels(schema, moves, PAIRS, same_level={0: 0.6})
    assert found == {"repeats": {"x": pytest.approx(0.5, abs=0.02)}, "drifts": {"x": 0.5}}


@pytest.mark.parametrize("seed", [None, 1])
def test_only_a_level_that_no_row_follows_ends_a_sequence(monkeypatch, rng, seed):
    ended = (rng.random((PATIENTS, 1)) < 0.3) & (np.arange(LENGTH) == LENGTH - 1)
    columns = {
        "went": np.where(ended, "died", rng.choice(["home", "away"], ended.shape)),
        "status": np.where(ended, "c", rng.choice(["a", "b"], ended.shape)),
        "ever_died": np.where(ended[:, -1:], "yes", "no"),
    }
    analyst, _, schema = history(monkeypatch, columns, seed=seed)

    def level(name, word):
        field = schema.fields[schema.field_of(name)]
        return schema.field_of(name), (field.levels[1 + field.view.words.index(f"'{word}")],)

    deaths = {place: tuple(np.flatnonzero(levels)) for place, levels in dynamics.deaths(schema).items()}
    assert deaths == dict([level("went", "died"), level("ever_died", "yes")])
    final = dynamics.vote_on_ends(analyst, schema, len(schema.fields) + 1, CONTINUING)
    assert final == dict([level("went", "died"), level("status", "c")])


@pytest.mark.parametrize("listed", [True, False])
def test_a_list_is_a_column_whose_values_recur_less_than_by_chance(monkeypatch, rng, listed):
    words = np.array(list("abcdefgh"))
    distinct = words[np.argsort(rng.random((PATIENTS, len(words))))[:, :LENGTH]]
    columns = {"free": rng.choice(words, distinct.shape)} | ({"held": distinct} if listed else {})
    analyst, _, schema = history(monkeypatch, columns, seed=1)
    name, never_again = dynamics.vote_on_list(analyst, schema, PAIRS, constant=[])
    assert name == ("held" if listed else None)
    assert never_again == listed
