import numpy as np
import pandas as pd
import pytest

from synthehr import Synthesizer
from synthehr.sampling import within


@pytest.fixture(scope="module")
def real():
    rng = np.random.default_rng(0)
    kidneys, own = rng.normal(size=30_000), rng.normal(size=(3, 30_000))
    urea = np.exp(2 + 0.6 * kidneys + 0.3 * own[0]).round(1)
    columns = {"creatinine": np.exp(0.6 * kidneys + 0.3 * own[1]).round(2), "height": (170 + 9 * own[2]).round()}
    return pd.DataFrame(columns | {"urea": np.where(rng.random(30_000) < 0.2, np.nan, urea)})


@pytest.fixture(scope="module")
def model(real):
    return Synthesizer(epsilon=8).fit(real)


def test_skewed_numbers_keep_their_correlation_and_their_joint_tail(real, model):
    def figures(rows):
        high = (rows > real.quantile(0.98))[rows["urea"].notna()]
        return rows.corr()["creatinine"][["urea", "height"]].tolist(), high["urea"][high["creatinine"]].mean()

    (wanted, tail), (found, drawn_tail) = figures(real), figures(model.sample(seed=0).astype(float))
    assert found == pytest.approx(wanted, abs=0.05)
    assert drawn_tail == pytest.approx(tail, abs=0.15) and tail > 0.4


def test_values_only_change_rows_within_their_level(model, monkeypatch):
    monkeypatch.setattr(within, "_SWEEPS", 0)
    moved = model.sample(5_000, seed=0).astype(float)
    monkeypatch.setattr(within, "_EXPLAINED", 2)
    left = model.sample(5_000, seed=0).astype(float)
    assert not moved.equals(left) and moved["urea"].isna().equals(left["urea"].isna())
    # A draw makes a spare row, whose value may stay or go.
    assert np.isclose(np.sort(moved, axis=0), np.sort(left, axis=0), equal_nan=True).mean() > 0.95
    assert (moved.rank(pct=True) - left.rank(pct=True)).abs().quantile(0.9).max() < 0.12
