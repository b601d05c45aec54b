"""What can be known of a data set before training: duplicates, box sizes and anchor fit."""
