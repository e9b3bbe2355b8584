"""One step from each released format to the next. A step sees plain data, and never changes."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

Plain = dict[str, Any]


def _from_format_1(old: Plain) -> Plain:
    design, census, options, kept = old["design"], old["census"], old["options"], old["kept"]
    family, llnull = old["family"], census.pop("llnull")
    table = family.get("table")
    free = {"gaussian": 2, "poisson": 1, "fixed": 0}.get(family["kind"])
    free = len(family["shares"]) - 1 if free is None else free

    law = None
    if family["kind"] in ("gaussian", "poisson"):
        plain = options["J"] == 1 or (options["l1"], options["l2"]) in (
            (0, 0),
            (0, None),
            (None, 0),
        )
        law = {"name": family["kind"], "has_prior": not plain, "linear": None}
        law |= {"mean": census["mean"], "sd": census["sd"]}
    options["linear"], options["average"], design["offsets"] = False, 1, []

    def fit(saved: Plain) -> Plain:
        search, states = _without(saved["search"], "richer"), saved["states"]
        search["path"] = [{"name": name, "values": values} for name, values in search["path"]]
        membership, phi = np.split(saved["theta"], [len(saved["theta"]) - states * free])
        blocks = {"membership": membership, "states": phi.reshape(states, free), "search": search}
        added: Plain = {"family": law, "linear": np.empty(0), "counts": []}
        return _without(saved, "theta", "hidden") | blocks | added

    for factor in design["factors"]:
        factor["expression"] = {name: factor.pop(name) for name in ("name", "code", "columns")}
        factor["compared"] = _reference_first(factor, design["column_names"])
    for product in design["products"]:
        del product["width"]
        if len(product["parts"]) == 1 and len((part := product["parts"][0]).get("scale", ())) == 1:
            # A number with two values was centred between them, and given no sd.
            (center,), (scale,) = part["center"], part["scale"]
            if (
                center
                and scale != 1
                and (design["sd_units"][design["user_term"] == product["term"]] == 1).all()
            ):
                ends = (center + np.array([-1, 1]) * scale / np.sqrt(2)).round(
                    12 - int(np.log10(scale))
                )
                design["factors"][part["factor"]]["compared"] = (ends + 0.0).tolist()
        for part in product["parts"]:
            part.setdefault("one_hot", False)
            part |= {n: part[n].tolist() if n in part else None for n in ("center", "scale")}
    design["to_user"] = dict(zip(("data", "row", "col"), design["to_user"], strict=True))

    levels = []
    for text in census["one_sided"]:
        level, nobs, outcome = re.findall(r"(.*) \(n = (\S+), all (.*)\)", text, re.DOTALL)[0]
        # With weights, the file does not say how many rows a level has.
        private = float(nobs) < 10 or census["nobs"] != census["n_used"]
        levels.append({"level": level, "nobs": float(nobs), "outcome": outcome, "private": private})
    missing = [{"name": name, "rows": rows} for name, rows in census["missing"]]

    findings = posterior = None
    if old["results"] == "BayesResults":
        posterior = _without(kept["posterior"], "thetas") | {
            "draws": kept["posterior"]["thetas"],
            "size_draws": kept["sizes"],
            "importance_draws": kept["importances"],
            "diagnostics": kept["diagnostics"],
        }
    else:
        sizes, jacobian = (kept["sizes"], None) if options["hidden"] else kept["sizes"]
        plan = kept.get("plan") or dict.fromkeys(("large", "solves", "splits", "drop1"), False)
        none = dict.fromkeys(("edf", "matrix", "wide_matrix", "wide_shift", "selected"))
        findings = {
            "plan": _without(plan, "drop1") | {"quick": plan["drop1"]},
            "llnull": llnull,
            "sizes": sizes,
            "size_jacobian": jacobian,
            "importances": np.array(kept["importances"]),
            "dispersion": kept.get("dispersion"),
            "covariance": kept.get("covariance", none | {"failure": "the state map is a network."}),
            "richer": kept.get("richer"),
            "term_tests": kept.get("drop1"),
            "overall_test": None,
            "effects": [],
        }
        for name in ("covariance", "richer"):
            findings[name] = findings[name] and findings[name] | {"df": None, "param_df": None}
        if (table is None and options["state_probs"] == "kernel") or findings["covariance"][
            "selected"
        ] is not None:
            findings["covariance"] |= {"wide_matrix": None, "wide_shift": None}
    response = _without(old["response"], "family")
    response["ordered"] = False
    counts = response["name"] == " + ".join(map(str, response["classes"]))
    names = response["classes"] if counts else [response["name"]]
    response["expressions"] = [{"name": n, "code": "y", "columns": [["y", n]]} for n in names]
    richer = old["fit"]["search"]["richer"]
    options["state_probs"] = options["state_probs"] if table is None else "fixed"
    return {
        "formula": old["formula"],
        "options": _without(options, "n_jobs", "progress"),
        "response": response,
        "weighted": not counts and census["nobs"] != census["n_used"],
        "weights": None,
        "cluster": None,
        "strata": None,
        "assigned": None,
        "unshrunk": None,
        "census": census | {"missing": missing, "one_sided": levels, "withheld": 0, "strata": []},
        "design": design,
        "state_table": table,
        "fit": fit(old["fit"]),
        "richer": richer and fit(richer),
        "findings": findings,
        "posterior": posterior,
    }


def _reference_first(factor: Plain, columns: list[str]) -> list[Any] | None:
    """The reference was the one level without a treatment column."""
    if (levels := factor["levels"]) is None:
        return None
    text = "".join(columns)
    rest = [level for level in levels if f"{factor['expression']['name']}[T.{level}]" in text]
    return [v for v in levels if v not in rest] + rest if len(rest) == len(levels) - 1 else levels


def _without(record: Plain, *names: str) -> Plain:
    return {name: value for name, value in record.items() if name not in names}


MIGRATIONS = (_from_format_1,)
