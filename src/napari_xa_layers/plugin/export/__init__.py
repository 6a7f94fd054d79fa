"""The dialog that saves layers, films, pictures and pairs."""
