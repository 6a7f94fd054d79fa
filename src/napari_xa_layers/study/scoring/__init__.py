"""The figures of each method on each run, and their statistics."""
