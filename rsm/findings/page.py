"""The HTML report: one file that needs no network."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

import jinja2

from rsm.analysis.analyses import Analyses
from rsm.findings.findings import Findings
from rsm.findings.wording import percent, sections

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rsm.findings"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters |= {"percent": percent, "short": lambda value: "–" if value is None else f"{value:.4g}"}


class _Picture(NamedTuple):
    title: str
    caption: str
    data: str


def fragment(found: Findings) -> str:
    """The findings alone, for Jupyter."""
    return _TEMPLATES.get_template("findings.html").render(sections=sections(found))


def page(result: Analyses, found: Findings) -> str:
    """The findings, then the evidence, failed runs and versions."""
    return _TEMPLATES.get_template("report.html").render(
        found=found,
        sections=sections(found),
        pictures=_pictures(result) if result.has_model else [],
        run_versions=result.study.versions if result.study else {},
        versions={name: version(name) for name in ("rsm-kriging", "numpy", "scipy", "matplotlib")},
    )


def _pictures(result: Analyses) -> list[_Picture]:
    import matplotlib.style
    from matplotlib.figure import Figure

    import rsm.plot as plot

    def picture(draw: Callable[..., Any], title: str, caption: str, panel: bool = False) -> _Picture:
        figure, image = Figure(figsize=(6.4, 3.8), layout="constrained"), io.BytesIO()
        draw(result, **{"ax": figure.add_subplot()} if panel else {"figure": figure})
        figure.savefig(image, format="png", dpi=130)
        return _Picture(title, caption, base64.b64encode(image.getvalue()).decode())

    held = "the optimum" if result.aim else "the middle of their ranges"
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the page's own text shows such names in full
        pictures = [
            picture(
                plot.slices, "One factor at a time", f"The mean response and its 95% band, the others held at {held}."
            ),
            picture(plot.sobol, "Which factors matter", "Sobol indices with 95% intervals.", panel=True),
            picture(
                plot.ridge,
                "Ridge path",
                "The best setting at each distance from the centre of the region analysed, with 95% bands.",
            ),
            picture(plot.eigenvalues, "Curvature", "An axis whose interval spans 0 may be flat.", panel=True),
            picture(
                plot.leave_one_out,
                "Leave-one-out check",
                "Each setting's mean against its prediction from the others, with 95% intervals.",
                panel=True,
            ),
            picture(plot.traces, "Sampler chains", "Chains that have converged overlap and do not drift."),
        ]
        if len(result.space) > 1:
            caption = f"The mean response, other factors held at {held}. Dots are all the settings run."
            pictures.insert(0, picture(plot.contours, "Contours", caption))
        if result.study:
            pictures.insert(-1, picture(plot.progress, "Progress", "Every run, in the order planned.", panel=True))
    return pictures
