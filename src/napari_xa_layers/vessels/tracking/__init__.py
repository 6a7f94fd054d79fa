"""Where vessels and devices go from frame to frame."""
