"""Scoring a detector, and checking a data set."""
