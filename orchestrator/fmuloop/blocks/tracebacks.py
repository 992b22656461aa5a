"""Point at the line of the user's own code that an error came from."""

import linecache
import sysconfig
import traceback
from pathlib import Path

from fmuloop._support.errors import RunError
from fmuloop._support.files import PACKAGE

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


def is_installed(filename: str) -> bool:
    return filename.startswith(_INSTALLED) or "site-packages" in Path(filename).parts or is_ours(filename)


def is_ours(filename: str) -> bool:
    return filename.startswith(("<frozen", "<fmuloop")) or Path(filename).is_relative_to(PACKAGE)


def quote(filename: str, line: int) -> str:
    """The file and the line's number, and its text where there is a source."""
    text = linecache.getline(filename, line).strip()
    return f"{filename}:{line}" + (f": `{text}`" if text else "")


def describe(error: BaseException, *, plain: bool = False) -> str:
    """The error and where it arose, passing over installed libraries if any code of the user's was involved.

    `plain` leaves out the exception's name, for a message that was written to be read on its own.
    """
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return f"{type(error).__name__}: {error.msg}, at {quote(error.filename, error.lineno)}"
    text = str(error).rstrip(".")
    if not (plain and text):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    frames = [frame for frame in frames if not is_ours(frame[0])]
    shown = [frame for frame in frames if not is_installed(frame[0])] or frames
    # The innermost line, and the outermost, which tells one call of a shared helper from another.
    places = dict.fromkeys(shown[-1:] + shown[:1])
    return ", at ".join([text, ", called from ".join(quote(*place) for place in places)]) if places else text


class NotCompilableError(Exception):
    """Says why a block must be interpreted, and at which line."""


class CompilerFaultError(RunError):
    """Numba or our own compiler failed on code that may well be valid. This is never cached."""

    def __init__(self, error: BaseException) -> None:
        text = next(filter(None, map(str.strip, str(error).splitlines())), "")[:160]
        frames = traceback.extract_tb(error.__traceback__)
        place = f", in {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
        super().__init__(
            f"fmuloop's compiler or Numba failed internally ({type(error).__name__}: {text}{place}). "
            "This is not a fault of the block; please report it"
        )
