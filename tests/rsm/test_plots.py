import html.parser
import json

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import rsm

HOSTILE = "<script>alert(1)</script> $\\bad{$"


@pytest.fixture(scope="module", params=[1, 3, 12])
def result(request, tmp_path_factory):
    def simulate(seed, **x):
        if seed % 11 == 0:
            raise ValueError("<img src=x onerror=alert(1)>\x1b[2J")
        return {"<b>$_$": np.exp(np.log10(x[HOSTILE]) ** 2) + len(x) * np.random.default_rng(seed).uniform(0, 0.1)}

    factors = {HOSTILE: rsm.Factor(0.01, 10, log=True), "n": rsm.Factor(1, 5, integer=True)} | {
        f"x{i}": (0, 1) for i in range(10)
    }
    study = rsm.Study(simulate, dict(list(factors.items())[: request.param]), budget=60)
    return study.run(tmp_path_factory.mktemp("study"), workers=0, progress=False)


@pytest.mark.slow
def test_plots_outside_the_report_draw(result):
    for name in ("contour", "surface", "densities", "running_means", "autocorrelation", "autocorrelation_time"):
        drawn = getattr(rsm.plot, name)(result)
        drawn.figure.draw_without_rendering()
        assert all(ax.has_data() for ax in drawn.figure.axes)
        pyplot.close(drawn.figure)


def test_a_panel_is_drawn_where_asked_in_natural_units(result):
    ax = Figure().add_subplot()
    assert rsm.plot.contour(result, HOSTILE, ax=ax) is ax and not pyplot.get_fignums()
    x, mean = ax.lines[0].get_data()
    assert ax.get_xscale() == "log" and (x[0], x[-1]) == (0.01, 10)
    assert abs(np.log10(x[mean.argmin()])) < 0.5  # which costs less than one run's noise


def test_the_report_is_one_file_in_which_users_text_stays_text(result):
    tags, text = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), text.append
    parser.feed(result.report().read_text(encoding="utf-8") + result._repr_html_())
    names = [name for name, _ in tags]
    assert not {"b", "link"} & set(names) and names.count("script") == 2 * (len(result.space) > 1)
    sources = [dict(attributes)["src"] for name, attributes in tags if name == "img"]
    assert len(sources) >= 6 and all(source.startswith("data:image/png") for source in sources)
    assert HOSTILE in text and "onerror=alert(1)" in "".join(text)
    assert "\x1b" not in str(result) and json.loads(json.dumps(result.summary(), allow_nan=False))["runs"]["failed"] > 0


@pytest.mark.parametrize(("goal", "scale"), [("minimize", "log"), ("maximize", "linear")])
def test_slices_have_a_log_scale_only_where_the_small_values_are_the_goal(goal, scale):
    a = np.linspace(0, 1, 9)
    result = rsm.fit({"a": a, "y": np.exp(5 * a)}, "y", goal=goal)
    assert rsm.plot.slices(result).axes[0].get_yscale() == scale
