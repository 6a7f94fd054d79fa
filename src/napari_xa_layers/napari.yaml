name: napari-xa-layers
display_name: XA Layers
