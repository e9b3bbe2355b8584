"""Writing a file so that a reader sees all of it or none of it."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends without error.

    It is a plain file beside `path`. One from `tempfile` would be its owner's alone, and on
    Windows it would stay so after the move.
    """
    partial = path.with_name(f".{secrets.token_hex(8)}.part")
    partial.touch(exist_ok=False)
    try:
        if path.exists():
            with suppress(AttributeError, OSError):  # Windows has no groups of this kind.
                os.chown(partial, -1, path.stat().st_gid)
                os.chown(partial, path.stat().st_uid, -1)
            shutil.copymode(path, partial)
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
