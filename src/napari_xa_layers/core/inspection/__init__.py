"""What the pixels of a run reveal where no tag says it."""
