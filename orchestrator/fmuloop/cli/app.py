"""The `fmuloop` program: gathers the commands, and turns errors into one message and an exit status."""

import importlib
import logging
import sys

import typer

from fmuloop.errors import FmuloopError
from fmuloop.files import PACKAGE


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Close a Python controller round a Modelica plant or any FMU.")(lambda: None)
    for file in sorted((PACKAGE / "cli" / "commands").glob("[a-z]*.py")):
        module = importlib.import_module(f"fmuloop.cli.commands.{file.stem}")
        app.command(file.stem.rstrip("_"))(getattr(module, file.stem))
    return app


def main() -> None:
    logging.getLogger("fmuloop").addHandler(logging.StreamHandler())
    logging.getLogger("fmuloop").setLevel(logging.INFO)
    try:
        build_app()(prog_name="fmuloop")
    except FmuloopError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"{error.filename or 'fmuloop'}: {error.strerror or error}", file=sys.stderr)
        sys.exit(1)
