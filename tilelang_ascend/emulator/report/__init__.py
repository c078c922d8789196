"""The report of a launch, as text, JSON, HTML and a Perfetto trace."""
