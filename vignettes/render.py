"""Run vignettes and write each as a Markdown page with its output and pictures.

    python vignettes/render.py [--quick] [--to FOLDER] [NAME ...]

A vignette is a script in cells: `# %% [markdown]` opens prose, and `# %%` opens code.
"""

import argparse
import contextlib
import io
import os
import re
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent


def render(script, folder):
    names, page, pictures = {"__name__": "__main__"}, [], 0
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    for cell in re.split(r"^# %%", script.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
        marker, _, body = cell.strip("\n").partition("\n") if cell[0] == " " else ("", "", cell)
        if "[markdown]" in marker:
            page.append(re.sub(r"^# ?", "", body, flags=re.MULTILINE).strip())
            continue
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(body, script.name, "exec"), names)
        page.append(f"```python\n{body.strip()}\n```")
        if text := output.getvalue().rstrip():
            page.append(f"```text\n{text}\n```")
        for number in plt.get_fignums():
            pictures += 1
            name = f"pictures/{script.stem}-{pictures}.png"
            plt.figure(number).savefig(folder / name, dpi=90)
            page.append(f"![Picture {pictures} of this page]({name})")
        plt.close("all")
    page.append(f"This page is rendered from [{script.name}]({script.name}).")
    (folder / f"{script.stem}.md").write_text("\n\n".join(page) + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--to", type=Path, default=HERE)
    parser.add_argument("--quick", action="store_true", help="run the long ones at reduced size")
    args = parser.parse_args()
    if args.quick:
        os.environ["VIGNETTE_QUICK"] = "1"
    plt.switch_backend("agg")
    for script in sorted(HERE.glob("*.py")):
        if script.stem != "render" and script.stem in (args.names or [script.stem]):
            render(script, args.to)
