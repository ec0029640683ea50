"""Which part a row falls in, and the derived columns that the votes on links read."""

import numpy as np
import pandas as pd
import pytest
from fakes import fake_gate, level_view

from synthehr.columns.kind import Source
from synthehr.io.folders import load_tables
from synthehr.records.extract import Extract
from synthehr.records.linking import hold_out, trace
from synthehr.records.queries import Focus
from synthehr.records.ties import STANDINGS, Run, Tie, possible
from synthehr.records.views import Agreement, Match, tie_of, total_of
from synthehr.spec.parts import parts_of

VISITS = {"patient_id": ["a", "b"], "visit_id": ["1", "2"]}
ORDERS = {"patient_id": ["a", "b", "b"], "visit_id": ["1", "", "1"], "order_id": ["7", "8", "9"]}


def extract_of(**tables):
    return Extract.resolve(load_tables({name: pd.DataFrame(own) for name, own in tables.items()}), None, None)


def placed(table, **tables):
    """Each row's patient as a letter, and its part."""
    extract = extract_of(**tables)
    found, parts = trace(extract), [own for own in parts_of(extract.relations) if own.relation.name == table]
    return [
        ("ab-"[patient], *(part.rows for part in parts if found.parts[part.name].patients[row] >= 0))
        for row, patient in enumerate(found.tables[table].patients)
    ]


def test_a_row_that_names_no_visit_of_its_patient_stays_with_that_patient():
    homeless = ("b", "with no 'visit_id'")
    assert placed("orders", visits=VISITS, orders=ORDERS) == [("a", "with all their parents"), homeless, homeless]


def test_without_a_patient_key_only_a_blank_key_gives_way_to_the_next():
    results = {"order_id": ["7", "8", "", "404", ""], "visit_id": ["2", "", "2", "2", ""], "x": 1}
    assert placed("results", visits=VISITS, orders=ORDERS, results=results) == [
        ("a", "with all their parents"),
        ("b", "under those of 'orders' with no 'visit_id'"),
        ("b", "with no 'order_id'"),
        ("-",),
        ("-",),
    ]


def test_the_holdout_takes_rows_with_no_visit_and_their_children_along():
    people = range(400)
    orders = {"patient_id": people, "visit_id": "", "order_id": people}
    extract = extract_of(visits={"patient_id": people, "visit_id": people}, orders=orders, results={"order_id": people})
    for side in hold_out(extract):
        visits, results = (side.tables[name].to_pandas().iloc[:, 0].tolist() for name in ("visits", "results"))
        assert visits == results and 0 < len(visits) < 400


def test_every_possible_tie_leads_to_a_row_of_the_same_patient_that_has_that_tie():
    patients, parents = np.repeat([0, 1, 2, 3], [1, 2, 3, 7]), np.repeat(range(7), [1, 2, 1, 2, 3, 3, 1])
    run, rng = Run(patients, parents), np.random.default_rng(0)
    rows, ties = (np.tile(own, 50) for own in np.nonzero(possible()[run.standings]))
    named = run.named(rows, ties, rng)
    assert ((named < 0) == (ties < Tie.SAME)).all() and (patients[named] == patients[rows])[named >= 0].all()
    roomy = (run.before[rows] > 2) & (run.after[rows] > 1)
    assert (run.ties(rows, named, ties == Tie.BLANK) == ties)[roomy].all() and set(ties[roomy]) == set(Tie)
    assert set(named[(rows == 12) & (ties == Tie.EARLIER)]) == {7, 8, 9, 10}


def test_ties_follow_the_clock_and_never_cross_patients(monkeypatch):
    visits = {
        "patient_id": list("aaabb"),
        "visit_id": [3, 1, 2, 4, 5],
        "prior_visit_id": ["2", "", "1", "3", "4"],
        "day": [9, 1, 5, 1, 2],
    }
    gate = fake_gate(monkeypatch, pd.DataFrame(visits))
    gate.prepare(Focus())
    gate.prepare(Focus("", cap=4, order=Source(column="day", kind="number")))
    (answer,) = gate.sums("test", [level_view(tie_of("prior_visit_id", "visit_id", 0), STANDINGS * len(Tie))], [1])
    counts = 4 * answer.values.reshape(STANDINGS, -1).sum(axis=0)
    assert {tie: counts[tie] for tie in Tie if counts[tie]} == {Tie.BLANK: 1, Tie.UNKNOWN: 1, Tie.PREVIOUS: 3}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("2", len(Match)), ("3.3", len(Match) + 1), ("3.2", len(Match) + 1), ("3.4", Match.DIFFERS), ("", Match.BLANK)],
)
def test_a_cell_agrees_with_a_total_to_its_own_precision(monkeypatch, cell, expected):
    tables = {
        "patients": pd.DataFrame({"patient_id": list("abc"), "x": [cell, "0", ""]}),
        "doses": pd.DataFrame({"patient_id": list("aaz"), "mg": ["1.25", "2", "5"]}),
    }
    gate = fake_gate(monkeypatch, tables)
    gate.prepare(Focus("patients", "patients"))
    totals = [total_of("doses", own) for own in (None, Source(column="mg", kind="number"))]
    others = tuple(Source(column=name, kind="number") for name in totals)
    (answer,) = gate.sums("test", [Agreement(source=Source(column="x", kind="number", step=0.1), others=others)], [1])
    assert set(np.flatnonzero(answer.values)) == {expected, Match.BOTH_ZERO, Match.BLANK_AT_ZERO}
