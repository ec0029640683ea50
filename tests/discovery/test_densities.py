"""From made-up noisy counts to the bins that are kept, a density and a field."""

import numpy as np
import pytest

from synthehr.cells.formats import Format
from synthehr.columns.column import ColumnSpec
from synthehr.columns.kind import Source
from synthehr.css.policy import built_in_policy
from synthehr.css.scoring import Scorer
from synthehr.discovery import grids
from synthehr.discovery.quantities import DensityFit
from synthehr.discovery.vocabulary import Vocabulary
from synthehr.privacy.answers import Noisy
from synthehr.schema.density import Density, fit_density
from synthehr.schema.draws import draw_bins, draw_ticks
from synthehr.spec.declared import DeclaredColumn

SCORER = Scorer(built_in_policy(), ["x"])
OCTAVES = np.append(0, 2.0 ** np.arange(20))


def spec_of(values, blanks=0):
    spec = ColumnSpec("x", DeclaredColumn(), "number", details={"decimals": 0})
    spec.sources = [Source(column="x", kind="number")]
    spec.formats[[Format.BINARY, Format.SMALL, Format.WHOLE]] = np.histogram(values, [0, 2, 32, np.inf])[0]
    spec.formats[Format.BLANK] = blanks
    return spec


def drawn(values, sigma, seed, spikes=(), blanks=0):
    """The filled cells of a column that was discovered from counts of `values` with this noise."""
    rng, spec = np.random.default_rng(seed), spec_of(values, blanks)
    found = {float(tick): Noisy(np.array([(values == tick).sum()]), sigma) for tick in spikes}
    fit = DensityFit(Vocabulary(spec, spec.sources[0], spikes=found), sharp=True)

    def count(view):
        counts = np.bincount(np.searchsorted(view.cuts, values, side="right"), minlength=len(view.cuts) + 1)
        fit.update(view, Noisy(np.append(blanks, counts) + rng.normal(0, sigma, view.size), sigma))

    if not fit.counted_once:
        count(fit.view())
        for _ in range(3):
            if fit.crowded:
                count(fit.zoom(sigma))
    count(fit.final_view(sigma))
    field = fit.field(SCORER)
    levels = rng.choice(field.view.size, 20_000, p=field.level_mass() / field.level_mass().sum())
    intervals = draw_bins(field, levels, rng) - field.view.first_interval
    return draw_ticks(field, intervals[intervals >= 0], rng)


def test_a_narrow_column_is_found_within_its_octave():
    values = np.random.default_rng(0).normal(740, 6, 10_000).round()
    assert np.quantile(drawn(values, 20, 0), [0.1, 0.5, 0.9]) == pytest.approx([732, 740, 748], abs=2)


def test_nothing_is_drawn_between_spikes():
    values = np.repeat([50.0, 100.0, 200.0], 3000)
    assert set(drawn(values, 20, 0, spikes=(50, 100, 200))) == {50, 100, 200}


def test_a_rare_outcome_mostly_keeps_its_rate():
    values = np.repeat([0.0, 1.0], [9_900, 100])
    rates = np.array([drawn(values, 50, seed).mean() for seed in range(40)])
    assert (rates > 0).mean() > 0.65
    assert rates.mean() == pytest.approx(0.01, abs=0.003)


def test_a_column_of_zeros_mostly_gets_no_ones():
    assert np.mean([drawn(np.zeros(10_000), 50, seed).any() for seed in range(40)]) < 0.2


def test_a_flag_coded_1_and_2_keeps_its_rare_class_and_gains_no_other():
    values = np.repeat([1.0, 2.0], [9_800, 200])
    spec = spec_of(values)
    spec.formats[Format.SMALL] = 0
    edges = grids.first_grid(spec, one_by_one=True)
    counts = np.histogram(values, edges)[0] + 50 * (edges[:-1] == 0)
    assert edges[:-1][grids.occupied(Noisy(counts, 60), edges, ranked=True, small=True)].tolist() == [1, 2]
    assert np.diff(edges)[edges[:-1] == 2] == 1


def test_the_rare_top_of_a_score_is_kept():
    values = np.repeat([0.0, 1.0, 2.0, 3.0], [5000, 3000, 2000, 140])
    tops = np.array([drawn(values, 50, seed).max() for seed in range(20)])
    assert (tops >= 3).mean() > 0.7


def test_a_sparse_column_shows_in_its_bins_together():
    values = np.random.default_rng(0).integers(1, 15, 500).astype(float)
    assert np.median(drawn(values, 70, 0, blanks=19_000)) == pytest.approx(7, abs=3)


def test_noise_alone_seldom_occupies_a_bin():
    noise = np.random.default_rng(0).normal(size=(200, len(OCTAVES) - 1))
    assert np.mean([grids.occupied(Noisy(z, 1), OCTAVES, ranked=True).any() for z in noise]) < 0.03


def test_a_fading_tail_is_followed_and_a_far_accident_is_not():
    counts = np.zeros(len(OCTAVES) - 1)
    counts[[5, 6, 7, 8, 16]] = 300, 80, 12, 2.5, 3.5
    kept = np.flatnonzero(grids.occupied(Noisy(counts, 1), OCTAVES, ranked=True))
    assert {5, 6, 7, 8} <= set(kept) <= set(range(4, 11))


def test_the_first_grid_keeps_to_declared_limits():
    spec = spec_of(np.array([50.0]))
    spec.declared = DeclaredColumn(min=18, max=100)
    assert grids.first_grid(spec, one_by_one=False).tolist() == [18, 32, 64, 101]


def test_heaping_is_read_from_the_vote_on_roundness():
    rng, spec = np.random.default_rng(0), spec_of(np.array([50.0]))
    values = rng.integers(1, 100_000, 20_000) * np.where(rng.random(20_000) < 0.4, 10.0, 1.0)
    spec.roundness = Noisy(np.bincount(spec.type.roundness(values), minlength=len(spec.type.grains)) * 1.0, 100)
    assert dict(grids.heaping(spec, {})) == pytest.approx({10: 0.4, 1: 0.6}, abs=0.03)


def test_a_density_agrees_with_coarse_counts_and_is_smooth_within_them():
    edges = np.arange(0.0, 101, 2)
    truth = np.exp(-(((edges[:-1] - 49) / 12) ** 2) / 2) * 600
    bins = np.arange(50) // 10
    start = Density(edges, np.full(50, truth.mean()))
    fitted = fit_density(start, np.full(50, False), ((1.0, 1.0),), [(bins, Noisy(np.bincount(bins, truth), 10))])
    assert np.bincount(bins, fitted.mass) == pytest.approx(np.bincount(bins, truth), abs=30)
    assert np.abs(fitted.mass - truth).sum() < 0.1 * truth.sum()


def test_noise_gives_a_flag_no_negative_value():
    edges = np.arange(-4.0, 5)
    counts = np.select([edges[:-1] == 0, edges[:-1] == 1, edges[:-1] == -1], [9000, 200, 3.5])
    assert edges[:-1][grids.occupied(Noisy(counts, 1), edges, ranked=True, small=True)].tolist() == [0, 1]
