"""The time model: what each core issues, what that costs, and when it runs."""
