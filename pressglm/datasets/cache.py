"""Where data files live, and how a missing one gets there."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar
from urllib.request import urlopen

import platformdirs

from pressglm.errors import PressError
from pressglm.files import replacing

T = TypeVar("T")


def fetch(name: str, url: str, read: Callable[[Path], T]) -> T:
    """Read a data file from the data folder, downloading it first if it is missing.

    `read` also checks the content. A download takes the file's name only once it has passed,
    so a cut connection or a proxy's error page never poisons the folder.
    """
    folder = Path(os.environ.get("PRESSGLM_DATA") or platformdirs.user_cache_dir("pressglm"))
    path = folder.expanduser() / name
    if path.exists():
        return _checked(read, path, f"{path} is damaged. Delete it to download it again")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            with urlopen(url, timeout=60) as source, partial.open("wb") as target:
                shutil.copyfileobj(source, target)
            return _checked(read, partial, f"{url} did not hold the expected data")
    except (OSError, HTTPException) as error:
        raise PressError(
            f"Could not download {url} ({error}). Save that file as {path}, or set "
            "PRESSGLM_DATA to a folder that holds it."
        ) from error


def _checked(read: Callable[[Path], T], path: Path, complaint: str) -> T:
    try:
        return read(path)
    except Exception as error:  # The ARFF and zip readers each have many error types.
        raise PressError(f"{complaint} ({error}).") from error
