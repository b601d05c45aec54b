"""Checks that a data set can get before training: duplicates, rare classes and anchor fit."""
