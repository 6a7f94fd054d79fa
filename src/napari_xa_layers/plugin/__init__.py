"""Everything that imports napari, magicgui or Qt."""
