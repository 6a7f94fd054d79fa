"""The `xa-layers` command."""

import gc
import importlib
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from cyclopts import App, CycloptsError, UnusedCliTokensError

from napari_xa_layers.cli.descriptions import COMMANDS
from napari_xa_layers.core.arguments import as_command
from napari_xa_layers.core.version import __version__

_INTERRUPTED = 130

app = App(
    suppress_keyboard_interrupt=False,
    name="xa-layers",
    help="See and measure vessels in X-ray angiograms. Research software, not for diagnosis.\n\n"
    "A run is one cine sequence. Frames are counted from 0. For a command's options, type "
    "`xa-layers COMMAND --help`.",
    version=__version__,
)
# Each command is imported when it is called, so that the help appears at once.
for _order, (_name, _description) in enumerate(COMMANDS.items()):
    app.command(f"{__name__}.{_name}:{_name}", name=_name, help=str(_description), sort_key=_order)


def main(arguments: Sequence[str] | None = None, *, is_whole_process: bool = False) -> int:
    """Run a command and return its exit status; bad input gets one sentence."""
    from napari_xa_layers.core.errors import InputError, explain

    try:
        if is_whole_process and arguments and arguments[0] in COMMANDS:
            _import_for_good(f"{__name__}.{arguments[0]}")
        status = as_command(
            partial(
                app, arguments, exit_on_error=False, print_error=False, result_action="return_value"
            )
        )
    except UnusedCliTokensError:  # its own message would repeat a path
        return _fail("There are too many arguments; put quotes around a path with spaces.", 2)
    except CycloptsError as error:
        return _fail(str(error), 2)
    except (InputError, OSError, MemoryError) as error:
        return _fail(explain(error), 1)
    except KeyboardInterrupt:
        return _fail("Interrupted; unfinished files were removed.", _INTERRUPTED)
    return status if isinstance(status, int) else 0


def run_command() -> None:
    """The entry point. Being terminated, or losing the terminal, cleans up like Ctrl-C."""
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        # Under nohup, a closed terminal is to be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # A console that lacks a Greek letter must not end the command.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    # What these say of a damaged file, the readers say in one sentence and without its contents.
    logging.getLogger("tifffile").disabled = True
    warnings.filterwarnings("ignore", module="pydicom")
    status = main(sys.argv[1:], is_whole_process=True)
    gc.freeze()  # the process ends sooner without a last collection
    sys.exit(status)


def _import_for_good(module: str) -> None:
    """Keep the garbage collector off the libraries' objects, which stay until the process ends."""
    gc.disable()
    importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _fail(sentence: str, status: int) -> int:
    print(f"xa-layers: {sentence}", file=sys.stderr)
    return status
