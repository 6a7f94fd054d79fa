"""`python -m napari_xa_layers.cli`, for when the scripts folder is not on the PATH."""

from napari_xa_layers.cli import run_command

if __name__ == "__main__":
    run_command()
