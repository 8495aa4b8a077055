"""A saved model of format 2, as the records of the present format.

Format 2 kept the chains' draws, and picked its members from them on opening. A row of draws had the d log length
scales, the log variance, the log noise multiplier (or 0), and then any parameters of the geometry.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from rsm.gp.covariance import GEOMETRIES
from rsm.gp.trend import TRENDS
from rsm.model.chains import diagnose
from rsm.model.gate import ENDLESS

_GATES = {"cliff": "sharp", "stray": "sharp", "hazard": "varying", "steady hazard": "steady"}
_FEWEST_MEMBERS, _MOST_MEMBERS, _AFFORDABLE = 5, 32, 16e6  # as that format had them, with sites × anchors in all
_MOST_DIRECT, _MOST_ANCHORS = 3000, 1000

Record = dict[str, Any]


def migrate(record: Record) -> Record:
    """``record`` describes a surrogate."""
    if record["kind"] == "smooth":
        return _ensemble(record)
    ordinary, far, gate = (migrate(record[part]) for part in ("ordinary", "far", "switch"))
    if record["kind"] == "steady hazard":  # it was asked about its one site, whatever the setting
        d = record["sites"]["x"].shape[1]
        for member in gate["members"]:
            member["parameters"][:d] = [ENDLESS] * d
    kinds = {"kind": "two groups", "gate_kind": _GATES[record["kind"]], "stray": record["kind"] == "stray"}
    return record | kinds | {"ordinary": ordinary, "far": far, "gate": gate}


def _link_label(link: Record) -> str:
    return "shifted log" if link["name"] == "log" and link.get("origin") else link["name"]


def _ensemble(record: Record) -> Record:
    (sites, d), forms, draws = record["sites"]["x"].shape, record["forms"], record["parameters"]
    chosen, rows = record["chosen"].ravel(), draws.reshape(record["chosen"].size, -1)
    anchors = sites if sites <= _MOST_DIRECT else _MOST_ANCHORS
    count = int(np.clip(_AFFORDABLE / (sites * anchors), _FEWEST_MEMBERS, _MOST_MEMBERS))
    members = []
    for edge, row in enumerate(
        np.argsort(chosen, kind="stable")[((np.arange(count) + 0.5) / count * len(chosen)).astype(int)]
    ):
        position = int(chosen[row])
        structure = forms[position]["structure"]
        extras = sum(sum(structure["levels"]) if name == "places" else d for name in GEOMETRIES[structure["geometry"]])
        members.append(
            {
                "observations": forms[position]["observations"],
                "structure": position,
                "widening": position,
                "edge": edge,
                "parameters": [*rows[row, : d + 1], *rows[row, d + 2 :][:extras]],
                "multiplier": float(np.exp(rows[row, d + 1])),
            }
        )
    shared = draws[..., : d + 1 + bool(draws[..., d + 1].any())]
    names = [
        [
            form["structure"]["kernel"],
            _link_label(record["observations"][form["observations"]]["link"]),
            TRENDS[form["structure"]["degree"]],
            form["structure"]["geometry"],
        ]
        for form in forms
    ]
    return record | {
        "structures": [form["structure"] for form in forms],
        "widenings": [{"squares": form["stretch"], "overall": 1.0} for form in forms],
        "members": members,
        "weights": np.ones(count),
        "chains": {
            "forms": names,
            "chosen": record["chosen"],
            "shared": shared,
            "diagnostics": asdict(diagnose(shared)),
        },
    }
