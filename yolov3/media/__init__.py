"""Images and video: finding, reading, drawing and showing them."""
