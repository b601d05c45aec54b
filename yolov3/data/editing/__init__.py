"""Changes a data set's labels where they lie, one image at a time, in the set's own format.

`label_set.py` opens a set. The module of each format keeps the fields that we do not know.
"""
