"""Using all cores, for row blocks on threads and refits on processes, and showing progress."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

_TICK: ContextVar[Callable[[], object] | None] = ContextVar("tick", default=None)
_ON_THREAD = ContextVar("on_thread", default=False)
_LOCK = threading.Lock()
_HOLDERS: list[None] = []
_RESTORE: list[Callable[[], None]] = []
_POOLS: dict[int | None, ThreadPoolExecutor] = {}
_QUIET_SECONDS = 2.0
_WORTH_PROCESSES = 4.0  # Starting the workers takes about a second.


@contextmanager
def progress_bar(
    label: str, total: int | None, show: bool | str, unit: str = "fit"
) -> Iterator[Callable[[], object]]:
    """Yield a function that counts a step. On "auto", only people see a bar, and only if slow."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (show is True or (show and watched)):
        yield lambda: None
        return
    from tqdm import tqdm

    delay = 0 if show is True else _QUIET_SECONDS
    with tqdm(desc=label, total=total, unit=unit, delay=delay, leave=False) as bar:
        yield bar.update


@contextmanager
def counting_passes(label: str, show: bool | str) -> Iterator[None]:
    """Show the passes over the data, unless this work is part of other work that has a bar."""
    if _TICK.get() is not None:
        yield
        return
    with progress_bar(label, None, show, " passes") as count:
        token = _TICK.set(count)
        try:
            yield
        finally:
            _TICK.reset(token)


def tick() -> None:
    if (count := _TICK.get()) is not None:
        count()


def map_threads(function: Callable[[T], R], items: Sequence[T], n_jobs: int | None) -> Iterator[R]:
    """`function` of each item, in order. Work that is already on a thread starts no more."""
    if len(items) < 2 or n_jobs == 1 or _ON_THREAD.get():
        yield from map(function, items)
        return
    state = np.geterr()

    def run(item: T) -> R:
        _ON_THREAD.set(True)
        with np.errstate(**state):
            return function(item)

    with one_blas_thread():
        with _LOCK:
            if n_jobs not in _POOLS:
                _POOLS[n_jobs] = ThreadPoolExecutor(cores(n_jobs))
        yield from _POOLS[n_jobs].map(run, items)


@cache
def cores(n_jobs: int | None) -> int:
    from joblib import cpu_count

    return n_jobs if n_jobs and n_jobs > 0 else cpu_count()


def map_tasks(
    function: Callable[[T], R],
    tasks: Sequence[T],
    label: str,
    n_jobs: int | None,
    progress: bool | str,
) -> list[R]:
    """`function` of each task, in order. The first is timed, to see if processes would pay."""
    with progress_bar(label, len(tasks), progress) as count:
        started = time.perf_counter()
        results = [function(tasks[0])]
        count()
        quick = (time.perf_counter() - started) * (len(tasks) - 1) < _WORTH_PROCESSES
        rest = map(function, tasks[1:])
        if n_jobs != 1 and not (quick and n_jobs is None):
            from joblib import Parallel, delayed, parallel

            streams = parallel.get_active_backend()[0].supports_return_generator
            run = Parallel(n_jobs or -1, return_as="generator" if streams else "list")
            rest = run(delayed(function)(task) for task in tasks[1:])
        for result in rest:
            results.append(result)
            count()
    return results


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. NumPy's and SciPy's pools otherwise fight each other, and ours.

    The limit is global to the process, so overlapping calls share it, and the last one out puts
    the user's setting back. Our own threads live as long: starting them costs as much as a pass.
    """
    with _LOCK:
        if not _HOLDERS:
            _RESTORE[:] = [_controller().limit(limits=1, user_api="blas").restore_original_limits]
        _HOLDERS.append(None)
    try:
        yield
    finally:
        with _LOCK:
            _HOLDERS.pop()
            if not _HOLDERS:
                _RESTORE[0]()
                while _POOLS:
                    _POOLS.popitem()[1].shutdown(cancel_futures=True)


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
