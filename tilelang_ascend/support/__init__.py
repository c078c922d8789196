"""Internal: what testing, tuning and fuzzing share."""
