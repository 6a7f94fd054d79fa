"""One module for each format that is read, and the search for runs in folders."""
