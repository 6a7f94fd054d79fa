"""All findings of a run, and of a patient's runs."""
