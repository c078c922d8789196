"""Says in a sentence what limits a launch."""

from __future__ import annotations

from collections.abc import Sequence

from .launch import LaunchTime

_NEARLY_ALWAYS, MOSTLY = 0.85, 0.7
_ROLES = {
    "S": "the scalar unit (S)",
    "V": "the Vector unit (V)",
    "M": "the Cube's matrix unit (M)",
    "MTE1": "moving operands from L1 to L0 (MTE1)",
    "MTE2": "loading from GM (MTE2)",
    "MTE3": "storing from UB (MTE3)",
    "FIX": "moving results out of L0C (FIX)",
    "SIMT": "the Vector core's threads (SIMT)",
}


def duration(seconds: float) -> str:
    for scale, unit in ((1, "s"), (1e-3, "ms")):
        if seconds >= scale:
            return f"{seconds / scale:,.2f} {unit}"
    return f"{seconds / 1e-6:.1f} us" if seconds >= 1e-6 else f"{seconds / 1e-9:.0f} ns"


def bottleneck(times: Sequence[LaunchTime]) -> tuple[str, str]:
    """What limits the longest launch: a unit, "HBM", "L2", "launch" or "waiting"; and a sentence.

    The limit is judged on the time after start-up. The sentence gives shares of the whole time of
    all the launches, as every other part of a report does.
    """
    time, seconds = max(times, key=lambda time: time.seconds), sum(t.seconds for t in times)
    if not seconds:
        return "launch", "There are no blocks, so nothing runs."
    launch, working = time.launch, time.seconds - time.start_seconds
    start = f"{start_seconds(times) / seconds:.0%}"
    if time.start_seconds >= working:
        return "launch", (
            f"The bottleneck is the launch itself: start-up takes {start} of the time, which is "
            "more than the kernel's work."
        )
    unit, memory = max(time.busy, key=time.busy.__getitem__), time.memory_seconds
    share, filled = time.busy[unit] / working, sum(memory.values()) / working
    if filled >= _NEARLY_ALWAYS and (unit in ("MTE2", "MTE3", "FIX") or filled > share):
        level = max(memory, key=memory.__getitem__)
        needed = sum(sum(t.memory_seconds.values()) for t in times) / seconds
        return level, (
            f"The bottleneck is {level} bandwidth: the traffic to and from GM needs {needed:.0%} "
            f"of the time and start-up {start}, so only moving fewer bytes will help."
        )
    busy = f"{sum(t.busy[unit] for t in times) / seconds:.0%} of the time; start-up takes {start}."
    if launch.blocks < MOSTLY * time.resident:
        busy += f" Only {launch.blocks} of {time.resident} cores have a block."
    if share >= MOSTLY:
        return unit, f"The bottleneck is {_ROLES[unit]}, busy {busy}"
    return "waiting", (
        f"The bottleneck is waiting: the units take turns, and the busiest, {unit}, works only "
        f"{busy}"
    )


def start_seconds(times: Sequence[LaunchTime]) -> float:
    return sum((time.start_seconds for time in times if time.launch.blocks), 0.0)
