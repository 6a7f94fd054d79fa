"""The open runs, their results and annotations: the state that the docks share."""
