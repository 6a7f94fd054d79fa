"""The values of each method on each run, and their statistics."""
