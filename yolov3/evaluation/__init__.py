"""Scoring a detector: metrics, error analysis and the report."""
