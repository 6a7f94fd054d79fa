"""The `xa-layers` command."""
