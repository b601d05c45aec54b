"""Channel pruning: which channels go together, what each is worth, and how many can go."""
