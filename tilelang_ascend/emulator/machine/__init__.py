"""The state of a run: cores, memories, decoded steps and the event log."""
