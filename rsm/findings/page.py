"""The HTML report: one file that needs no network."""

import base64
import hashlib
import io
import warnings
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from rsm.analysis import local
from rsm.analysis.analyses import Analyses
from rsm.findings.findings import Findings
from rsm.findings.phrases import number, percent
from rsm.findings.wording import sections

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rsm.findings"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters |= {
    "percent": percent,
    "short": lambda value: "–" if value is None else number(value, abs(value) / 1000),
}


class _Picture(NamedTuple):
    title: str
    caption: str
    data: str
    is_technical: bool


def fragment(found: Findings) -> str:
    """The findings alone, for Jupyter."""
    return _TEMPLATES.get_template("findings.html").render(sections=sections(found))


def page(result: Analyses, found: Findings) -> str:
    """The findings, then the evidence, failed runs and versions."""
    from rsm.findings.explorer import explorer

    script = files(__package__).joinpath("templates/explorer.js").read_text(encoding="utf-8")
    has_sliders = result.has_model and len(result.space) > 1 and not found.no_effect
    return _TEMPLATES.get_template("report.html").render(
        slices=explorer(result, found) if has_sliders else None,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        found=found,
        sections=sections(found),
        pictures=_pictures(result, found) if result.has_model else [],
        run_versions=result.study.versions if result.study else {},
        versions={name: version(name) for name in ("rsm-kriging", "numpy", "scipy", "matplotlib")},
    )


def _pictures(result: Analyses, found: Findings) -> list[_Picture]:
    import matplotlib.style
    from matplotlib.figure import Figure

    import rsm.plot as plot

    def add(draw: Callable[..., Any], title: str, caption: str, panel: bool = False, **options: Any) -> None:
        figure, image = Figure(figsize=(6.4, 3.8), layout="constrained"), io.BytesIO()
        draw(result, **options, **{"ax": figure.add_subplot()} if panel else {"figure": figure})
        figure.savefig(image, format="png", dpi=130)
        if "response" in options and len(result.responses) > 1:
            title = f"{title}: {options['response']}"
        is_technical = draw in (plot.eigenvalues, plot.traces)
        pictures.append(_Picture(title, caption, base64.b64encode(image.getvalue()).decode(), is_technical))

    pictures, space = list[_Picture](), result.space
    held = "the knee of the front" if result.trade else "the optimum" if result.aim else "the middle of their ranges"
    marks = " Grey breaks a rule." * bool(space.where) + " Hatching misses a constraint." * bool(result.constraints)
    if any(len(region.balance.slopes) for region in space.regions):
        marks += " Factors in an equality give way to those shown."
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the page's own text shows such names in full
        if found.front and not found.no_effect:
            add(plot.pareto, "The front", "The best trades that the models expect, with 95% intervals.")
        if found.ranking and not found.no_effect:
            add(plot.ranking, "Ranking", "The best settings, with 95% intervals.", panel=True)
        checks = [found.model, *found.other_models.values()]
        for name in (name for name, check in zip(result.responses, checks, strict=True) if check and check.effect):
            if len(space.decisions) > 1 and name in result.objectives:
                caption = f"The mean response, other factors held at {held}. Dots are settings run.{marks}"
                add(plot.contours, "Contours", caption, response=name)
            caption = f"The mean response and its 95% band, the others held at {held}.{marks}"
            add(plot.slices, "One factor at a time", caption, response=name)
            if len(space.decisions) > 1:
                caption = f"Sobol indices with 95% intervals. {result.sobol(response=name).attrs.get('meaning', '')}"
                add(plot.sobol, "Which factors matter", caption, panel=True, response=name)
        if found.canonical and found.model and found.model.effect:
            caption = "The best setting at each distance from the centre of the region analysed, with 95% bands."
            add(plot.ridge, "Ridge path", caption + f" {local.MEANING}" * bool(space.where))
            add(plot.eigenvalues, "Curvature", "An axis whose interval spans 0 may be flat.", panel=True)
        for name in result.responses if len(space) > 1 or not space.levels[0] else []:
            caption = "Each setting's mean against its prediction from the others, with 95% intervals."
            add(plot.leave_one_out, "Leave-one-out check", caption, panel=True, response=name)
        if result.study and not result.trade:
            add(plot.progress, "Progress", "Every run, in the order planned.", panel=True)
        add(plot.traces, "Sampler chains", "Chains that have converged overlap and do not drift.")
    return pictures
