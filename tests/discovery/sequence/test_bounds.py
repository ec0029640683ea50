import numpy as np
import pandas as pd
import pytest
from fakes import fake_gate

from synthehr.discovery.sequence.bounds import ContributionBounds, choose_bounds

PATIENTS = 4_000


def table(shares):
    """`shares` of the patients have each number of rows."""
    counts = np.repeat(list(shares), [round(share * PATIENTS) for share in shares.values()])
    return pd.DataFrame({"patient_id": np.arange(len(counts)).repeat(counts), "x": 1})


def bounds(monkeypatch, data, needed=0, **options):
    gate = fake_gate(monkeypatch, data, **options)
    return choose_bounds(gate, gate.roles.layout.relations, PATIENTS, needed)


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(
    ("shares", "needed", "cap"),
    [
        ({4: 1}, 0, 4),
        # The few longest histories are not worth covering.
        ({2: 0.5, 3: 0.48, 50: 0.02}, 0, 3),
        # A cap of 4 leaves 0.85/4 + 0.15 of the weight, which is under the 40% that must stay.
        ({1: 0.85, 16: 0.15}, 0, 3),
        # A cap of 3 leaves 0.85/3 + 0.15, which is less than this table needs.
        ({1: 0.85, 16: 0.15}, 0.5 * PATIENTS, 2),
    ],
)
def test_the_cap_covers_most_patients_and_leaves_enough_weight(monkeypatch, shares, needed, cap, seed):
    assert bounds(monkeypatch, table(shares), needed, seed=seed) == ContributionBounds(None, {"": cap})


@pytest.mark.parametrize(
    ("twice", "expected"), [(0.01, ContributionBounds("", {})), (0.1, ContributionBounds(None, {"": 2}))]
)
def test_a_few_duplicates_make_no_histories(monkeypatch, twice, expected):
    assert bounds(monkeypatch, table({1: 1 - twice, 2: twice})) == expected


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ({"baseline": {1: 1}, "deaths": {1: 0.2}, "labs": {3: 1}}, ("baseline", {"deaths": 1, "labs": 3})),
        ({"deaths": {1: 0.2}, "labs": {3: 1}}, (None, {"deaths": 1, "labs": 3})),
        ({"baseline": {1: 1}, "patients": {1: 0.8}}, ("patients", {"baseline": 1})),
        ({"baseline": {1: 1}, "patients": {2: 1}}, (None, {"baseline": 1, "patients": 2})),
    ],
)
def test_the_table_of_patients_has_one_row_for_each_and_is_named_so_or_is_the_fullest(monkeypatch, tables, expected):
    data = {name: table(shares) for name, shares in tables.items()}
    assert bounds(monkeypatch, data, seed=1) == ContributionBounds(*expected)


def test_rows_with_no_visit_share_their_table_s_budget_and_count_toward_the_fullest_table(monkeypatch):
    visits, labs = table({1: 0.25}), table({1: 1})
    visits["visit_id"] = visits["patient_id"]
    labs["visit_id"] = labs["patient_id"]
    found = bounds(monkeypatch, {"visits": visits, "labs": labs})
    assert found.patient_table is None
    assert list(found.portions.values()) == pytest.approx([1, 3**0.5 / (1 + 3**0.5), 1 / (1 + 3**0.5)])
