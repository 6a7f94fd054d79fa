"""What the mouse does on the canvas, in the docks that trace and measure."""
