"""A hospital five tables deep, with blank keys, side keys and totals, fitted once."""

import numpy as np
import pandas as pd
import pytest
from fakes import fake_noise
from hospital import hospital

import synthehr
from synthehr import Synthesizer
from synthehr.fit.links import _tie_shares
from synthehr.privacy.answers import Noisy
from synthehr.records.ties import Tie, possible

SCHEMA = {"tables": {"patients": {"columns": {"average": {"formula": "n_charges / n_admissions"}}}}}


@pytest.fixture(scope="module")
def real():
    tables = hospital(6000)
    return tables | {"patients": tables["patients"].assign(average=0)}


@pytest.fixture(scope="module")
def model(real):
    with pytest.MonkeyPatch.context() as patch:
        fake_noise(patch, seed=0)
        return Synthesizer(epsilon=8, schema=SCHEMA, seed=0).fit(real)


@pytest.fixture(scope="module")
def fake(model):
    return model.sample(seed=0)


def looked_up(rows, key, table, its_key, column):
    return rows[key].map(table.set_index(its_key)[column])


def test_a_row_with_a_blank_or_dangling_key_belongs_to_its_patient(model, real, fake):
    charges, home = fake["charges"], fake["charges"]["setting"] == "home"
    assert len(charges) == pytest.approx(len(real["charges"]), rel=0.05)
    assert home.mean() == pytest.approx(0.3, abs=0.02)
    assert (charges["admission_id"].isna() == home).mean() > 0.98
    assert charges["patient_id"].isin(fake["patients"]["patient_id"]).all()
    assert charges["patient_id"].is_monotonic_increasing
    # Only one of the two parts has decimals.
    np.testing.assert_allclose(charges.groupby(home)["amount"].median(), [200, 20], rtol=0.05)
    assert not [note for note in model.left_out if "left out" in note]
    assert "rows with no 'admission_id' apart" in model.certificate.tables["charges"]


def test_a_row_with_no_parent_belongs_to_the_nearest_row_that_it_names_and_keeps_its_children(fake):
    events = fake["events"]
    assert events["icustay_id"].isna().mean() == pytest.approx(0.3, abs=0.02)
    assert (events["icustay_id"].isna() == (events["source"] == "by hand")).mean() > 0.98
    assert events["admission_id"].notna().all() and events["event_id"].is_unique
    by_hand = looked_up(fake["readings"], "event_id", events, "event_id", "source") == "by hand"
    assert by_hand.mean() == pytest.approx(0.3, abs=0.03)
    assert (by_hand == (fake["readings"]["checked"] == "yes")).mean() > 0.98


@pytest.mark.parametrize(
    ("table", "key", "parent", "its_key", "shared"),
    [
        ("admissions", "preceding_admission_id", "admissions", "admission_id", "patient_id"),
        ("transfers", "from_admission_id", "admissions", "admission_id", "patient_id"),
        ("transfers", "to_admission_id", "admissions", "admission_id", "patient_id"),
        ("charges", "admission_id", "admissions", "admission_id", "patient_id"),
        ("icustays", "admission_id", "admissions", "admission_id", "patient_id"),
        ("events", "admission_id", "admissions", "admission_id", "patient_id"),
        ("events", "icustay_id", "icustays", "icustay_id", "admission_id"),
    ],
)
def test_no_key_names_a_stranger_s_row(fake, table, key, parent, its_key, shared):
    rows = fake[table].dropna(subset=key)
    assert len(rows) > 5000 and (looked_up(rows, key, fake[parent], its_key, shared) == rows[shared]).all()


def test_side_keys_name_the_row_before_and_the_row_after(real, fake):
    stays, transfers = fake["admissions"].sort_values(["patient_id", "admitted"]), fake["transfers"]
    stays = stays.assign(before=stays.groupby("patient_id")["admission_id"].shift())
    assert (stays["preceding_admission_id"].fillna("") == stays["before"].fillna("")).all()
    before = looked_up(transfers, "to_admission_id", stays, "admission_id", "before")
    assert (before == transfers["from_admission_id"]).all()
    assert len(transfers) == pytest.approx(len(real["transfers"]), rel=0.06)


def check_totals(tables):
    patients, stays, charges = tables["patients"].set_index("patient_id"), tables["admissions"], tables["charges"]
    for column, rows in (("n_admissions", stays), ("n_charges", charges)):
        assert (patients[column] == rows["patient_id"].value_counts().reindex(patients.index, fill_value=0)).all()
    billed = stays["admission_id"].map(charges.groupby("admission_id")["amount"].sum())
    np.testing.assert_allclose(stays["billed"], billed, atol=0.006)
    in_all = stays.groupby("patient_id")["billed"].sum().reindex(patients.index, fill_value=0)
    np.testing.assert_allclose(patients["billed_in_all"], in_all, atol=0.006)


def test_counts_and_totals_agree_with_the_rows_below(real, fake):
    check_totals(fake)
    patients = fake["patients"]
    np.testing.assert_allclose(patients["average"], patients["n_charges"] / patients["n_admissions"], atol=0.006)
    assert patients["billed_in_all"].mean() == pytest.approx(real["patients"]["billed_in_all"].mean(), rel=0.06)


def test_a_column_that_is_only_close_to_a_count_is_left_alone(model, fake):
    assert "number of its rows" in model.certificate.columns["patients.n_admissions"]
    assert "its rows" not in model.certificate.columns["patients.recalled"]
    assert (fake["patients"]["recalled"] != fake["patients"]["n_admissions"]).mean() > 0.15


def test_conditions_see_the_totals_and_every_part(model):
    tables = model.sample(300, seed=1, where=["n_charges>=6", "charges.setting=home", "events.charted>2020-06-01"])
    check_totals(tables)
    assert len(tables["patients"]) == 300 and (tables["patients"]["n_charges"] >= 6).all()
    assert tables["charges"].query("setting == 'home'")["patient_id"].nunique() == 300


def test_times_nest_and_the_patient_shows_four_tables_down(real, fake):
    units = fake["icustays"].merge(fake["admissions"])
    assert units["intime"].between(units["admitted"], units["discharged"]).mean() > 0.99
    events = fake["events"].merge(fake["admissions"])
    assert events["charted"].between(events["admitted"], events["discharged"]).mean() > 0.99
    events = fake["events"].merge(fake["icustays"])
    assert events["charted"].between(events["intime"], events["outtime"]).mean() > 0.99
    heights = fake["readings"].merge(fake["events"]).merge(fake["patients"]).groupby("sex")["height"].mean()
    # The real gap is 14.
    assert heights["M"] - heights["F"] > 9
    assert len(fake["readings"]) == pytest.approx(len(real["readings"]), rel=0.1)


def test_a_saved_model_draws_the_same_and_writes_each_table_once(model, fake, tmp_path):
    model.save(tmp_path / "m")
    again = synthehr.load(tmp_path / "m")
    for name, table in again.sample(seed=0).items():
        pd.testing.assert_frame_equal(table, fake[name])
    for ending, read in (("csv", pd.read_csv), ("parquet", pd.read_parquet)):
        written = again.write(tmp_path / ending, 200, format=ending)
        assert set(written) == set(fake)
        check_totals({name: read(tmp_path / ending / f"{name}.{ending}") for name in written})
    links = {(own["child_table_name"], own["child_foreign_key"]) for own in again.sdv_metadata()["relationships"]}
    assert links > {("charges", "admission_id"), ("transfers", "from_admission_id"), ("transfers", "to_admission_id")}


def test_rows_with_no_parent_that_are_too_few_are_named_as_lost(quick, monkeypatch):
    fake_noise(monkeypatch, seed=0)
    tables = {name: own for name, own in hospital(3000).items() if name in ("admissions", "charges")}
    charges = tables["charges"]
    tables["charges"] = charges[(charges["setting"] == "ward") | (charges["patient_id"] <= 300)]
    model = Synthesizer(epsilon=8).fit(tables)
    assert model.sample(seed=0)["charges"]["admission_id"].notna().all()
    assert "The rows of 'charges' with no 'admission_id' are missing" in " ".join(model.certificate.lost)
    assert f"{(tables['charges']['setting'] == 'home').sum()} rows of 'charges' differ" in " ".join(model.left_out)


def test_a_table_whose_visit_key_is_never_filled_is_learned_under_the_patient(quick):
    tables = {name: own for name, own in hospital(3000).items() if name in ("admissions", "charges")}
    tables["charges"] = tables["charges"].assign(admission_id=None)
    model = Synthesizer(epsilon=8).fit(tables)
    charges = model.sample()["charges"]
    assert charges["admission_id"].isna().all() and len(charges) == pytest.approx(len(tables["charges"]), rel=0.1)
    for rows in (0, 1, 2):
        drawn = model.sample(rows, seed=rows)
        assert len(drawn["admissions"]) == rows
        assert drawn["charges"]["patient_id"].nunique() <= rows


def test_in_a_single_table_the_cells_overrule_the_names(quick, monkeypatch):
    fake_noise(monkeypatch, seed=0)
    stays = hospital(4000)["admissions"][["patient_id", "admission_id", "preceding_admission_id", "admitted"]]
    by_patient, rng = stays.groupby("patient_id")["admission_id"], np.random.default_rng(0)
    stays = stays.assign(
        next_admission_id=stays["preceding_admission_id"].mask(rng.random(len(stays)) < 0.4),
        preceding_admission_id=by_patient.shift(-1).astype("Int64"),
        index_admission_id=by_patient.transform("first"),
        billing_admission_id=stays["admission_id"] + 700_000,
    )
    drawn = Synthesizer(epsilon=8).fit(stays.sample(frac=1, random_state=0)).sample(seed=0)
    by_patient, filled = drawn.groupby("patient_id")["admission_id"], drawn["next_admission_id"].notna()
    assert (drawn["preceding_admission_id"].fillna("") == by_patient.shift(-1).fillna("")).all()
    assert (drawn["next_admission_id"] == by_patient.shift())[filled].all()
    assert filled.mean() == pytest.approx(stays["next_admission_id"].notna().mean(), abs=0.03)
    assert (drawn["index_admission_id"] == by_patient.transform("first")).all()
    assert (
        drawn["billing_admission_id"].is_unique and not drawn["billing_admission_id"].isin(drawn["admission_id"]).any()
    )


@pytest.mark.parametrize(("sigma", "blank"), [(1, 0), (100, 1)])
def test_only_a_sharp_vote_drops_the_rows_that_have_nothing_to_name(sigma, blank):
    has_next, counts = possible()[:, Tie.NEXT], np.zeros(possible().shape)
    counts[has_next.argmax(), Tie.NEXT] = 1000
    shares = _tie_shares(Noisy(counts.ravel(), sigma), declared=False)
    assert (shares[has_next, Tie.NEXT] == 1).all()
    assert (shares[~has_next].sum(axis=1) == blank).all() and (shares[~has_next, Tie.BLANK] == blank).all()
