"""Reads label files in any format into a `Dataset`.

`load.py` shows the steps. `formats` reads the files into a `RawDataset`, which has an `ImageRecord`
for each image. `layout` finds the images, the class names and the split. `validation.py` checks
each record against its image, and makes a `Sample` of it.
"""
