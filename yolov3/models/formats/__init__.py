"""A module for each model format."""
