import shutil
import subprocess

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import words
from numpy.testing import assert_allclose
from statsmodels.iolib import summary2

from pressglm import press, summary_col, table
from pressglm.report.numbers import number


def test_tidy_glance_and_augment(d):
    d.loc[0, "x"] = np.nan
    res = press("y ~ x + arm", d, J=3)
    tidy = res.tidy().set_index(["state", "term"])
    assert_allclose(
        tidy.loc["state2", ["estimate", "statistic"]].T, [res.params.state2, res.tvalues.state2]
    )
    assert_allclose(tidy[["conf_low", "conf_high"]], res.conf_int())
    assert res.glance().iloc[0][["nobs", "J", "aic"]].tolist() == [199, 3, res.aic]
    rows = res.augment()
    assert_allclose(rows[".fitted"] + rows[".resid"], rows.y)
    assert len(res.augment(d)) == 200 and ".fitted" not in d
    assert {".fitted_lo", ".state3", ".class"} <= set(press("k ~ x", d, J=3).augment())


def test_any_frame_becomes_a_table(fitted):
    effects = fitted.effects()
    lines = str(table(effects, "Effects")).splitlines()
    assert lines[4].split()[:5] == [
        "tumor_size",
        "slope",
        number(effects.estimate[0]),
        number(effects.std_error[0]),
        "<0.001",
    ]
    assert "| smoking |" in table(fitted.drop1()).as_markdown()


def test_side_by_side_with_statsmodels(d):
    res, logit = press("y ~ x", d, J=2), smf.logit("y ~ x + age", d).fit(disp=0)
    text = words(summary_col([res, logit], ["PRESS", "logit"], stars=True))
    assert f"x {number(logit.params.x)}*** ({number(logit.bse.x)})" in text
    assert f"({number(res.bse.state2.x)})" in text and "observations 200 200" in text
    theirs = summary2.summary_col([res.flat, logit]).tables[0]
    assert theirs.loc["state2:x"].iloc[0] == f"{res.params.state2.x:.4f}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_with_hostile_names_compiles(d, tmp_path):
    d["g"] = np.resize(
        [
            "!",
            "<b>&_%{x}",
            "a|b",
            "=1+1",
            "\\end{document}",
            "[~^#$",
            "größe ≥ 5 µg",
            "β Δλ 日本 ą«ş»😀",
        ],
        200,
    )
    res = press("g ~ x", d, J=3), press("y ~ g", d, J=2)
    body = "".join(
        part.as_latex() for part in (res[0].summary(), res[1].summary(), table(res[1].effects()))
    )
    (tmp_path / "t.tex").write_text(
        "\\documentclass{article}\\usepackage{booktabs,longtable}\\begin{document}\n"
        + body
        + "\\end{document}",
        encoding="utf-8",
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-800:]


def test_mnlogit_equations_are_named_by_their_classes(d):
    theirs = smf.mnlogit("n ~ x", d.assign(n=10 * (d.site % 3))).fit(disp=0)
    assert "20 against 0" in str(summary_col(theirs))
