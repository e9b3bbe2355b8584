"""The README, the docs and the vignettes run, and name everything that is public."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from helpers import require_data

import pressglm
from pressglm.inference.smoother import Smoother
from pressglm.report.summary import Summary
from pressglm.results import classes
from pressglm.results.predicting import Prediction
from pressglm.results.validation import Validation
from pressglm.sklearn import PressClassifier, PressRegressor

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
VIGNETTES = sorted(path.stem for path in ROOT.glob("vignettes/*.py") if path.stem != "render")
NEEDS = {"bayes": "ThoraricSurgery.arff", "surgery": "ThoraricSurgery.arff", "mnist": "mnist.npz"}


RELEASED = "8929f92"
RELEASED_PAGES = "bayes formulas inference large model neural numeric reports saving".split()


def blocks(page, language):
    text = page if isinstance(page, str) else page.read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in RELEASED_PAGES)])
def test_the_code_in_the_released_docs_still_runs(page, tmp_path, monkeypatch, capsys):
    shown = subprocess.run(["git", "show", f"{RELEASED}:{page}"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("this copy has no git history")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec("\n".join(blocks(shown.stdout.decode(), "python")), {"__name__": "__main__"})
    plt.close("all")
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "owner",
    [
        pressglm,
        pressglm.datasets,
        *classes.Results.__subclasses__(),
        *classes.LinearResults.__subclasses__(),
        *classes.OpaqueResults.__subclasses__(),
        Prediction,
        Validation,
        Summary,
        Smoother,
        PressClassifier,
        PressRegressor,
    ],
)
def test_help_describes_every_parameter(owner):
    for name, member in inspect.getmembers(owner, inspect.isfunction):
        if name[0] != "_" and member.__module__.startswith("pressglm") and "set_" not in name:
            text = inspect.getdoc(member)
            lines = text.partition("Parameters\n---")[2].splitlines()
            described = {word for line in lines for word in line.split(", ")}
            assert set(inspect.signature(member).parameters) - {"self", "unknown"} <= described, (
                name
            )


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_code_runs_and_prints_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed and all(shown in printed for shown in blocks(page, "text"))


@pytest.mark.slow
@pytest.mark.parametrize("name", VIGNETTES)
def test_vignette_runs_and_its_page_shows_the_same_code(name, tmp_path):
    if name in NEEDS:
        require_data(NEEDS[name])
    subprocess.run(
        [sys.executable, ROOT / "vignettes/render.py", name, "--quick", "--to", tmp_path],
        check=True,
    )
    assert blocks(tmp_path / f"{name}.md", "python") == blocks(
        ROOT / f"vignettes/{name}.md", "python"
    )


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [*pressglm.__all__, *pressglm.datasets.__all__, *dir(pressglm.PressResults)]
    names += dir(pressglm.BayesResults) + dir(pressglm.NeuralResults)
    assert not [n for n in names if n[0] != "_" and not re.search(rf"`{n}\b", reference)]


def test_links_lead_somewhere():
    for page in [*PAGES, *ROOT.glob("vignettes/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_importing_loads_no_optional_or_slow_library():
    script = "import sys, pressglm; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"matplotlib", "sklearn", "dask", "statsmodels", "jax", "scipy.stats"}
