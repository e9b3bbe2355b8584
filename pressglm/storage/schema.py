"""Format 1: a specification and a fit as plain data, and back.

Field names here are the file's. Renaming one in a dataclass needs a new format and a migration,
which the saved fixtures in the tests will demand.
"""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from pressglm import limits
from pressglm.errors import PressError
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Elastic, Fit, Search
from pressglm.formula.census import Census
from pressglm.formula.design import Design
from pressglm.formula.expressions import Expression
from pressglm.formula.factors import Factor
from pressglm.formula.response import Response
from pressglm.formula.scaling import level_basis
from pressglm.formula.terms import Part, Product
from pressglm.formula.vocabulary import unlisted
from pressglm.model.families import Categorical, Family, FixedCategorical
from pressglm.model.mixture import Mixture
from pressglm.model.network import Network
from pressglm.model.numeric import NUMERIC
from pressglm.specification import Specification

Plain = dict[str, Any]

_FAMILIES: dict[str, type] = {"categorical": Categorical, "fixed": FixedCategorical, **NUMERIC}


def encode(spec: Specification, fit: Fit) -> Plain:
    family, options = fit.mixture.family, replace(spec.options, n_jobs=None, progress="auto")
    if not isinstance(options.state_probs, str):
        options = replace(options, state_probs=fit.means)
    kind = next(name for name, cls in _FAMILIES.items() if type(family) is cls)
    return {
        "formula": spec.formula,
        "design": _encode_design(spec.design),
        "response": plain(spec.response),
        "census": plain(spec.census) | {"missing": list(spec.census.missing.items())},
        "options": plain(options),
        "family": {"kind": kind, **plain(family)},
        "fit": _encode_fit(fit),
    }


def decode(saved: Plain) -> tuple[Specification, Fit]:
    design = _decode_design(saved["design"])
    census: Plain = _tuples(saved["census"]) | {"missing": dict(saved["census"]["missing"])}
    response, options = Response(**_tuples(saved["response"])), Options(**saved["options"])
    spec = Specification(saved["formula"], design, response, Census(**census), options)
    family = _FAMILIES[saved["family"].pop("kind")](**saved["family"])
    return spec, _decode_fit(saved["fit"], family, len(design.kept))


def plain(record: Any, *without: str) -> Plain:
    """A dataclass's fields."""
    return {f.name: getattr(record, f.name) for f in fields(record) if f.name not in without}


def _tuples(saved: Plain) -> Plain:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in saved.items()}


def _encode_fit(fit: Fit) -> Plain:
    search, elastic = fit.search, fit.elastic
    richer = search.richer and _encode_fit(search.richer)
    return plain(fit, "mixture") | {
        "states": fit.mixture.n_states,
        "hidden": fit.mixture.hidden if isinstance(fit.mixture, Network) else None,
        "search": plain(search) | {"path": list(search.path.items()), "richer": richer},
        "elastic": elastic and plain(elastic) | {"zeros": elastic.zeros.astype(int)},
    }


def _decode_fit(saved: Plain, family: Family, n_columns: int) -> Fit:
    limits.check(saved["states"], limits.STATES, "J", "The file is damaged.")
    shape, hidden = (family, saved.pop("states"), n_columns), saved.pop("hidden")
    mixture = Network(*shape, tuple(hidden)) if hidden else Mixture(*shape)
    search, elastic = saved.pop("search"), saved.pop("elastic")
    search["path"] = dict(search["path"])
    search["richer"] = search["richer"] and _decode_fit(search["richer"], family, n_columns)
    elastic = elastic and Elastic(**elastic | {"zeros": elastic["zeros"].astype(bool)})
    if saved["theta"].shape != (mixture.n_params,):
        raise ValueError("its arrays do not fit together")
    return Fit(mixture, **saved, search=Search(**search), elastic=elastic)


def _encode_design(design: Design) -> Plain:
    entries = design.to_user.tocoo()
    return plain(design) | {
        "factors": [_encode_factor(factor) for factor in design.factors],
        "products": [
            plain(product) | {"parts": [_encode_part(part) for part in product.parts]}
            for product in design.products
        ],
        "to_user": [entries.data, entries.row, entries.col],
    }


def _decode_design(saved: Plain) -> Design:
    factors = tuple(_decode_factor(factor) for factor in saved["factors"])
    products = tuple(
        Product(**product | {"parts": tuple(_decode_part(p, factors) for p in product["parts"])})
        for product in saved["products"]
    )
    data, rows, columns = saved["to_user"]
    shape = len(saved["column_names"]), len(saved["kept"])
    to_user = sparse.csr_array((data, (rows, columns)), shape=shape)
    built: Plain = {"factors": factors, "products": products, "to_user": to_user}
    return Design(**_tuples(saved) | built)


def _encode_factor(factor: Factor) -> Plain:
    expression = factor.expression
    if foreign := _foreign(expression):
        raise PressError(
            f"Cannot save {factor.name}: it uses {foreign}, and a saved model may not run code of "
            "your own. Compute that column in the data frame and fit again, or use pickle."
        )
    found = plain(expression, "own", "learned") | {"columns": list(expression.columns.items())}
    return found | plain(factor, "expression")


def _decode_factor(saved: Plain) -> Factor:
    expression = Expression(saved["name"], saved["code"], dict(saved["columns"]))
    if foreign := _foreign(expression):
        raise PressError(
            f"The saved formula uses {foreign[:100]!r}, which is not a column, a number or a known "
            "function. Nothing in the file was run."
        )
    return Factor(expression, _tuples(saved)["levels"], saved["width"])


def _foreign(expression: Expression) -> str | None:
    if expression.bare is not None:
        return None
    return next(iter(expression.own), None) or unlisted(
        expression.code, frozenset(expression.columns)
    )


def _encode_part(part: Part) -> Plain:
    if part.basis is None:
        return plain(part, "basis")
    return {"factor": part.factor, "one_hot": part.one_hot}


def _decode_part(saved: Plain, factors: tuple[Factor, ...]) -> Part:
    levels = factors[saved["factor"]].levels
    if levels is None:
        return Part(saved["factor"], None, np.asarray(saved["center"]), np.asarray(saved["scale"]))
    limits.check(len(levels), limits.LEVELS, "The number of levels", "The file is damaged.")
    return Part(saved["factor"], level_basis(len(levels), saved["one_hot"]))
