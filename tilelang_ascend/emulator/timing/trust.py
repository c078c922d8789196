"""Says how far an estimate can be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...target import validation
from .launch import LaunchTime

_STREAMING = 0.4  # of the time, that the memory or a pipe must work for latencies not to rule


def class_of(time: LaunchTime) -> str:
    """The class of published timings that are limited in the same way as this launch."""
    seconds, busy = time.seconds, time.busy
    if time.start_seconds >= seconds / 2:
        return validation.LAUNCHES
    if busy["SIMT"] >= seconds / 2:
        return validation.THREADS
    if busy["M"]:
        return validation.MIXED if busy["V"] or busy["SIMT"] else validation.PRODUCTS
    working = max(sum(time.memory_seconds.values()), busy["V"], busy["MTE2"], busy["MTE3"])
    return validation.STREAMING if working >= _STREAMING * seconds else validation.STEPS


def trust(times: Sequence[LaunchTime]) -> dict[str, Any]:
    """The measured error of the class that takes most time, and the share that is guessed."""
    total, by_class = sum(time.seconds for time in times), dict[str, float]()
    for time in times:
        by_class[class_of(time)] = by_class.get(class_of(time), 0) + time.seconds
    name = max(by_class, key=by_class.__getitem__)
    guessed = sum(time.guessed_seconds for time in times) / total if total else 0
    found = validation.MEASURED.get(name)
    if found:
        rows = f"{found.rows} published timings" + ", which it was fitted to" * found.fitted
        error = f"the model's median error is {found.median:.0%} and its worst {found.worst:.0%}"
        error = f"On {name} {error} ({rows})."
    else:
        error = f"No published timing checks the model on {name}."
    return {
        "class": name,
        "rows": found.rows if found else 0,
        "median_error": found and found.median,
        "worst_error": found and found.worst,
        "guessed": guessed,
        "text": f"{error} {guessed:.0%} of this time rests on guessed constants.",
    }
