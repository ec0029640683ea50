"""Histories on two public extracts at ε = 3, as Markdown. Times are of the library, after its imports.

python benchmarks/histories.py YARDSTICK DATA [FITS]
"""

import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import SCRATCH, print_table

import synthehr

EPSILON, COMMONEST = 3, 5
Figures = dict[str, float]


def visits(real_path: Path, model: synthehr.Synthesizer) -> Figures:
    import cases
    import score

    model.write(SCRATCH / "visits.csv")
    real, fake = (cases.read_text(path) for path in (real_path, SCRATCH / "visits.csv"))

    def same_insulin(rows: pd.DataFrame) -> float:
        return (rows["insulin"] == rows.groupby("patient_nbr")["insulin"].shift())[
            rows.duplicated("patient_nbr")
        ].mean()

    shares = [rows.groupby("patient_nbr").size().value_counts(normalize=True) for rows in (real, fake)]
    stays = [rows["number_inpatient"].astype(float).mean() for rows in (real, fake)]
    columns = real.columns.drop(["encounter_id", "patient_nbr"])
    codes = [score.encode(rows[columns], real[columns]) for rows in (real, fake)]
    return {
        "total variation of visits per patient": shares[0].sub(shares[1], fill_value=0).abs().sum() / 2,
        "relative error of the mean of number_inpatient": abs(stays[1] / stays[0] - 1),
        "patients whose gender changes": (fake.groupby("patient_nbr")["gender"].nunique() > 1).sum(),
        "error in the chance of the same insulin": abs(same_insulin(fake) - same_insulin(real)),
        "tvd2 over visits": score.mean_tvd(*codes, list(itertools.combinations(range(len(columns)), 2))),
    }


def linked(folder: Path, model: synthehr.Synthesizer) -> Figures:
    fake = model.sample()
    real = {name: pd.read_csv(folder / f"{name}.csv.gz") for name in fake}
    events = real["nafld3"]["event"].value_counts().index[:COMMONEST]

    def with_age(tables: dict[str, pd.DataFrame]) -> np.ndarray:
        people, listed = tables["nafld1"], tables["nafld3"]
        has = (people["id"].isin(listed["id"][listed["event"] == event]) for event in events)
        return np.array([people["age"].astype(float).corr(own) for own in has])

    true, drawn = (tables["nafld2"].groupby("test")["value"].median() for tables in (real, fake))
    return {
        "orphans": sum((~fake[name]["id"].isin(fake["nafld1"]["id"])).sum() for name in ("nafld2", "nafld3")),
        "worst relative error of a test's median": ((drawn - true).abs() / true.clip(1e-9)).fillna(1).max(),
        "age-diagnosis signs lost": (np.sign(with_age(fake)) != np.sign(with_age(real))).sum(),
        "worst error of an age-diagnosis correlation": np.abs(with_age(fake) - with_age(real)).max(),
    }


def timed(data: Path, **options: Any) -> tuple[synthehr.Synthesizer, float]:
    start = time.perf_counter()
    return synthehr.Synthesizer(epsilon=EPSILON, **options).fit(data), time.perf_counter() - start


def report(data: Path, largest: Path, measure: Callable[[Path, synthehr.Synthesizer], Figures], fits: int) -> None:
    found = []
    for _ in range(fits):
        (_, alone), (model, seconds) = timed(largest, one_row=True), timed(data)
        found.append(measure(data, model) | {"seconds": seconds, "times a one-row fit": seconds / alone})
    table = pd.DataFrame(found).astype(float)
    print_table([data.name, "Median", "Worst"], zip(table, table.median(), table.max(), strict=True))


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    data, fits = Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 5
    synthehr.Synthesizer().fit(synthehr.simulate(5_000))
    report(data / "diabetes130.csv.gz", data / "diabetes130.csv.gz", visits, fits)
    report(data / "nafld", data / "nafld" / "nafld2.csv.gz", linked, fits)


if __name__ == "__main__":
    main()
