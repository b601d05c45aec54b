"""Data sets, from label files to a `Dataset`.

`load.py` gives the order: `formats` reads files into a `RawDataset` of `ImageRecord`s, `layout`
finds their images, classes and split, and `validation.py` turns each record into a `Sample`.
"""
