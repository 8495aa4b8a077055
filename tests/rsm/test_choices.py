"""Choices and fixed values, through every layer."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import rsm
from rsm.gp.covariance import GEOMETRIES
from rsm.gp.frame import Frame
from rsm.gp.kernels import KERNELS
from rsm.gp.posterior import Posterior
from rsm.gp.solvers import Values
from rsm.gp.structure import Structure
from rsm.gp.trend import Trend

ODD = ["<script>alert(1)</script>", "=1+1", "--help", r"$\frac{a$", "{seed}", "NA"]


def noise(seed, std):
    return np.random.default_rng(seed).normal(0, std)


def run(directory, *arguments, **options):
    return rsm.Study(*arguments, **options).run(directory, workers=0, progress=False)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("abc", "list of its levels"),
        ({"a", "b"}, "list of its levels"),
        (["a"], "two levels"),
        (["a", "b", "a"], "the same"),
        ([1, "1"], "the same"),
        ([1, True], "the same"),
        ([1.0, np.nan], "finite number"),
        ([min, max], "choose among names"),
        (range(10**12), "limit of 100"),
    ],
)
def test_bad_choices_are_refused(values, cause):
    with pytest.raises(rsm.InputError, match=cause):
        rsm.Choice(values)


@pytest.mark.parametrize("factors", [{"a": ["fifo", "lifo"]}, {"a": [1, 2, 3]}, {"a": 1.2}])
def test_a_list_is_no_choice_and_something_must_vary(factors):
    with pytest.raises(rsm.InputError, match=r"rsm\.Choice"):
        rsm.Study(None, factors, budget=50)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_density_ignores_the_order_of_levels_and_has_its_gradient(geometry):
    rng, order = np.random.default_rng(0), np.array([2, 0, 3, 1])
    level, x, z = rng.integers(4, size=30), rng.random((30, 2)), rng.standard_normal(30)

    def posterior(codes):
        points = np.column_stack([x[:, 0], codes / 3, x[:, 1]])
        frame = Frame.around(points, (0, 4, 0))
        structure = Structure(KERNELS["matern52"], Trend.weighed(2, frame), frame, geometry)
        return Posterior(structure, Values(points, z, np.full(30, 0.1)))

    first = posterior(level)
    parameters = first.layout.mean + 0.5 * rng.standard_normal(len(first.layout.mean))
    reordered = parameters.copy()
    if geometry == "grouped":
        reordered[4 + order] = parameters[4:]
    assert posterior(order[level])(reordered) == pytest.approx(first(parameters))
    differences = [
        (first(parameters + step) - first(parameters - step)) / 2e-6 for step in 1e-6 * np.eye(len(parameters))
    ]
    np.testing.assert_allclose(first.gradient(parameters), differences, atol=1e-4)


@pytest.mark.slow
def test_the_model_learns_which_levels_are_alike(tmp_path):
    """Level d is seen only where x < 0.4. There it is like a, and unlike the others."""
    rng, shapes = np.random.default_rng(0), {"a": np.sin, "b": np.cos, "c": np.cos, "d": np.sin}
    table = pd.DataFrame({"x": rng.random(64), "kind": list("abcd") * 16})
    table.loc[table.kind == "d", "x"] *= 0.4
    y = [shapes[kind](9 * x) + rng.normal(0, 0.03) for x, kind in table.itertuples(index=False)]
    model = rsm.Kriging().fit(table, y, factors={"x": (0, 1), "kind": rsm.Choice(list("abcd"))})
    there = pd.DataFrame({"kind": "d", "x": np.linspace(0.6, 0.95, 8)})
    np.testing.assert_allclose(model.predict(there), np.sin(9 * there.x), atol=0.35)  # b's shape is 1.4 away
    model.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(rsm.Kriging.load(tmp_path / "model.nc").predict(there), model.predict(there))
    assert np.isnan(model.gradient(there)).tolist() == [[False, True]] * 8
    with pytest.raises(rsm.InputError, match="row 0: 'kind' needs a value among"):
        model.predict([[0.5, "e"]])


@pytest.mark.slow
def test_a_study_of_every_kind_of_factor(tmp_path):
    def simulate(x, kind, size, on, demand, seed):
        assert (type(kind), type(size), type(on), demand) == (str, int, bool, "high")
        centre, offset = {"p": (0.2, 0.3), "q": (0.7, 0), "r": (0.4, 0.2)}[kind]
        return 2 * (x - centre) ** 2 + offset + np.log2(size / 8) ** 2 / 10 + 0.2 * on + noise(seed, 0.02)

    factors = {
        "x": (0, 1),
        "kind": rsm.Choice(["p", "r", "q"]),
        "size": rsm.Choice(np.array([1, 2, 4, 8]), ordered=True),
        "on": rsm.Choice([False, True]),
        "demand": "high",
    }
    start = {"x": 0.5, "kind": "p", "size": 2, "on": True}
    result = run(tmp_path, simulate, factors, start=start, budget=120)
    best = result.optimum
    assert best.x == {"x": pytest.approx(0.7, abs=0.06), "kind": "q", "size": 8, "on": False, "demand": "high"}
    assert best.on_bound == [] and "edge of its range" not in str(result)
    assert best.gain.difference == pytest.approx(1.08, abs=0.06)
    assert set(result.runs["kind"].values) == set("pqr") and result.runs["on"].dtype == bool
    shape = result.canonical()
    assert (shape.factors, shape.levels) == (["x"], {"kind": "q", "size": 8, "on": False})
    assert shape.stationary_point == pytest.approx([0.7], abs=0.06) and result.ridge().sizes["factor"] == 1
    assert result.compare({"on": True}).difference == pytest.approx(0.2, abs=0.05)
    by_kind = result.surface("kind", at={"x": 0.2})["mean"]
    assert float(by_kind.sel(kind="p")) == pytest.approx(0.3, abs=0.1)
    np.testing.assert_allclose(result.predict({"kind": list("prq"), "x": 0.2})["mean"], by_kind)
    assert rsm.fit(result.runs, "response", goal="minimize").optimum.x["kind"] == "q"
    with pytest.raises(rsm.InputError, match="real factor 'x'"):
        result.ranking()
    with pytest.raises(rsm.InputError, match="held at 'high'"):
        result.compare({"demand": "low"})


def test_runs_go_to_the_contenders_and_the_ranking_matches_the_closed_form(tmp_path):
    means = {"first": 0.0, "second": 0.2} | {f"other {i}": 3.0 + i / 3 for i in range(8)}
    result = run(tmp_path, lambda name, seed: means[name] + noise(seed, 1), {"name": rsm.Choice(means)}, budget=160)
    ranking = result.ranking().swap_dims(setting="name")
    pair = ranking.sel(name=["first", "second"])
    assert pair["runs"].sum() > 110 and ranking["runs"].sum() == 160 and ranking["runs"].min() >= 2
    runs = result.runs.to_dataframe().groupby("name")["response"].agg(["mean", "count"]).loc[["first", "second"]]
    draws = np.random.default_rng(0).normal(runs["mean"], runs["count"] ** -0.5, (10_000, 2))
    assert pair["probability_best"][0] == pytest.approx(np.mean(draws[:, 0] < draws[:, 1]), abs=0.05)
    assert ranking["probability_best"].sum() == pytest.approx(1) and (np.diff(ranking["mean"]) > 0).all()
    assert "The contenders" in str(result) and "Poor" not in str(result)
    with pytest.raises(rsm.InputError, match="no shape"):
        result.canonical()


@pytest.mark.parametrize("kind", [rsm.Choice(range(10)), (0, 9)], ids=["labels", "numbers"])
def test_a_well_replicated_mean_close_to_zero_is_believed(kind):
    """All the means are positive, but a logarithm would make the first one's noise seem boundless."""
    means, counts = [0.02, 0.2, 3.2, 3.5, 4, 4.2, 3.6, 4.5, 5, 5.8], [40, 40, 6, 6, 4, 4, 4, 4, 2, 2]
    table = {"x": np.repeat(range(10), counts), "y": np.repeat(means, counts) + np.resize([-1, 1], sum(counts))}
    result = rsm.fit(table, "y", factors={"x": kind}, goal="minimize")
    assert result.model.surrogate.mean(np.zeros((1, 1))) == pytest.approx(0.02, abs=0.3)


def test_odd_levels_stay_text_in_commands_pages_and_plots(tmp_path):
    code = f"import sys; print({ODD!r}.index(sys.argv[1]) + float(sys.argv[2]))"
    command = rsm.Command([sys.executable, "-S", "-c", code.replace("{seed}", "{se' 'ed}"), "{level}", "{x}"])
    result = run(tmp_path, command, {"level": rsm.Choice(ODD), "x": (0, 1)}, budget=26)
    np.testing.assert_allclose(
        result.runs["response"], [ODD.index(v) for v in result.runs["level"].values] + result.runs["x"]
    )
    assert result.optimum.x["level"] == ODD[0] and ODD[0] in str(result)
    for page in (result.report().read_text(encoding="utf-8"), result._repr_html_()):
        assert ODD[0] not in page and page.count("</script") in (0, 2) and "&lt;script&gt;" in page
    figure = rsm.plot.slices(result, figure=Figure())
    figure.savefig(io.BytesIO())  # as mathematics, one of the labels would not parse
    assert "=1+1" in [label.get_text() for label in figure.axes[0].get_xticklabels()]


@pytest.mark.slow
def test_odd_levels_make_the_trip_through_a_spreadsheet(folder):
    levels = ["=1+1", "--help", "@home", "NA", "a, b"]
    listed = ",".join(f'"{level}"' for level in levels)
    arguments = f"level={listed}", "x=0:1", "n=0:5:integer", "demand=1.2", "--where", "x < n", "--response", "y"
    assert folder.rsm("design", *arguments, "-n", "20", "--out", "runs.csv").returncode == 0
    table = pd.read_csv(folder.path / "runs.csv", keep_default_na=False)
    assert not table["level"].str.match("[-=+@]").any() and (table.x < table.n).all() and (table.demand == 1.2).all()
    table["y"] = [levels.index(level.lstrip("'")) for level in table["level"]] + (table.x - 0.5) ** 2
    table.to_csv(folder.path / "runs.csv", index=False)
    done = folder.rsm("fit", "runs.csv", "--response", "y", "--goal", "minimize", "--where", "x < n", "--out", "out")
    assert "level  =1+1" in done.stdout
    assert (folder.path / "out" / "confirm.csv").read_text().splitlines()[1].startswith("'=1+1,")
    factors = {"level": rsm.Choice(levels), "x": (0, 1), "n": rsm.Factor(0, 5, integer=True), "demand": 1.2}
    assert rsm.fit(folder.path / "runs.csv", "y", factors=factors).all_runs.placed.all()


def test_text_columns_that_are_no_choices_are_refused():
    table = pd.DataFrame(
        {"kind": ["fifo", "lifo", "FIFO", "lifo"] * 3, "x": np.arange(12) / 11, "y": np.arange(12.0) % 5}
    )
    with pytest.raises(rsm.InputError, match="row 2, column 'kind': is 'FIFO' the same as 'fifo'"):
        rsm.fit(table, "y")
    with pytest.raises(rsm.InputError, match="row 3, column 'kind': no value"):
        rsm.fit(table.assign(kind=table["kind"].where(table.index != 3)), "y", factors=["kind", "x"])
    declared = rsm.fit(table, "y", factors={"kind": rsm.Choice(["fifo", "lifo"]), "x": (0, 1)})
    assert declared.runs["kind"].values.tolist() == ["fifo", "lifo"] * 6


SCRIPT = """
import os, signal, numpy as np, rsm

def simulate(a, b, rate, n, kind, size, demand, seed):
    with open("calls", "a") as calls:
        calls.write("x")
    if os.path.getsize("calls") == 45 and "KILL" in os.environ:
        os.kill(os.getpid(), signal.SIGKILL)
    cost = (a - 0.3) ** 2 + np.log10(rate) ** 2 / 9 + (n - 3) ** 2 / 9 + (kind == "x") + size / demand
    return cost + np.random.default_rng(seed).normal(0, 0.05)

factors = {
    "a": (0, 1), "b": (0, 1), "rate": rsm.Factor(0.1, 10, log=True), "n": rsm.Factor(1, 6, integer=True),
    "kind": rsm.Choice(["x", "y", "z"]), "size": rsm.Choice([1, 2.5, 4], ordered=True), "demand": 8,
}
study = rsm.Study(simulate, factors, where=["a + b == 1", "n * size <= 12"], common_seeds=True, budget=60)
study.run(os.environ.get("KILL", "whole"), workers=0)
"""


@pytest.mark.slow
def test_a_study_with_every_kind_of_factor_resumes_to_the_same_answer_after_a_kill(folder, monkeypatch):
    folder.write("s.py", SCRIPT)
    with monkeypatch.context() as patch:
        patch.setenv("KILL", "parts")
        assert [folder.python("s.py").returncode for _ in range(2)] == [-9, 0]
    assert folder.python("s.py").returncode == 0
    parts, whole = (rsm.load(folder.path / name) for name in ("parts", "whole"))
    assert parts.runs.drop_vars("wall_seconds").equals(whole.runs.drop_vars("wall_seconds"))
    assert parts.fresh.recommendation == whole.fresh.recommendation
