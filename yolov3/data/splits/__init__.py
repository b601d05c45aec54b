"""Assigning images to splits, storing them, and writing the training lists."""
