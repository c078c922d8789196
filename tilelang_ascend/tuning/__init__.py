"""Internal: `tile.tune`."""
