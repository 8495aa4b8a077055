import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rsm
from rsm.gp import threads
from rsm.observe.sites import MAX_SITES

POINTS = np.random.default_rng(9).random((200, 2))


def truth(x):
    return np.sin(4 * x[:, 0]) + 2 * (x[:, 1] - 0.5) ** 2 - 0.5


def runs(sites=30, replicates=4, seed=0, std=lambda x: 0.05 + 0.3 * x[:, 0]):
    x = np.repeat(rsm.orthogonal_lhs(sites, 2, seed=seed), replicates, axis=0)
    return x, truth(x) + std(x) * np.random.default_rng(seed).standard_normal(len(x))


@pytest.fixture(scope="module")
def model():
    return rsm.Kriging().fit(*runs())


@pytest.mark.slow
def test_intervals_cover_the_true_mean():
    covered = []
    for seed in range(12):
        lower, upper = rsm.Kriging().fit(*runs(seed=seed)).interval(POINTS)
        covered.append(np.mean((lower < truth(POINTS)) & (truth(POINTS) < upper)))
    assert 0.95 - 3 * np.std(covered, ddof=1) / 12**0.5 < np.mean(covered) < 0.99  # a smooth truth may be overcovered


@pytest.mark.slow
def test_the_two_samplers_agree(model):
    other = rsm.Kriging(sampler="emcee").fit(*runs())
    assert model.diagnostics.converged and other.diagnostics.converged
    first, second = (np.log(m.posterior["length_scales"]) for m in (model, other))
    error = first.std(("chain", "draw")) * (1 / model.diagnostics.ess + 1 / other.diagnostics.ess) ** 0.5
    assert (abs(first.mean(("chain", "draw")) - second.mean(("chain", "draw"))) < 4 * error).all()
    mean, std = model.predict(POINTS, return_std=True)
    assert np.abs((other.predict(POINTS) - mean) / std).max() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("counts", [[8], [2], [1], [1, 1, 1, 6]], ids=str)
def test_noise_that_varies_is_recovered_from_any_replicate_counts(counts):
    replicates = np.resize(counts, 400 // int(np.ceil(np.mean(counts))))
    x = np.repeat(np.random.default_rng(0).random((len(replicates), 2)), replicates, axis=0)
    y = truth(x) + (0.05 + 0.3 * x[:, 0]) * np.random.default_rng(1).standard_normal(len(x))
    found = rsm.Kriging().fit(x, y).noise_std([[0.1, 0.5], [0.5, 0.5], [0.9, 0.5]])
    # About 50 degrees of freedom inform each point, so the log standard deviation has an error of about 0.12.
    np.testing.assert_allclose(np.log(found), np.log([0.08, 0.2, 0.32]), atol=0.36)


def test_supplied_variances_weigh_the_runs():
    x = np.linspace(0, 1, 15)
    y, variance = np.sin(3 * x), np.full(15, 1e-4)
    y[7], variance[7] = 5, 100
    fitted = rsm.Kriging().fit(x, y, variance=variance)
    assert fitted.predict([0.5])[0] == pytest.approx(np.sin(1.5), abs=0.02)
    assert fitted.noise_std([0.0])[0] == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize(("sites", "replicates", "variance"), [(25, 1, None), (60, 1, None), (12, 3, None), (8, 1, 0)])
def test_deterministic_data_is_interpolated(sites, replicates, variance):
    x, y = runs(sites, replicates, std=lambda x: 0)
    fitted = rsm.Kriging().fit(x, y, variance=variance)
    mean, std = fitted.predict(x, return_std=True)
    assert np.abs(mean - y).max() < 5e-4 and std.max() < 2e-3
    assert not fitted.noise_std(x).any()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_log_link_is_chosen_by_evidence_and_predicts_the_arithmetic_mean(sign):
    x = np.repeat(np.linspace(0, 1, 60), 3)
    y = sign * np.exp(6 * x) * np.random.default_rng(0).exponential(size=len(x))  # the geometric mean is 44% lower
    fitted = rsm.Kriging().fit(x, y)
    assert (fitted.posterior["link"] == "log").mean() > 0.5  # a softplus is much the same below its width
    assert np.mean(fitted.predict(x) / np.exp(6 * x)) == pytest.approx(sign, abs=3 / len(x) ** 0.5)
    lower, upper = fitted.interval(x)
    assert ((lower < fitted.predict(x)) & (fitted.predict(x) < upper)).all()


def test_the_log_link_is_refused_by_evidence_for_a_line_that_nears_zero():
    x = np.repeat(np.linspace(0, 1, 15), 5)
    y = 0.02 + x + 0.01 * np.random.default_rng(0).standard_normal(len(x))
    assert (rsm.Kriging().fit(x, y).posterior["link"] == "identity").mean() > 0.9


def test_a_quadratic_trend_extrapolates():
    x = np.repeat(np.linspace(0, 1, 8), 3)
    y = x**2 - 0.5 + 1e-3 * np.random.default_rng(0).standard_normal(len(x))
    assert rsm.Kriging(trend="quadratic").fit(x, y).predict([4.0])[0] == pytest.approx(15.5, abs=0.2)


def test_intervals_and_moments_agree_with_joint_draws(model):
    draws, (mean, std) = model.sample(POINTS[:20], 4000), model.predict(POINTS[:20], return_std=True)
    assert np.abs((draws.mean(0) - mean) / std).max() < 4 / 4000**0.5
    assert np.abs(draws.std(0) / std - 1).max() < 4 / 8000**0.5
    lower, upper = model.interval(POINTS[:20], 0.8)
    assert np.abs(np.array([(draws < lower).mean(0), (draws > upper).mean(0)]) - 0.1).max() < 4 * 0.3 / 4000**0.5


@pytest.mark.slow
def test_derivatives_are_in_natural_units():
    factors = {"a": (0, 50), "b": rsm.Factor(1, 10, log=True)}
    unit = rsm.orthogonal_lhs(65, 2)
    a, b = 50 * unit[:, 0], 10 ** unit[:, 1]
    fitted = rsm.Kriging().fit(np.c_[a, b], np.sin(a / 20) * b, factors=factors)
    np.testing.assert_allclose(fitted.gradient([[20, 3]]), [[np.cos(1) * 3 / 20, np.sin(1)]], rtol=2e-3)
    cross = np.cos(1) / 20
    np.testing.assert_allclose(fitted.hessian([[20, 3]]), [[[-np.sin(1) * 3 / 400, cross], [cross, 0]]], atol=5e-4)


def test_assessment_counts_sites_and_knows_its_ceiling():
    x, y = runs(100, 4, std=lambda x: 0.6)
    found, means = rsm.Kriging().fit(x, y).assess(), y.reshape(-1, 4).mean(1)
    assert len(found.residuals) == 100
    assert found.press == pytest.approx(100 * found.rmse**2) == pytest.approx((1 - found.r2) * 100 * means.var())
    assert found.rmse == pytest.approx(0.3, rel=0.25)  # replicates left in would pull it below the noise of a mean
    assert found.r2_ceiling == pytest.approx(1 - 0.09 / means.var(), abs=0.05)
    assert found.coverage > 0.95 - 3 * 0.022 and found.residuals.std() == pytest.approx(1, abs=0.21)


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9), (-3, 0)])
def test_units_do_not_change_the_answer(model, scale, shift):
    (x, y), (mean, std) = runs(), model.predict(POINTS, return_std=True)
    moved = rsm.Kriging().fit(x * abs(scale) + shift, y * scale + shift)
    points = POINTS * abs(scale) + shift
    moved_mean, moved_std = moved.predict(points, return_std=True)
    assert np.abs(((moved_mean - shift) / scale - mean) / std).max() < 0.01
    np.testing.assert_allclose(moved_std / abs(scale), std, rtol=0.01)
    np.testing.assert_allclose(moved.noise_std(points) / abs(scale), model.noise_std(POINTS), rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_row_order_does_not_change_a_bit(model, seed):
    (x, y), order = runs(), np.random.default_rng(seed).permutation(120)
    assert (rsm.Kriging().fit(x[order], y[order]).predict(POINTS) == model.predict(POINTS)).all()


def test_nearly_equal_rows_are_replicates(model):
    x, y = runs()
    fitted = rsm.Kriging().fit(x + 1e-9 * np.random.default_rng(0).standard_normal(x.shape), y)
    assert len(fitted.assess().residuals) == 30
    np.testing.assert_allclose(fitted.predict(POINTS), model.predict(POINTS), atol=0.03)


@pytest.mark.parametrize("replicates", [1, 3])
@pytest.mark.parametrize("value", [0.0, 0.1, -7e9])
def test_a_constant_response(value, replicates):
    x, _ = runs(20, replicates)
    fitted = rsm.Kriging().fit(x, np.full(len(x), value))
    mean, std = fitted.predict(POINTS, return_std=True)
    np.testing.assert_allclose([mean, *fitted.interval(POINTS)], value, rtol=1e-9, atol=1e-9)
    assert std.max() <= 1e-9 * max(1, abs(value)) and fitted.assess().r2 == 1


@pytest.mark.parametrize("trend", ["constant", "quadratic"])
def test_a_constant_column(trend):
    x, y = runs()
    fitted = rsm.Kriging(trend=trend).fit(np.c_[x, np.full(len(x), 7)], y)
    mean, std = rsm.Kriging(trend=trend).fit(x, y).predict(POINTS, return_std=True)
    differences = (fitted.predict(np.c_[POINTS, np.full(200, 7)]) - mean) / std
    assert np.sqrt(np.mean(differences**2)) < 0.3  # priors depend on the number of factors


def test_zero_variance_at_most_sites():
    x, y = runs(40, std=lambda x: 0.2 * (x[:, 0] > 0.8))
    fitted = rsm.Kriging().fit(x, y)
    assert np.std(fitted.predict(POINTS) - truth(POINTS)) < 0.05
    quiet, loud = fitted.noise_std([[0.3, 0.5], [0.92, 0.5]])
    assert 0.1 < loud < 0.4 and quiet < loud / 3


def test_two_sites_are_enough():
    mean, std = rsm.Kriging().fit([0, 0, 1, 1], [1.0, 1.2, 3.0, 3.1]).predict([0, 1], return_std=True)
    assert (np.abs(mean - [1.1, 3.05]) < std).all()


def test_data_frames_go_by_column_name(model):
    x, y = runs()
    fitted = rsm.Kriging().fit(pd.DataFrame(x, columns=["a", "b"]), pd.Series(y))
    assert (
        fitted.predict(pd.DataFrame({"extra": "text", "b": POINTS[:, 1], "a": POINTS[:, 0]})) == model.predict(POINTS)
    ).all()
    assert fitted.posterior["factor"].values.tolist() == ["a", "b"]
    with pytest.raises(rsm.InputError, match="no column 'b'"):
        fitted.predict(pd.DataFrame({"a": [1]}))


@pytest.mark.parametrize("replicates", [1, 4])
def test_save_and_load(tmp_path, replicates):
    x, y = runs(replicates=replicates)
    fitted = rsm.Kriging(trend="linear").fit(pd.DataFrame(x, columns=["a/b", "é"]), np.exp(2 * y))
    fitted.save(tmp_path / "model.nc")
    opened = rsm.Kriging.load(tmp_path / "model.nc")
    assert (np.array(opened.interval(POINTS)) == fitted.interval(POINTS)).all()
    assert (opened.noise_std(POINTS) == fitted.noise_std(POINTS)).all()
    xr.testing.assert_identical(opened.posterior, fitted.posterior)


def test_files_that_cannot_be_read_are_refused(tmp_path, model):
    model.save(tmp_path / "model.nc")
    xr.load_dataset(tmp_path / "model.nc").assign_attrs(format_version=99).to_netcdf(
        tmp_path / "new.nc", engine="h5netcdf"
    )
    (tmp_path / "cut.nc").write_bytes((tmp_path / "model.nc").read_bytes()[:3000])
    for name, message in (("new.nc", "upgrade rsm"), ("cut.nc", "not a whole model")):
        with pytest.raises(rsm.InputError, match=message):
            rsm.Kriging.load(tmp_path / name)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[0, 0], [1, np.nan], [2, 2]], [1, 2, 3], "X, row 1"),
        ([0, 1, 2], [1, 2, np.inf], "y, row 2"),
        ([[0, 0], [1, "high"], [2, 2]], [1, 2, 3], "X, row 1"),
        ([0, 1, 2], [1, 2], "row 2 has no partner"),
        ([1, 1, 1], [1, 2, 3], "distinct settings"),
        ([], [], "must be"),
        (np.arange(MAX_SITES + 1), np.arange(MAX_SITES + 1), "limit of 100,000"),
    ],
)
def test_bad_runs_are_refused(x, y, message):
    with pytest.raises(rsm.InputError, match=message):
        rsm.Kriging().fit(x, y)


def test_other_mistakes_are_named(model):
    for mistake, message in (
        (lambda: rsm.Kriging(kernel="rbf"), "'gaussian'"),
        (lambda: rsm.Kriging().predict(POINTS), "not fitted"),
        (lambda: rsm.Kriging(link="log").fit(*runs()), "one sign"),
        (lambda: rsm.Kriging().fit([0, 1], [0, 1], variance=[1, -1]), "row 1"),
        (lambda: model.predict(np.zeros((2, 3))), "2 factors"),
        (lambda: model.interval(POINTS, 95), "between 0 and 1"),
    ):
        with pytest.raises(rsm.InputError, match=message):
            mistake()


def test_a_score_needs_a_value_for_each_row_and_a_wrong_constant_scores_nothing():
    x = np.linspace(0, 1, 8)[:, None]
    model = rsm.Kriging().fit(x, np.sin(3 * x[:, 0]))
    assert model.score(x, [1000] * 8) == 0
    with pytest.raises(rsm.InputError, match="each of 8 rows"):
        model.score(x, [1.0])


def test_a_saved_model_names_the_options_that_it_was_fitted_with(tmp_path):
    rsm.Kriging(kernel="matern32").fit(*runs()).set_params(kernel="gaussian").save(tmp_path / "model.nc")
    assert rsm.Kriging.load(tmp_path / "model.nc").kernel == "matern32"


@pytest.mark.parametrize("unit", [100, -100, 60])
def test_shares_give_the_same_model_in_any_unit(unit):
    rng = np.random.default_rng(0)
    x = np.repeat(rsm.orthogonal_lhs(33, 2), 3, axis=0)
    y = rng.binomial(20, 1 - np.exp(-1 - 4 * x[:, 0] - x[:, 1])) / 20
    share, scaled = (np.sort(np.array(rsm.Kriging().fit(x, u * y).interval(POINTS)) / u, axis=0) for u in (1, unit))
    np.testing.assert_allclose(scaled, share, atol=0.005)


def test_ties_on_a_plateau_do_not_make_the_noise_there_vanish():
    """Sites without any noise would outweigh all others in the choice of length scales."""
    x, y = runs(sites=60, std=lambda x: 0.3 * (x[:, 0] < 0.7))
    noise = rsm.Kriging(link="identity").fit(x, y).noise_std(POINTS)
    assert 0.01 < noise[POINTS[:, 0] > 0.8].min() < 0.15
    assert np.median(noise[POINTS[:, 0] < 0.5]) == pytest.approx(0.3, rel=0.25)


def test_the_fit_and_the_findings_are_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(threads, "_FEWEST_SITES", 0)
    (x, y), found = runs(), []
    for cores in (1, 3):
        monkeypatch.setattr(threads.numba.config, "NUMBA_NUM_THREADS", cores)
        result = rsm.fit({"a": x[:, 0], "b": x[:, 1], "y": y}, "y", goal="minimize")
        found.append((result.summary(), result.model.predict(POINTS).tolist()))
    assert found[0] == found[1]
