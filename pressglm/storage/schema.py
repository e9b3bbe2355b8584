"""The fields of a saved model, which docs/saving.md describes.

Only what is listed here is written. Any change to the list needs a step in `migrations`.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from pressglm import limits
from pressglm.bayes.posterior import Posterior
from pressglm.bayes.settings import Settings
from pressglm.errors import PressError
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Elastic, Fit, Search
from pressglm.formula.census import FEWEST_SHARING, Census, OneSided
from pressglm.formula.response import Response
from pressglm.inference.covariance import Covariance
from pressglm.inference.effects import Line
from pressglm.inference.findings import Findings, Plan, Richer
from pressglm.inference.unshrunk import Unshrunk
from pressglm.model.average import Average
from pressglm.model.distributions import BY_NAME
from pressglm.model.family import Linear
from pressglm.model.mixture import Mixture
from pressglm.model.network import Network
from pressglm.model.numeric import NumericFamily
from pressglm.specification import Specification, family_of
from pressglm.storage.fields import (
    OR_INF,
    OR_NAN,
    SCALAR,
    Maybe,
    Numbers,
    Record,
    dump,
    expect,
    parse,
)
from pressglm.storage.recipe import DESIGN, EXPRESSION, foreign

Kept: TypeAlias = Findings | Posterior


_FAMILY = Record(
    lambda name, linear, **fields: BY_NAME[name](**fields, linear=linear),
    name=str, mean=float, sd=float, has_prior=bool,
    linear=Maybe(
        Record(Linear, first=int, precision=float, absorbed=float, bends=[float], is_ridge=bool)
    ),
)  # fmt: skip


def _fit(states: str) -> Record:
    """`states` names the axis of the states, whose length differs between the saved fits."""
    search = Record(
        lambda path, **rest: Search(path={c["name"]: list(c["values"]) for c in path}, **rest),
        {"path": lambda search: [{"name": n, "values": v} for n, v in search.path.items()]},
        starts=int, agreeing=int, rival=Maybe(float), evidence=Maybe(float), edf=Maybe(float),
        most_states=Maybe(int), path=[Record(dict, name=str, values=[int | float])],
    )  # fmt: skip
    zeros, sizes = Numbers(states, "columns", dtype=bool), Numbers(states)
    return Record(
        dict,
        {
            "membership": lambda fit: fit.theta[fit.mixture.membership.at],
            "states": lambda f: f.phi,
            "counts": lambda fit: fit.mixture.counts if isinstance(fit.mixture, Average) else (),
            "linear": lambda fit: fit.theta[fit.mixture.linear.at],
            "family": lambda fit: (
                fit.mixture.family if isinstance(fit.mixture.family, NumericFamily) else None
            ),
        },
        family=Maybe(_FAMILY),
        linear=Numbers(f"linear part of {states}"),
        membership=Numbers(f"membership of {states}"),
        states=Numbers(states, "state parameters"),
        counts=[int],
        precision=Numbers("columns"),
        scale=Maybe(float),
        loss=OR_NAN,
        converged=bool,
        search=search,
        elastic=Maybe(
            Record(Elastic, l1=float, l2=float, sizes=sizes, zeros=zeros, violation=float)
        ),
    )


def _covariance(axis: str) -> Record:
    square, selected = Maybe(Numbers(axis, axis)), Maybe(Numbers(axis, dtype=int))
    return Record(
        Covariance, edf=OR_NAN, df=OR_INF, param_df=Maybe(Numbers(axis)),
        failure=Maybe(str), selected=selected,
        matrix=square, wide_matrix=square, wide_shift=Maybe(Numbers(axis)),
    )  # fmt: skip


_OPTIONS = Record(
    dict,
    {
        "state_probs": lambda o: o.state_probs if isinstance(o.state_probs, str) else "fixed",
        "family": lambda options: options.numeric and options.numeric.name,
    },
    J=SCALAR, prior_scale=SCALAR, l1=SCALAR, l2=SCALAR, state_probs=str, standardize=bool,
    cov_type=str, seed=int, family=Maybe(str), hidden=Maybe([int]), entropy_penalty=float,
    df_penalty=float, linear=Maybe(bool), average=int,
)  # fmt: skip
_CENSUS = Record(
    lambda missing, **rest: Census(missing={m["name"]: m["rows"] for m in missing}, **rest),
    {
        "missing": lambda census: [{"name": k, "rows": n} for k, n in census.missing.items()],
        "one_sided": lambda census: [each for each in census.one_sided if not each.private],
        "withheld": lambda census: census.withheld + sum(e.private for e in census.one_sided),
    },
    n_rows=int, n_used=int, nobs=float, n_clusters=Maybe(int), simulated=bool,
    missing=[Record(dict, name=str, rows=int)],
    class_counts=[float], mean=Maybe(float), sd=Maybe(float),
    one_sided=[Record(OneSided, level=str, nobs=float, outcome=str, private=bool)], withheld=int,
    strata=[int],
)  # fmt: skip
_FINDINGS = Record(
    dict,
    {"richer": lambda findings: findings.richer and findings.richer.covariance},
    plan=Record(Plan, large=bool, solves=bool, splits=bool, quick=bool),
    llnull=float,
    sizes=Numbers("states"),
    size_jacobian=Maybe(Numbers("states", "parameters")),
    importances=Numbers(2, "terms"),
    dispersion=Maybe(float),
    covariance=_covariance("covered"),
    richer=Maybe(_covariance("richer covered")),
    term_tests=Maybe(Numbers("terms", 3, finite=False)),
    overall_test=Maybe(Numbers(3, finite=False)),
    effects=[
        Record(Line, variable=str, contrast=str, output=int, value=OR_NAN, se=OR_NAN, df=OR_INF)
    ],
)
_POSTERIOR = Record(
    dict,
    draws=Numbers("chains", "draws", "parameters"),
    scales=Numbers("chains", "draws", finite=False),
    diverging=Numbers("chains", "draws", dtype=bool),
    settings=Record(
        Settings, draws=int, chains=int, warmup=int, target_accept=float, ordering=str,
        intercept_scale=float, state_prior=float,
    ),
    size_draws=Numbers("all draws", "states"),
    importance_draws=Numbers("some draws", 2, "terms"),
    diagnostics=Numbers(2, "monitored", finite=False),
)  # fmt: skip
_UNSHRUNK = Record(
    dict,
    fit=_fit("unshrunk states"),
    params=Maybe(Numbers("unshrunk")),
    covariance=Maybe(Numbers("unshrunk", "unshrunk")),
    df=OR_INF,
    param_df=Maybe(Numbers("unshrunk")),
    bends=[int],
    bend_bread=Maybe(Numbers("unshrunk", "bends")),
)
_RESPONSE = Record(
    dict,
    # Only data= needs these, so a response by a function of the user's own can still be saved.
    {"expressions": lambda r: () if any(map(foreign, r.expressions)) else r.expressions},
    name=str, classes=[SCALAR], event=Maybe(int), expressions=[EXPRESSION], ordered=bool,
)  # fmt: skip
MODEL = Record(
    dict,
    formula=str,
    options=_OPTIONS,
    response=_RESPONSE,
    weighted=bool,
    weights=Maybe(str),
    cluster=Maybe(str),
    strata=Maybe(str),
    census=_CENSUS,
    design=DESIGN,
    state_table=Maybe(Numbers("states", "classes")),
    fit=_fit("states"),
    richer=Maybe(_fit("richer states")),
    assigned=Maybe(Numbers("states", "assigned", finite=False)),
    unshrunk=Maybe(_UNSHRUNK),
    findings=Maybe(_FINDINGS),
    posterior=Maybe(_POSTERIOR),
)


def encode(spec: Specification, fit: Fit, kept: Kept) -> dict[str, Any]:
    if (numeric := spec.options.numeric) and numeric not in BY_NAME.values():
        raise PressError(f"A saved model may not run your family {numeric.name!r}. Use pickle.")
    assigned = None if kept.assigned is None else kept.assigned.copy()
    if assigned is not None:
        # With weights, a state's share of the rows stands in for their number.
        per_row = max(spec.census.nobs / spec.census.n_used, 1) if spec.weighted else 1
        assigned[assigned[:, 0] < FEWEST_SHARING * per_row, 1:] = np.nan
    found = {
        "assigned": assigned,
        "unshrunk": kept.unshrunk,
        "state_table": None if fit.mixture.family.n_params else fit.means,
        "fit": fit,
        "richer": kept.richer.fit if isinstance(kept, Findings) and kept.richer else None,
        "findings": kept if isinstance(kept, Findings) else None,
        "posterior": kept if isinstance(kept, Posterior) else None,
    }
    return dump(MODEL, vars(spec) | found)


def decode(plain: dict[str, Any]) -> tuple[Specification, Fit, Kept]:
    lengths: dict[str | int, int] = {}
    saved = parse(MODEL, plain, "model", lengths)
    fixed = {} if saved["state_table"] is None else {"state_probs": saved["state_table"]}
    options, census = Options(**saved["options"] | fixed), saved["census"]
    response = Response(**saved["response"], family=options.numeric)
    k = len(response.classes)
    expect(k == len(census.class_counts) == len(set(response.classes)), "The classes")
    expect(response.event in ((0, 1) if k == 2 else (None,)), "The classes and their event")
    expect((k > 1) != bool(options.family) and census.nobs > 0, "The response and its counts")
    roles = (saved[name] for name in ("weighted", "weights", "cluster", "strata"))
    spec = Specification(saved["formula"], saved["design"], response, census, options, *roles)

    fit, richer = (saved[name] and _built(spec, **saved[name]) for name in ("fit", "richer"))
    n = len(fit.theta)
    expect(lengths.get("parameters", n) == n, "The numbers of parameters")
    expect(lengths["terms"] == len(spec.design.tested_terms), "The terms' importances")
    shared = {
        "assigned": saved["assigned"],
        "unshrunk": saved["unshrunk"] and _unshrunk(spec, **saved["unshrunk"]),
    }
    outputs = fit.mixture.family.outputs
    expect(lengths.get("assigned", 1 + len(outputs)) == 1 + len(outputs), "The assigned rows")
    if saved["posterior"]:
        posterior = Posterior(fit.mixture, **saved["posterior"], **shared)
        expect(lengths["monitored"] == posterior.monitored(spec.design).shape[1], "The diagnostics")
        expect(fit.scale and k, "The prior and the classes")
        return spec, fit, posterior
    other = saved["findings"].pop("richer")
    findings = Findings(
        **saved["findings"], **shared, richer=Richer(richer, other) if richer and other else None
    )
    expect(all(line.output in outputs and line.se != 0 for line in findings.effects), "The effects")
    expect(findings.plan.quick <= (findings.term_tests is not None), "The tests of terms")
    for covariance, own in ((findings.covariance, fit), (richer and other, richer)):
        if covariance and not covariance.failure:
            expect(
                len(covariance.matrix) == covariance.covered(own.theta[None]).size,
                "The covariances",
            )
            expect(own.is_lasso == (covariance.selected is not None), "The selected parameters")
            expect(
                (covariance.wide_matrix is None) == (covariance.wide_shift is None), "The intervals"
            )
    return spec, fit, findings


def _unshrunk(spec: Specification, fit: Any, params: Any, **fields: Any) -> Unshrunk:
    own = _built(spec, **fit)
    n, linear = len(own.theta), max(len(spec.response.classes) - 1, 1) * len(spec.design.kept)
    linear *= not own.mixture.family.linear
    expect(
        fields["covariance"] is None if params is None else len(params) in (n, n + linear),
        "The unshrunk params",
    )
    size = 0 if fields["bend_bread"] is None else fields["bend_bread"].shape[1]
    bends, p = fields["bends"], len(spec.design.kept)
    expect(size * p == len(bends) * linear and max(bends, default=0) < p, "The unshrunk bends")
    return Unshrunk(own, params, **fields)


def _built(
    spec: Specification,
    family: Any,
    membership: Any,
    linear: Any,
    states: Any,
    counts: Any,
    **fields: Any,
) -> Fit:
    expect(bool(family) == bool(spec.options.family), "The family and its states")
    expect(
        not family or (family.sd > 0 and (family.link != "log" or family.mean > 0)),
        "The family's mean and sd",
    )
    expect(0 < len(states) <= limits.STATES * spec.options.average, "The states")
    shape, hidden = (
        (family or family_of(spec), len(states), len(spec.design.kept)),
        spec.options.hidden,
    )
    mixture = Network(*shape, hidden) if hidden else Mixture(*shape)
    if spec.options.average > 1:
        is_whole = len(counts) == spec.options.average and sum(counts) == len(states)
        expect(is_whole and all(counts), "The averaged fits")
        mixture = Average(*shape, counts)
    part = mixture.family.linear
    expect(not part or len(part.bends) in (0, mixture.n_columns), "The bends")
    sizes = mixture.membership.size, mixture.linear.size, mixture.states.shape
    expect((len(membership), len(linear), states.shape) == sizes, "The parameters")
    return Fit(mixture, np.concatenate([membership, linear, states.ravel()]), **fields)
