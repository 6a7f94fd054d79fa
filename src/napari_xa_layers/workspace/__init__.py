"""The open cases, and the controllers of tools and jobs. Nothing here needs a window."""
