"""Where a data set keeps its images, class lists and split, whatever its label format."""
