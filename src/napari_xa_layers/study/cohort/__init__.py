"""The runs of a study, with their patients and what the user says of them."""
