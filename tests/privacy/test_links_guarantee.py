"""Replay and sensitivity for the queries about parts, side keys and totals."""

import evidence
import numpy as np
import pandas as pd
import pytest
from hospital import hospital

from synthehr.records import rows

TABLES, ADDED = ("patients", "admissions", "transfers", "charges"), 99_999


def neighbouring_fits():
    """The added patient has the others' admission numbers, names theirs, and breaks every total."""
    tables = {name: table for name, table in hospital(2500).items() if name in TABLES}
    stays, own = tables["admissions"][:400], {"patient_id": ADDED}
    added = {
        "patients": tables["patients"][:1].assign(n_admissions=7, billed_in_all=1e300, **own),
        "admissions": stays.assign(preceding_admission_id=stays["admission_id"] + 1000, **own),
        "transfers": tables["transfers"][:200].assign(**own),
        "charges": tables["charges"][:500].assign(amount=9e14, **own),
    }
    larger = {name: pd.concat([table, added[name]]) for name, table in tables.items()}
    # Their admissions come first, so that a wrong join would hand them the keys of others.
    larger["admissions"] = pd.concat([added["admissions"], tables["admissions"]])
    options = {"epsilon": 20, "target": None, "uniform": True}
    first = evidence.Tape(tables, options)
    return first, evidence.Tape(larger, options, replaying=first), 0


def test_a_patient_changes_no_link_and_the_votes_on_links_within_their_bounds(quick):
    first, *rest = neighbouring_fits()
    evidence.check_same_release(first, *rest)
    evidence.check_sensitivity(first, *rest)
    evidence.check_every_step_is_charged(first, *rest)
    assert len(first.tables) == len(TABLES) + 1
    assert sum(len(table.ties) for table in first.tables) == 2 and any(table.totals for table in first.tables)


def test_side_keys_that_are_matched_across_patients_are_caught(quick, monkeypatch):
    match = rows.first_match

    def by_key_alone(offered, theirs, wanted, own):
        return match(offered, np.zeros_like(theirs), wanted, np.zeros_like(own))

    monkeypatch.setattr(rows, "first_match", by_key_alone)
    fits = neighbouring_fits()
    with pytest.raises(AssertionError):
        evidence.check_sensitivity(*fits)
