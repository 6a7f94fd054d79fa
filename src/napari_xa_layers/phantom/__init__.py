"""A synthetic coronary angiogram that knows its true layers and centrelines."""

from napari_xa_layers.phantom.scene import Phantom, PhantomSettings, make_phantom

__all__ = ["Phantom", "PhantomSettings", "make_phantom"]
