"""Simulated histories with known links, memory and onsets, as a long table and as a wide one."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import synthehr
from synthehr import Synthesizer
from synthehr.discovery.sequence import measurements

PATIENTS = 8_000


def wander(rng, position, decay):
    """A stationary AR(1) process of variance 1, begun anew at each position 0."""
    found = rng.normal(size=len(position))
    for step in range(1, position.max() + 1):
        rows = np.flatnonzero(position == step)
        found[rows] = decay * found[rows - 1] + (1 - decay**2) ** 0.5 * found[rows]
    return found


@pytest.fixture(scope="module")
def clinic():
    """Men have lower HDL and higher pressure, and pressure is higher with hypertension. Creatinine rises."""
    rng = np.random.default_rng(0)
    male, hypertensive, followed = (
        rng.random(PATIENTS) < 0.5,
        rng.random(PATIENTS) < 0.35,
        rng.integers(200, 3000, PATIENTS),
    )
    owner = np.repeat(np.arange(PATIENTS), rng.integers(3, 16, PATIENTS))
    days = np.floor(rng.random(len(owner)) * (followed[owner] + 500) - 500).astype(int)
    visits = pd.DataFrame({"patient_id": owner, "days": days}).drop_duplicates().sort_values(["patient_id", "days"])
    owner, position = visits["patient_id"].to_numpy(), visits.groupby("patient_id").cumcount().to_numpy()
    own = rng.normal(size=(3, PATIENTS))[:, owner]
    visits["hdl"] = (55 - 12 * male[owner] + 10 * own[0] + 3 * rng.normal(size=len(owner))).round()
    pressure = 120 + 8 * male[owner] + 14 * hypertensive[owner] + 4 * own[1] + 14 * rng.normal(size=len(owner))
    visits["sbp"] = np.where(rng.random(len(owner)) < 0.6, pressure.round(), np.nan)
    creatinine = np.exp(0.2 * own[2] + 0.03 * position + 0.1 * wander(rng, position, 0.7)).round(2)
    visits["creatinine"] = np.where((rng.random(PATIENTS) < 0.3)[owner], creatinine, np.nan)
    entered = np.flatnonzero(rng.random(PATIENTS) < 0.3)
    later = np.flatnonzero(hypertensive)
    diagnoses = pd.DataFrame(
        {
            "patient_id": np.append(entered, later),
            "days": np.append(0 * entered, (rng.random(len(later)) * followed[later]).astype(int)),
            "event": ["fatty liver"] * len(entered) + ["hypertension"] * len(later),
        }
    )
    patients = pd.DataFrame({"patient_id": np.arange(PATIENTS), "male": male.astype(int), "observed": followed})
    return {"patients": patients, "labs": visits, "diagnoses": diagnoses}


def as_long(labs):
    return labs.melt(["patient_id", "days"], var_name="test").dropna().sort_values(["patient_id", "days"])


@pytest.fixture(scope="module", params=["long", "wide"])
def drawn(request, clinic, tmp_path_factory):
    """Drawn from the stored model, with the tests in a long table either way."""
    tables = clinic | {"labs": as_long(clinic["labs"])} if request.param == "long" else clinic
    Synthesizer(epsilon=8).fit(tables).save(path := tmp_path_factory.mktemp("series") / "model")
    found = synthehr.load(path).sample(seed=0)
    return found if request.param == "long" else found | {"labs": as_long(found["labs"])}


@pytest.fixture(scope="module")
def real(clinic):
    return clinic | {"labs": as_long(clinic["labs"])}


def by_patient(tables):
    means = tables["labs"].astype({"value": float}).pivot_table("value", "patient_id", "test", observed=True)
    events = pd.crosstab(tables["diagnoses"]["patient_id"], tables["diagnoses"]["event"])
    found = tables["patients"].set_index("patient_id").join(means).join(events)
    return found.fillna(dict.fromkeys(events, 0)).astype(float)


def results(tables, test):
    return tables["labs"][tables["labs"]["test"] == test].astype({"value": float})


def test_each_test_keeps_its_own_links_to_sex_and_to_a_sibling_table(real, drawn):
    truth, made = (by_patient(tables).corr() for tables in (real, drawn))
    assert truth.loc["hdl", "male"] < -0.4 < 0.25 < truth.loc["sbp", "male"] < truth.loc["sbp", "hypertension"]
    for pair in [(test, other) for test in ("hdl", "sbp") for other in ("male", "hypertension")]:
        assert made.loc[pair] == pytest.approx(truth.loc[pair], abs=0.1), pair


@pytest.mark.parametrize("test", ["hdl", "sbp", "creatinine"])
def test_each_test_keeps_its_patients_its_values_its_memory_and_its_trend(real, drawn, test):
    def figures(tables):
        rows = results(tables, test)
        values = rows.groupby("patient_id")["value"]
        rise = (values.last() - values.first()).mean() / rows["value"].std()
        return (
            values.ngroups / len(tables["patients"]),
            *(rows["value"].corr(values.shift(lag)) for lag in (1, 4)),
            rise,
        )

    assert (np.abs(np.subtract(figures(drawn), figures(real))) < [0.03, 0.08, 0.12, 0.25]).all()
    assert ks_2samp(results(real, test)["value"], results(drawn, test)["value"]).statistic < 0.06


def test_no_event_comes_after_follow_up_and_records_keep_their_spans(real, drawn):
    for name in ("labs", "diagnoses"):
        rows = drawn[name].merge(drawn["patients"])
        assert (rows["days"] <= rows["observed"]).all()
    spans = [(days := t["labs"].groupby("patient_id")["days"]).max() - days.min() for t in (real, drawn)]
    assert ks_2samp(*spans).statistic < 0.07


def test_a_diagnosis_of_the_day_of_entry_falls_on_that_day(drawn):
    at_entry = (drawn["diagnoses"]["days"] == 0).groupby(drawn["diagnoses"]["event"], observed=True).mean()
    assert at_entry["fatty liver"] > 0.9 and at_entry["hypertension"] < 0.1


def test_a_rare_onset_keeps_its_rate_its_length_and_what_predicts_it():
    rng = np.random.default_rng(1)
    hours, frail = rng.integers(12, 40, PATIENTS), rng.normal(size=PATIENTS)
    owner = np.repeat(np.arange(PATIENTS), hours)
    position = np.arange(len(owner)) - np.searchsorted(owner, owner)
    septic = frail + rng.normal(size=PATIENTS) > 2.75
    rows = pd.DataFrame(
        {
            "patient_id": owner,
            "stunde": position + 1,
            "puls": (85 + 10 * frail[owner] + 8 * wander(rng, position, 0.8)).round(),
            "zustand": (septic[owner] & (position >= hours[owner] - 6)).astype(int),
        }
    )
    made = Synthesizer(epsilon=8, target="zustand").fit(rows).sample(seed=0)
    each = made.groupby("patient_id").agg(on=("zustand", "sum"), pulse=("puls", "mean"))
    assert 0.02 < septic.mean() < 0.03
    assert (each["on"] > 0).mean() == pytest.approx(septic.mean(), rel=1 / 3)
    assert each["on"][each["on"] > 0].median() == 6
    assert (made.groupby("patient_id")["zustand"].diff().dropna() >= 0).all()
    assert each["pulse"][each["on"] > 0].mean() > each["pulse"].mean() + 8


def test_chronic_codes_recur_from_visit_to_visit_and_acute_ones_do_not():
    rng = np.random.default_rng(2)
    owner = np.repeat(np.arange(PATIENTS), rng.integers(2, 6, PATIENTS))
    visits = pd.DataFrame({"patient_id": owner, "visit_id": np.arange(len(owner))})
    chronic = (rng.random((PATIENTS, 3)) < 0.25)[owner] & (rng.random((len(owner), 3)) < 0.9)
    visit, code = np.nonzero(np.hstack([chronic, rng.random((len(owner), 3)) < 0.25]))
    codes = np.array(["E11.9", "I10", "J44.9", "J06.9", "S93.401A", "N39.0"])
    diagnoses = pd.DataFrame({"visit_id": visit, "icd10_code": codes[code]})
    patients = pd.DataFrame({"patient_id": np.arange(PATIENTS), "sex": rng.choice(["F", "M"], PATIENTS)})
    made = Synthesizer(epsilon=8).fit({"patients": patients, "visits": visits, "diagnoses": diagnoses}).sample(seed=0)

    def again(code):
        listed = made["diagnoses"]
        has = made["visits"]["visit_id"].isin(listed["visit_id"][listed["icd10_code"] == code])
        return has[has.groupby(made["visits"]["patient_id"]).shift(fill_value=False)].mean()

    assert again("E11.9") > 0.65 and again("J06.9") < 0.4
    # Noise may add a pool of rare codes, which can recur.
    assert made["diagnoses"].duplicated().mean() < 0.002


def test_hourly_rows_stay_hourly_and_as_steady_as_they_were():
    rng, owner = np.random.default_rng(3), np.arange(1_000).repeat(24)
    hour = np.tile(np.arange(24), 1_000) + 24 * rng.integers(1_000, size=1_000)[owner]
    pulse = (rng.normal(80, 12, 1_000)[owner] + rng.normal(0, 4, len(owner))).round()
    rows = pd.DataFrame({"patient_id": owner, "charted": np.datetime64("2020-01-01T08") + hour, "pulse": pulse})
    made = Synthesizer(epsilon=8).fit(rows.astype({"charted": "datetime64[s]"})).sample(seed=0)
    each = made.groupby("patient_id")
    assert (each.size() == 24).all() and (each["charted"].diff().dropna() == pd.Timedelta(hours=1)).all()
    assert made["pulse"].corr(each["pulse"].shift()) == pytest.approx(0.9, abs=0.06)


def test_a_patient_has_one_visit_a_day_and_days_before_entry_keep_their_range():
    rng = np.random.default_rng(4)
    owner = np.repeat(np.arange(4_000), rng.integers(2, 8, 4_000))
    elapsed = pd.Series(rng.geometric(0.1, len(owner))).groupby(owner).cumsum()
    day = np.datetime64("2020-01-01") + (rng.integers(1_000, size=4_000)[owner] + elapsed.to_numpy())
    visits = pd.DataFrame({"patient_id": owner, "seen": day, "pain": rng.integers(11, size=len(owner))})
    events = pd.DataFrame(
        {
            "patient_id": owner,
            "days": -rng.integers(801, size=len(owner)),
            "event": rng.choice(list("ABCDEF"), len(owner)),
        }
    )
    made = Synthesizer(epsilon=16).fit({"visits": visits, "events": events}).sample(seed=0)
    assert not made["visits"].duplicated(["patient_id", "seen"]).any()
    assert made["events"]["days"].between(-880, 0).all()
    assert ks_2samp(events["days"], made["events"]["days"]).statistic < 0.06


def test_a_clock_and_an_age_that_no_name_suggests_go_together():
    rng = np.random.default_rng(5)
    owner = np.repeat(np.arange(PATIENTS), rng.integers(3, 9, PATIENTS))
    months = pd.Series(rng.integers(1, 30, len(owner))).groupby(owner).cumsum()
    years = (rng.uniform(30, 75, PATIENTS)[owner] + months / 12).astype(int)
    rows = pd.DataFrame(
        {"patient_id": owner, "kk": months, "ika": years, "paino": rng.normal(80, 9, len(owner)).round()}
    )
    each = Synthesizer(epsilon=8).fit(rows).sample(seed=0).groupby("patient_id")[["kk", "ika"]]
    elapsed = each.last() - each.first()
    assert (each.diff()["kk"].dropna() > 0).all()
    assert ((elapsed["ika"] - elapsed["kk"] / 12).abs() <= 1).mean() > 0.95


def test_a_draw_may_have_no_row_of_an_earlier_sibling(quick, clinic, tmp_path):
    few = pd.concat([clinic["diagnoses"], clinic["diagnoses"].assign(event="other")]).query("patient_id % 3 == 0")
    Synthesizer(epsilon=20).fit(clinic | {"diagnoses": few}).save(tmp_path / "model")
    model = synthehr.load(tmp_path / "model")
    assert all(table.history.series for table in model.fitted.tables[1:])
    assert min(len(model.sample(patients=1, seed=seed)["diagnoses"]) for seed in range(8)) == 0


def test_a_lone_flag_of_yes_and_blank_stays_on(quick):
    rng = np.random.default_rng(6)
    owner, visit = np.arange(4_000).repeat(8), np.tile(np.arange(8), 4_000)
    flag = np.where(visit >= rng.integers(1, 24, 4_000)[owner], "yes", "")
    made = Synthesizer(epsilon=8).fit(pd.DataFrame({"patient_id": owner, "dialysis": flag})).sample(seed=0)
    on = made["dialysis"].notna()
    assert on.any() and (on == on.groupby(made["patient_id"]).cummax()).all()


@pytest.mark.parametrize("undated", [0, 0.4])
def test_a_long_table_keeps_its_schedule_and_gives_no_test_the_scale_of_another(quick, monkeypatch, undated):
    monkeypatch.setattr(measurements, "_MOST_TESTS", 2)
    rng = np.random.default_rng(7)
    visits = pd.DataFrame({"patient_id": np.arange(3_000).repeat(6), "day": np.tile(np.arange(6) * 30, 3_000)})
    rows = visits.merge(
        pd.DataFrame({"test": ["na", "k", "ph"], "value": [140, 4, 7.4], "share": [1, 1, 0.3]}), "cross"
    )
    rows = rows[rng.random(len(rows)) < rows.pop("share")]
    rows["value"] = (rows["value"] * rng.normal(1, 0.02, len(rows))).round(1)
    made = (
        Synthesizer(epsilon=20).fit(rows.assign(day=rows["day"].mask(rng.random(len(rows)) < undated))).sample(seed=0)
    )
    assert (
        made["value"][made["test"] == "ph"].isna().all()
        and made["value"][made["test"] == "k"].between(3, 5).mean() > 0.99
    )
    assert made["day"].mean() == pytest.approx(75, abs=20)
    assert undated or (made["day"] % 30 == 0).mean() > 0.98
