import numpy as np
import pytest
from scipy import stats

import rsm

# Myers, Montgomery and Anderson-Cook (2009), table 7.6, in coded units.
AXIAL = 7.07 / 5
REACTION = (
    [[-1, -1], [-1, 1], [1, -1], [1, 1], *[[0, 0]] * 6, [AXIAL, 0], [-AXIAL, 0], [0, AXIAL], [0, -AXIAL]],
    [80.5, 81.5, 82, 83.5, 83.9, 84.3, 84, 79.7, 79.8, 79.5, 78.4, 75.6, 78.5, 77],
)
BLOCKS = ["B1"] * 7 + ["B2"] * 7
# Box, Hunter and Hunter (2005): carbon monoxide in an engine's exhaust.
EXHAUST = (
    [[a, b] for b in (-1, 0, 1) for a in (-1, 0, 1) for _ in range(2)],
    [61.9, 65.6, 80.9, 78, 89.7, 93.8, 72.1, 67.3, 80.1, 81.4, 77.8, 74.8, 66.4, 68.2, 68.9, 66, 60.2, 57.9],
)


@pytest.mark.parametrize(
    ("data", "blocks", "stationary", "eigenvalues", "kind", "ascent", "descent", "r2", "press"),
    [
        (REACTION, BLOCKS, [0.3722954, 0.3343802], [-0.9233027, -1.3186949], "maximum",
         [[0.640, 0.768, 84.111], [0.995, 1.735, 82.136]], [[-0.962, -0.272, 81.794]], 0.9980822, 0.7602609),
        (EXHAUST, None, [-14.813865, 15.441493], [0.1868328, -8.8868328], "ridge",
         [[0.645, -0.764, 86.860], [1.327, -1.496, 95.424]], [[0.385, 0.923, 66.581]], 0.9544842, 169.41063),
    ],
)  # fmt: skip
def test_published_analyses(data, blocks, stationary, eigenvalues, kind, ascent, descent, r2, press):
    """The figures are those of R's rsm 2.10.6, which rounds ridge points before it predicts."""
    model = rsm.Quadratic.fit(*data, blocks=blocks)
    found = model.canonical()
    np.testing.assert_allclose([*found.stationary_point, *found.eigenvalues], stationary + eigenvalues, atol=1e-6)
    np.testing.assert_allclose(model.form.curvature @ found.eigenvectors, found.eigenvectors * found.eigenvalues)
    assert (found.kind, found.inside) == (kind, kind != "ridge")
    assert (model.r2, model.press) == pytest.approx((r2, press), rel=1e-6)
    for goal, expected in (("maximize", np.array(ascent)), ("minimize", np.array(descent))):
        path = model.ridge(np.arange(len(expected)) + 1, goal=goal)
        np.testing.assert_allclose(path["x"], expected[:, :2], atol=1e-3)
        np.testing.assert_allclose(path["response"], expected[:, 2], atol=0.015)


def test_lack_of_fit_is_the_f_test_against_one_mean_a_setting():
    model, y = rsm.Quadratic.fit(*EXHAUST), np.array(EXHAUST[1])
    pure = np.square(np.diff(y.reshape(9, 2))).sum() / 2
    f = (np.square(y - model.predict(EXHAUST[0])).sum() - pure) / 3 / (pure / 9)
    assert model.lack_of_fit == pytest.approx((f, stats.f.sf(f, 3, 9), 3, 9))


def exact(function, d=2):
    x = 2 * rsm.orthogonal_lhs(33, d) - 1
    return rsm.Quadratic.fit(x, function(*x.T))


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda a, b: a**2 + 2 * b**2, "minimum"),
        (lambda a, b: (a - 5) ** 2 + b**2, "minimum"),
        (lambda a, b: -(a**2) - b**2 + a * b, "maximum"),
        (lambda a, b: a * b, "saddle"),
        (lambda a, b: (a - b) ** 2, "ridge"),
        (lambda a, b: a + b, "ridge"),
    ],
)
def test_kinds(function, kind):
    assert exact(function).canonical().kind == kind


def test_natural_units_give_the_same_surface():
    found = rsm.Quadratic.fit(np.array(REACTION[0]) * [5, 1e-3] + [1e6, 0], REACTION[1], blocks=BLOCKS).canonical()
    np.testing.assert_allclose((found.stationary_point - [1e6, 0]) / [5, 1e-3], [0.3722954, 0.3343802], atol=1e-6)
    assert found.kind == "maximum"


@pytest.mark.parametrize("seed", range(8))
def test_ridge_paths_are_the_turning_points_on_a_circle(seed):
    rng = np.random.default_rng(seed)
    c, focus = rng.standard_normal(5), rng.uniform(-0.5, 0.5, 2)
    model = exact(lambda a, b: c[0] * a + c[1] * b + c[2] * a * b + c[3] * a**2 + c[4] * b**2)
    angles = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    for radius in (0.2, 1, 5):
        circle = model.predict(focus + radius * np.c_[np.cos(angles), np.sin(angles)])
        turning = circle[(circle - np.roll(circle, 1)) * (circle - np.roll(circle, -1)) > 0]
        paths = [model.ridge([radius], goal="maximize", focus=focus, secondary=k) for k in range(3)]
        values = np.array(
            [path["response"].item() for path in [*paths, model.ridge([radius], goal="minimize", focus=focus)]]
        )
        np.testing.assert_allclose(values[~np.isnan(values)], np.sort(turning)[::-1], atol=1e-5)


def test_a_slope_orthogonal_to_the_extreme_axis():
    path = exact(lambda a, b: a**2 - b**2 + b).ridge([0, 0.1, 1], goal="maximize")
    np.testing.assert_allclose(np.abs(path["x"]), [[0, 0], [0, 0.1], [(1 - 1 / 16) ** 0.5, 0.25]], atol=1e-7)


def test_too_few_levels_are_refused():
    with pytest.raises(rsm.InputError, match="three levels"):
        rsm.Quadratic.fit([[a, b] for a in (0, 1) for b in (0, 1)] * 3, range(12))


def fitted(function, goal="minimize", noise=0.02, **options):
    x = np.repeat(rsm.orthogonal_lhs(33, 2), 3, axis=0)
    table = {"a": 20 * x[:, 0] - 10, "b": 100 ** x[:, 1]}
    table["y"] = function(*(2 * x - 1).T) + noise * np.random.default_rng(0).standard_normal(len(x))
    return rsm.fit(table, "y", factors={"a": (-10, 10), "b": rsm.Factor(1, 100, log=True)}, goal=goal, **options)


@pytest.fixture(scope="module")
def bowl():
    return fitted(lambda a, b: 3 * (a - 0.2) ** 2 + (b - 0.5) ** 2 - 1)


def test_posterior_canonical_analysis_of_a_bowl(bowl):
    found = bowl.canonical()
    assert found.kind == "minimum" and found.probabilities["minimum"] > 0.95 and found.quadratic_r2 > 0.99
    assert (np.abs(found.eigenvalues - [3, 1]) < np.ptp(found.eigenvalue_intervals, axis=1)).all()
    assert np.ptp(found.eigenvalue_intervals, axis=1).max() < 0.1
    np.testing.assert_allclose(found.stationary_point, [2, 10**1.5], rtol=0.05)
    np.testing.assert_allclose(list(bowl.optimum.x.values()), [2, 10**1.5], rtol=0.05)
    assert found.on_bound == [] and found.inside
    assert bowl.canonical(region={"a": (0, 10)}).eigenvalues == pytest.approx([1, 0.75], abs=0.06)


@pytest.mark.parametrize(("function", "kind"), [(lambda a, b: a * b, "saddle"), (lambda a, b: (a - b) ** 2, "ridge")])
def test_other_shapes_get_their_probability(function, kind):
    assert fitted(function, goal=None).canonical().probabilities[kind] > 0.9


def test_noise_leaves_the_shape_in_doubt():
    assert max(fitted(lambda a, b: a**2 + 0.1 * b**2, noise=1.5).canonical().probabilities.values()) < 0.9


def test_posterior_ridge_path_holds_the_true_one(bowl):
    path = bowl.ridge([0.2, 0.4], focus={"a": -2.0, "b": 10.0})
    true = exact(lambda a, b: 3 * (a - 0.2) ** 2 + (b - 0.5) ** 2 - 1).ridge(
        [0.2, 0.4], goal="minimize", focus=[-0.2, 0]
    )
    natural = np.c_[10 * true["x"][:, 0], 10 ** (1 + true["x"][:, 1])]
    assert (np.abs(path["x"] - natural) < path["x_upper"] - path["x_lower"]).all()
    assert (np.abs(path["response"] - true["response"]) < path["response_upper"] - path["response_lower"]).all()
    np.testing.assert_allclose(path["x"], natural, atol=0.2)
    secondary = bowl.ridge([0.01, 1], secondary=2)["x_lower"]
    assert secondary[0].isnull().all() and secondary[1].notnull().all()


def test_compare_and_worst(bowl):
    found = bowl.compare({"a": -3})
    assert found.interval[0] - 0.02 < 0.75 < found.interval[1] + 0.02 and found.probability_worse == 1
    assert bowl.compare(bowl.optimum.x).interval == (0, 0)
    assert bowl.worst.x["a"] < -7 and bowl.worst.x["b"] < 4
    with pytest.raises(rsm.InputError, match="no factor 'c'"):
        bowl.compare({"c": 1})


def test_surface_is_labelled_in_natural_units(bowl):
    grid = bowl.surface("b", "a", points=11)
    assert grid["mean"].dims == ("b", "a") and (grid["lower"] < grid["upper"]).all()
    assert grid["mean"].sel(a=0, b=10, method="nearest") == pytest.approx(3 * 0.04 + 0.25 - 1, abs=0.03)


def test_sobol_indices_of_ishigami():
    x = np.pi * (2 * rsm.orthogonal_lhs(257, 3) - 1)
    y = np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2
    y += 0.1 * np.random.default_rng(0).standard_normal(len(y))
    indices = rsm.fit(
        {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": y}, "y", factors=dict.fromkeys("abc", (-np.pi, np.pi))
    ).sobol()
    for name, true in (("first_order", [0.3139, 0.4424, 0]), ("total", [0.5576, 0.4424, 0.2437])):
        np.testing.assert_allclose(indices[name], true, atol=0.02)
        assert ((indices[f"{name}_lower"] <= true) & (true <= indices[f"{name}_upper"])).all()


def test_tables_of_the_published_data():
    (a, b), (time, heat) = np.transpose(EXHAUST[0]), np.transpose(REACTION[0])
    exhaust = rsm.fit({"a": a, "b": b, "y": EXHAUST[1]}, "y", goal="maximize")
    assert exhaust.canonical().kind == "ridge" and "ridge" in str(exhaust)
    assert exhaust.optimum.x == {"a": 1, "b": -1} and exhaust.canonical().on_bound == ["a", "b"]
    reaction = rsm.fit({"time": time, "heat": heat, "day": BLOCKS, "y": REACTION[1]}, "y", goal="maximize", block="day")
    assert reaction.optimum.x == pytest.approx({"time": 0.37, "heat": 0.33}, abs=0.25)
    assert reaction.optimum.interval[0] < 84.37 < reaction.optimum.interval[1]
    assert not reaction.optimum.confirmed


def test_a_tables_optimum_stays_near_its_runs():
    rng = np.random.default_rng(0)
    a = rng.random(60)
    b = a + rng.uniform(-0.1, 0.1, 60)
    best = rsm.fit({"a": a, "b": b, "y": a - b + 0.005 * rng.standard_normal(60)}, "y", goal="maximize").optimum
    assert 0.05 < best.x["a"] - best.x["b"] < 0.15
