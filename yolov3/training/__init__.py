"""Training: one loop of our own, over a small step function."""
