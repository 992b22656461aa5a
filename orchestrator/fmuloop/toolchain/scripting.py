"""Run a list of OpenModelica scripting calls: as a batch script, or through a user's OMPython session."""

import re
import subprocess
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from fmuloop._support.errors import RunError
from fmuloop.toolchain.openmodelica import require_omc, tool_environment

_SEPARATOR = '"-- end of reply --"'
_LOCATION = re.compile(r"^\[(.*):(\d+):(\d+)-\d+:\d+:\w+\] ", re.MULTILINE)


class Session(Protocol):
    """What fmuloop needs of an OMPython session."""

    def sendExpression(self, expr: str, /, parsed: bool = True) -> Any: ...


class Reply(NamedTuple):
    value: str
    messages: str
    """omc's errors and warnings, each led by `file:line:column:` where it has a place."""


def quote(text: str | Path) -> str:
    """A Modelica string literal."""
    plain = text.as_posix() if isinstance(text, Path) else text
    return '"' + plain.replace("\\", "\\\\").replace('"', '\\"') + '"'


def done(call: str) -> str:
    """Make a call that gives a Boolean give a string, which is empty if it failed."""
    return f'if {call} then "done" else ""'


def run_calls(calls: Sequence[str], folder: Path, session: Session | None = None) -> list[Reply]:
    """The replies up to the first failure. Each call must give a string, which is empty if it failed."""
    from OMPython.OMTypedParser import parseString

    # A session empties omc's messages after every expression, so each call fetches its own.
    expressions = [f"{{{call}, getErrorString()}}" for call in calls]
    replies = []
    with closing(
        _through(session, expressions, folder) if session else _in_batch(expressions, folder)
    ) as texts:
        for text in texts:
            value, messages = parseString(text)
            if "Lexer failed to recognize '\ufffd" in messages:
                messages += "The file is not UTF-8 text. Save it with the encoding UTF-8."
            replies.append(Reply(value, _LOCATION.sub(r"\1:\2:\3: ", messages).strip()))
            if not value:
                break
    return replies


def _through(session: Session, expressions: Sequence[str], folder: Path) -> Generator[str, None, None]:
    previous = session.sendExpression("cd()", parsed=False).strip()
    session.sendExpression(f"cd({quote(folder)})", parsed=False)
    try:
        for expression in expressions:
            yield session.sendExpression(expression, parsed=False)
    finally:
        session.sendExpression(f"cd({previous})", parsed=False)


def _in_batch(expressions: Sequence[str], folder: Path) -> Generator[str, None, None]:
    omc = require_omc()
    script = "".join(f"{expression}; {_SEPARATOR};\n" for expression in expressions)
    (folder / "calls.mos").write_text(script, encoding="utf-8")
    finished = subprocess.run(
        [omc, "--locale=C", "calls.mos"],
        cwd=folder,
        env=tool_environment(omc.parent.parent),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    *texts, rest = finished.stdout.split(_SEPARATOR)
    if finished.returncode or len(texts) != len(expressions):
        raise RunError(f"{omc} stopped with status {finished.returncode}:\n{rest}{finished.stderr}".strip())
    yield from texts
