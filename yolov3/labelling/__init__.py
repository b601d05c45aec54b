"""`yolov3 label`: a page to label in, and a model that learns meanwhile.

`server.py` answers the page in `static/`, and asks a `Session` (`session.py`). That joins the
`Store` of labels, the `Order` of images, the `Suggester` and the `BackgroundTraining`.
"""
