"""The analyses of a study or of a table, with their findings as data, words and a page."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from rsm.analysis.analyses import Analyses
from rsm.findings.findings import Findings
from rsm.findings.gather import gather
from rsm.findings.wording import as_text


class Result(Analyses):
    """What `Study.run`, `load` and `fit` return. ``print(result)`` gives the summary.

    Attributes
    ----------
    runs : xarray.Dataset
        Over ``run``: each factor, each response, ``seed``, ``status``, ``message``, ``round`` and ``wall_seconds``.
    response, goal, objectives, constraints
        As in the study. ``goal`` is ``None`` or ``"explore"`` where nothing is optimised. ``objectives`` has the goal
        of each, and where there are several, ``response`` is the first.
    """

    def __repr__(self) -> str:
        objectives = ", ".join(map(repr, self.objectives))
        return f"<Result: {objectives} over {', '.join(self.space.names)}, {self.runs.sizes['run']} runs>"

    def __str__(self) -> str:
        return as_text(self.findings)

    def _repr_html_(self) -> str:
        from rsm.findings.page import fragment

        return fragment(self.findings)

    @cached_property
    def findings(self) -> Findings:
        """All that the summary and the report say."""
        return gather(self)

    def summary(self) -> dict[str, Any]:
        """The findings as plain data, as ``--json`` prints them."""
        return self.findings.as_data()

    def report(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the HTML report, by default to ``report.html`` in the study's directory, and return its path."""
        from rsm.findings.page import page

        path = Path(path or (self.study.directory if self.study else Path()) / "report.html").expanduser()
        path.write_text(page(self, self.findings), encoding="utf-8")
        return path
