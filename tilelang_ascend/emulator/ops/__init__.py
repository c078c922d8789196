"""The meaning of each op, as a rule that decodes it into a step."""
