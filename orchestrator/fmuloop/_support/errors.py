"""The errors that a user is meant to read: each says where, what, and what to do."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

MAX_CHOICES_LISTED = 16
INTERRUPTED = 130  # the exit status after Ctrl-C


class FmuloopError(Exception):
    """The command line prints these without a traceback, and exits with `exit_status`."""

    exit_status = 1


class InputError(FmuloopError, ValueError):
    """Something that the user wrote or supplied is wrong, so nothing was simulated."""

    exit_status = 2


class RunError(FmuloopError):
    """A simulation or a tool failed on input that looked right."""


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a file name or a key in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        error.args = (f"{where}: {error}",)
        raise


def require_choice(noun: str, name: str, choices: Collection[str]) -> None:
    if name not in choices:
        raise InputError(f'there is no {noun} "{name}". {suggest(str(name), choices)}')


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice to a misspelt name, or else lists the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f'Did you mean "{by_lower_case[nearest[0]]}"?'
    names = list(by_lower_case.values())
    if not names:
        return "There are none to choose from."
    more = len(names) - MAX_CHOICES_LISTED
    return f"Choose from: {', '.join(names[:MAX_CHOICES_LISTED])}{f' and {more} more' if more > 0 else ''}."


def require_readable(name: str) -> None:
    """Python stands in for the bytes of a name that it cannot decode, and no file format can hold those."""
    if any("\udc80" <= character <= "\udcff" for character in name):
        raise InputError(
            f"{name}: this name is not in the locale's encoding. Rename it, or use a UTF-8 locale."
        )
