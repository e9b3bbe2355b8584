"""Timing and peak memory of a call."""

import time
import tracemalloc


def seconds(call, budget=3.0):
    """The fastest of as many runs as fit the budget, and of two at least."""
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 200):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
        if times[0] > 4 * budget:
            break
    return min(times)


def peak_bytes(call):
    """What Python and NumPy allocate at most during the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
