"""The tables and the page that a study writes."""
