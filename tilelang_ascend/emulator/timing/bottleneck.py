"""Says in a sentence what limits a launch."""

from __future__ import annotations

from .launch import LaunchTime

_NEARLY_ALWAYS, _MOSTLY = 0.85, 0.7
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


def bottleneck(time: LaunchTime) -> tuple[str, str]:
    """A unit, "HBM", "L2", "launch" or "waiting"; and the sentence."""
    seconds, launch = time.seconds, time.launch
    if time.start_seconds >= seconds / 2:
        return "launch", (
            "The bottleneck is the launch itself: the kernel does less work than it takes to start."
        )
    working = seconds - time.start_seconds
    unit = max(time.busy, key=time.busy.__getitem__)
    share, memory = time.busy[unit] / working, time.memory_seconds
    filled = sum(memory.values()) / working
    if filled >= _NEARLY_ALWAYS and (unit in ("MTE2", "MTE3", "FIX") or filled > share):
        level = max(memory, key=memory.__getitem__)
        return level, (
            f"The bottleneck is {level} bandwidth: the traffic to and from GM needs "
            f"{min(filled, 1):.0%} of the time, so only moving fewer bytes will help."
        )
    idle = (
        f" Only {launch.blocks} of {launch.resident} cores have a block."
        if launch.blocks < _MOSTLY * launch.resident
        else ""
    )
    if share >= _MOSTLY:
        return unit, f"The bottleneck is {_ROLES[unit]}, busy {share:.0%} of the time.{idle}"
    return "waiting", (
        f"The bottleneck is waiting: the units take turns, and the busiest, {unit}, works only "
        f"{share:.0%} of the time.{idle}"
    )
