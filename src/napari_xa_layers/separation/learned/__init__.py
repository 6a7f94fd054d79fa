"""`learned`: a network estimates the background from the frame and the first frames."""
