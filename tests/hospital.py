"""Linked tables with every kind of link: patients > admissions > ICU stays > events > readings, and two siblings."""

import numpy as np
import pandas as pd


def rows_of(parent, counts, *columns):
    """Each parent row's `columns`, `counts` times, with its place among them in `place`."""
    rows = parent.loc[parent.index.repeat(counts), list(columns)]
    return rows.assign(place=rows.groupby(level=0).cumcount().to_numpy()).reset_index(drop=True)


def _days(numbers):
    return pd.to_timedelta(np.asarray(numbers), unit="D")


def hospital(size, seed=0):
    rng = np.random.default_rng(seed)
    patients = pd.DataFrame({"patient_id": np.arange(size) + 1, "sex": rng.choice(["F", "M"], size)})
    patients["start"] = pd.Timestamp("2020-01-01") + _days(rng.integers(700, size=size))

    stays = rows_of(patients, rng.integers(1, 5, size), "patient_id", "sex", "start")
    stays["admission_id"] = stays.index + 100_001
    stays["preceding_admission_id"] = (stays["admission_id"] - 1).astype("Int64").mask(stays["place"] == 0)
    stays["admitted"] = stays["start"] + _days(stays["place"] * 90 + rng.integers(60, size=len(stays)))
    stays["discharged"] = stays["admitted"] + _days(rng.integers(8, 15, len(stays)))

    later = stays[stays["place"] > 0]
    transfers = later[["patient_id"]].assign(
        from_admission_id=later["admission_id"] - 1,
        to_admission_id=later["admission_id"],
        urgency=rng.choice(["routine", "urgent"], len(later)),
    )

    charges = rows_of(stays, rng.integers(4, size=len(stays)), "patient_id", "admission_id")
    home, lot = rng.random((2, len(charges))) < [[0.3], [0.5]]
    charges["admission_id"] = charges["admission_id"].astype("Int64").mask(home & lot).mask(home & ~lot, 7)
    charges["setting"] = np.where(home, "home", "ward")
    charges["amount"] = np.where(home, rng.normal(20, 4, len(home)).round(), rng.normal(200, 30, len(home)).round(2))

    units = rows_of(stays, rng.integers(1, 3, len(stays)), "patient_id", "sex", "admission_id", "admitted")
    units["icustay_id"] = units.index + 500_001
    units["intime"] = units["admitted"] + _days(units["place"] * 4 + rng.integers(2, size=len(units)))
    units["outtime"] = units["intime"] + _days(rng.integers(1, 3, len(units)))

    events = rows_of(units, rng.integers(1, 3, len(units)), "patient_id", "sex", "admission_id", "icustay_id", "intime")
    on_a_ward = rng.random(len(events)) < 0.3
    events["icustay_id"] = events["icustay_id"].astype("Int64").mask(on_a_ward)
    events["event_id"] = events.index + 900_001
    events["charted"] = events["intime"] + _days(events["place"])
    events["source"] = np.where(on_a_ward, "by hand", "monitor")

    readings = rows_of(events, rng.integers(1, 3, len(events)), "event_id", "sex", "source")
    readings["height"] = rng.normal(np.where(readings["sex"] == "F", 163, 177), 6).round()
    readings["checked"] = np.where(readings["source"] == "by hand", "yes", "no")

    def total(table, rows, key, column=None):
        by_key = rows.groupby(key)
        return table[key].map(by_key.size() if column is None else by_key[column].sum())

    stays["billed"] = total(stays, charges, "admission_id", "amount").round(2)
    patients["n_admissions"] = total(patients, stays, "patient_id")
    patients["n_charges"] = total(patients, charges, "patient_id").fillna(0).astype(int)
    patients["billed_in_all"] = total(patients, stays, "patient_id", "billed").round(2)
    # Close to a count, and not one.
    patients["recalled"] = patients["n_admissions"] + (rng.random(size) < 0.25)
    return {
        "patients": patients.drop(columns="start"),
        "admissions": stays.drop(columns=["sex", "start", "place"]),
        "transfers": transfers,
        "charges": charges.drop(columns="place"),
        "icustays": units.drop(columns=["sex", "admitted", "place"]),
        "events": events.drop(columns=["sex", "intime", "place"]),
        "readings": readings[["event_id", "height", "checked"]],
    }
