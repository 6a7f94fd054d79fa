"""The vessels of a frame as a rooted tree with names."""
