"""The file around a saved model: its format number, its checksum, and arrays inside JSON."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pressglm import limits
from pressglm.errors import PressError
from pressglm.files import replacing
from pressglm.storage.migrations import MIGRATIONS

T = TypeVar("T")

FORMAT = len(MIGRATIONS) + 1
_KIND = "pressglm model"
_TYPES = {"f": "<f8", "i": "<i8", "b": "<i8"}


def write(path: str | os.PathLike[str], model: dict[str, Any]) -> None:
    """Write `model`, which may hold arrays, so that a failure leaves any old file as it was."""
    body = json.loads(json.dumps(model, default=_packed))
    text = json.dumps({"kind": _KIND, "format": FORMAT, "sha256": checksum(body), "model": body})
    limits.check(len(text), limits.SAVED_BYTES, "The file's size in bytes", "Use pickle.")
    try:
        with replacing(Path(os.path.realpath(Path(path).expanduser()))) as partial:
            partial.write_text(text, encoding="ascii")
    except OSError as error:
        why = "its folder does not exist" if isinstance(error, FileNotFoundError) else None
        raise PressError(f"Cannot save to {path}: {why or error.strerror}.") from error


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Any]], T]) -> T:
    """What `build` makes of a file's model, in today's format. Bad content is a `PressError`."""
    source = Path(path).expanduser()
    limits.check(source.stat().st_size, limits.SAVED_BYTES, f"The size of {path}", "Is it a model?")
    content = source.read_bytes()
    try:
        found = json.loads(content)
        if found["kind"] != _KIND:
            raise ValueError("it is another kind of file")
        if (written := found["format"]) <= FORMAT:
            if written < 1 or found["sha256"] != checksum(found["model"]):
                raise ValueError("it was changed after it was saved")
            model = _unpacked(found["model"])
            for migrate in MIGRATIONS[written - 1 :]:
                model = migrate(model)
            return build(model)
    except Exception as error:  # Wrong content can fail in any way.
        why = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise PressError(f"{path} is damaged, or was not written by save(): {why}") from error
    raise PressError(
        f"{path} has format {written}, which is newer than the format {FORMAT} that this release "
        "reads. Upgrade pressglm."
    )


def checksum(body: Any) -> str:
    """Of the content, so that reindenting the file or changing its line ends does no harm."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _packed(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    dtype = _TYPES[value.dtype.kind]
    data = base64.b64encode(value.astype(dtype).tobytes()).decode()
    return {"array": dtype, "shape": value.shape, "base64": data}


def _unpacked(value: Any) -> Any:
    if isinstance(value, list):
        return [_unpacked(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"array", "shape", "base64"} and value["array"] in _TYPES.values():
        array = np.frombuffer(base64.b64decode(value["base64"]), value["array"])
        return array.reshape(value["shape"]).copy()
    return {key: _unpacked(item) for key, item in value.items()}
