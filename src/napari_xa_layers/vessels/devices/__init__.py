"""Catheters, leads and electrodes: found before the agent comes, and followed through a run."""
