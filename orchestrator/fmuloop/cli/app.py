"""The `fmuloop` program: gathers the commands, and turns errors into one message and an exit status."""

import os
import sys

from fmuloop._support import keyboard
from fmuloop._support.errors import INTERRUPTED, FmuloopError, require_readable


def _run_command() -> None:
    """Its imports stand here, so that Ctrl-C during them prints no traceback either."""
    import importlib
    import logging
    from typing import Annotated

    import typer

    from fmuloop import __version__
    from fmuloop._support.files import PACKAGE
    from fmuloop._support.processes import avoid_library_threads
    from fmuloop.cli.options import StrictCommand

    def show_version(is_asked: bool) -> None:
        if is_asked:
            print(f"fmuloop {__version__}")
            raise typer.Exit

    version_option = typer.Option("--version", callback=show_version, is_eager=True, help="Show the version.")

    def program(version: Annotated[bool, version_option] = False) -> None:
        """Close a Python controller round a Modelica plant or any FMU."""

    avoid_library_threads()
    logging.getLogger("fmuloop").addHandler(logging.StreamHandler())
    logging.getLogger("fmuloop").setLevel(logging.INFO)
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(program)
    for file in sorted((PACKAGE / "cli" / "commands").glob("[a-z]*.py")):
        module = importlib.import_module(f"fmuloop.cli.commands.{file.stem}")
        app.command(file.stem.rstrip("_"), cls=StrictCommand)(getattr(module, file.stem))
    for argument in sys.argv[1:]:
        require_readable(argument)
    app(prog_name="fmuloop")


def main() -> None:
    keyboard.remember_presses()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # not all terminals have °
    try:
        _run_command()
    except BaseException as error:
        if keyboard.was_pressed():
            sys.stdout.flush()
            os._exit(INTERRUPTED)  # a thread may still be compiling, and would not survive an orderly exit
        if isinstance(error, FmuloopError):
            print(error, file=sys.stderr)
            sys.exit(error.exit_status)
        if isinstance(error, OSError):
            sys.exit(f"{error.filename or 'fmuloop'}: {error.strerror or error}")
        raise
