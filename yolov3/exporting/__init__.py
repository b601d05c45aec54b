"""Writing a model for other runtimes, and proving that the copy matches."""
