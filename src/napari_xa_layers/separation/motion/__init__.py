"""Layers that move independently, and subtraction angiography that survives breathing."""
