"""Traces and pages that show a report."""
