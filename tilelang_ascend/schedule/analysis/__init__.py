"""Questions that several passes ask. Nothing here is a pass."""
