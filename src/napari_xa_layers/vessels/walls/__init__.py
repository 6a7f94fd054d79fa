"""The walls of a vessel along a rough course."""
