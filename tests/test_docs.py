"""The README, the docs and the vignettes run, and name everything that is public."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from helpers import require_data

import pressglm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
VIGNETTES = sorted(path.stem for path in ROOT.glob("vignettes/*.py") if path.stem != "render")
NEEDS = {"bayes": "ThoraricSurgery.arff", "surgery": "ThoraricSurgery.arff", "mnist": "mnist.npz"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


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
