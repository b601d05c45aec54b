"""A module a label format, each with a `FORMAT`. `recognise.py` lists them and picks among them."""
