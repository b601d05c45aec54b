"""A module for each label format, and recognising a data set's layout."""
