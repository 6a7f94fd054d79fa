"""The processes that do a study's work, and the work that is finished."""
