"""Tests, codes and onsets over time on two public extracts, as Markdown.

python benchmarks/series.py DATA [--fits 3] [--epsilon 3 8 50]

Each fit has four fifths of the patients, one budget for all and the target. docs/accuracy.md defines the figures.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from cases import TRAINING_SHARE, data_file, parser
from common import print_table
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import synthehr

Tables = dict[str, pd.DataFrame]
_LAGS, _FEWEST_PAIRS, _FEWEST_PATIENTS = (1, 4, 16), 1_000, 100
_FIXED = ["Age", "Gender", "Unit1", "HospAdmTime"]


@dataclass(frozen=True)
class Histories:
    patients: pd.DataFrame
    events: pd.DataFrame
    """Columns who, when, what and value, in order."""
    landmark: float
    outcome: pd.Series
    """Whether it comes after the landmark, for the patients who have not had it by then."""

    def summaries(self, until: float = np.inf) -> pd.DataFrame:
        each = self.events[self.events["when"] <= until].groupby(["who", "what"])["value"]
        counts = each.size().unstack().reindex(self.patients.index).fillna(0)
        found = {"own": self.patients, "mean": each.mean().unstack().dropna(axis=1, how="all"), "count": counts}
        return pd.concat(found, axis=1).astype(float)

    def memory(self) -> pd.DataFrame:
        found = {}
        for what, rows in self.events.dropna().groupby("what"):
            for lag in _LAGS:
                before = rows.groupby("who")["value"].shift(lag).dropna()
                if before.nunique() > 1:
                    found[what, lag] = (before.rank().corr(rows["value"][before.index].rank()), len(before))
        return pd.DataFrame(found, index=["correlation", "pairs"]).T


def _histories(patients: pd.DataFrame, events: pd.DataFrame, landmark: float, onsets: pd.Series) -> Histories:
    events = events.dropna(subset=["when", "what"])
    events = events.astype({"what": str, "when": float, "value": float}).sort_values(["who", "when"], ignore_index=True)
    onsets = onsets.reindex(patients.index)
    return Histories(patients, events, landmark, onsets[~(onsets <= landmark)].notna())


def nafld(tables: Tables) -> Histories:
    names = {"id": "who", "days": "when", "test": "what", "event": "what"}
    events = pd.concat([tables[name].rename(columns=names) for name in ("nafld2", "nafld3")])
    onsets = events[events["what"] == "diabetes"].groupby("who")["when"].min().astype(float)
    return _histories(tables["nafld1"].set_index("id")[["age", "male", "bmi"]], events, 0, onsets)


def sepsis(tables: Tables) -> Histories:
    hours = tables["hours"].rename(columns={"patient_id": "who", "ICULOS": "when"}).set_index("who").astype(float)
    tests = hours.drop(columns=[*_FIXED, "Unit2", "SepsisLabel"]).reset_index()
    onsets = hours["when"][hours["SepsisLabel"] == 1].groupby("who").min()
    events = tests.melt(["who", "when"], var_name="what").dropna()
    return _histories(hours[_FIXED].groupby("who").first(), events, 12, onsets)


def figures(real: Histories, held: Histories, made: Histories) -> dict[str, float]:
    truth = real.summaries()
    drawn = made.summaries().reindex(columns=truth.columns)
    values = [{what: own.dropna() for what, own in each.events.groupby("what")["value"]} for each in (real, made)]
    remembered = real.memory().query("pairs >= @_FEWEST_PAIRS")["correlation"]
    links = [own.rank().corr(min_periods=_FEWEST_PATIENTS).fillna(0).to_numpy() for own in (truth, drawn)]
    kind, what = (truth.columns.get_level_values(level).to_numpy() for level in (0, 1))
    pairs = (what[:, None] < what) & ~np.outer(kind == "count", kind == "count")
    strongest = np.argsort(-np.abs(links[0][pairs]))[: len(what)]
    spans = [each.events.groupby("who")["when"].agg(np.ptp) for each in (real, made)]
    early, later = (each.summaries(each.landmark).loc[each.outcome.index] for each in (made, held))
    early = early.loc[:, early.nunique() > 1]
    trees = HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05, random_state=0).fit(
        early.values, made.outcome
    )
    return {
        "presence": ((truth["count"] > 0).mean() - (drawn["count"] > 0).mean()).abs().mean(),
        "values": np.mean(
            [
                ks_2samp(own, values[1][what]).statistic if what in values[1] else 1
                for what, own in values[0].items()
                if len(own)
            ]
        ),
        "memory": (remembered - made.memory()["correlation"].reindex(remembered.index).fillna(0)).abs().mean(),
        "linked": np.abs(links[0] - links[1])[pairs][strongest].mean(),
        "span": ks_2samp(*spans).statistic,
        "forecast": roc_auc_score(held.outcome, trees.predict_proba(later.reindex(columns=early.columns).values)[:, 1]),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--fits", type=int, default=3)
    arguments.add_argument("--epsilon", type=float, nargs="+", default=[3, 8, 50])
    given = arguments.parse_args()
    data: Path = given.data
    cases = [
        (
            nafld,
            "id",
            "nafld1.status",
            {f"nafld{n}": pd.read_csv(data_file(data / "nafld", f"nafld{n}")) for n in (1, 2, 3)},
        ),
        (sepsis, "patient_id", "SepsisLabel", {"hours": pd.read_parquet(data / "sepsis" / "hospital_a.parquet")}),
    ]
    rows = {}
    for read, key, target, tables in cases:
        chosen = next(iter(tables.values()))[key].drop_duplicates().sample(frac=TRAINING_SHARE, random_state=0)
        train, held = (
            {name: own[own[key].isin(chosen) == side] for name, own in tables.items()} for side in (True, False)
        )
        real, holdout = read(train), read(held)
        rows[read.__name__, "real"] = pd.Series(figures(real, holdout, real))
        for epsilon in given.epsilon:
            models = (synthehr.Synthesizer(epsilon=epsilon, uniform=True, target=target) for _ in range(given.fits))
            found = [figures(real, holdout, read(model.fit(train).sample())) for model in models]
            rows[read.__name__, f"{epsilon:g}"] = pd.DataFrame(found).median()
    table = pd.DataFrame(rows).T
    print_table(["Extract", "ε", *table], ((*name, *own) for name, own in table.iterrows()))


if __name__ == "__main__":
    main()
