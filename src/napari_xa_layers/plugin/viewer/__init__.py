"""The open runs in a napari viewer: their layers, the canvas and background work."""
