"""Internal: translates programs written for other tools."""
