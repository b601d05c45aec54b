"""Data sets: one module a label format, one `Dataset` type, and the images behind it."""
