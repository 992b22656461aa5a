"""Find OpenModelica, or install it into the user's cache."""

import logging
import os
import platform
import shutil
from collections.abc import Coroutine
from pathlib import Path

from fmuloop._support.errors import RunError
from fmuloop._support.files import cache_root
from fmuloop._support.progress import progress_bar

VERSION = "1.26.3"
NO_INSTALL = "FMULOOP_NO_INSTALL"
_BY_HAND = (
    "You can install OpenModelica yourself (https://openmodelica.org/download) and put omc on the PATH, "
    "or set OPENMODELICAHOME. Ready-made FMUs run without it."
)


def own_prefix() -> Path:
    return cache_root() / f"openmodelica-{VERSION}"


def _marker() -> Path:
    # A conda prefix cannot be moved into place when it is whole, so this file says that it is.
    return own_prefix() / ".complete"


def find_omc() -> Path | None:
    """The user's compiler if there is one, else the one that fmuloop installed."""
    home = os.environ.get("OPENMODELICAHOME")
    if found := (home and shutil.which("omc", path=Path(home, "bin"))) or shutil.which("omc"):
        return Path(found).resolve()
    return own_prefix() / "bin" / "omc" if _marker().exists() else None


def may_install() -> bool:
    return os.environ.get(NO_INSTALL, "0") in ("", "0")


def why_not_installable() -> str | None:
    if not may_install():
        return f"OpenModelica is missing, and {NO_INSTALL} forbids installing it. {_BY_HAND}"
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return f"OpenModelica is missing, and fmuloop installs it only on Linux x86-64. {_BY_HAND}"
    return None


def require_omc() -> Path:
    """The compiler, installed first if need be."""
    if omc := find_omc():
        return omc
    if reason := why_not_installable():
        raise RunError(reason)
    from filelock import FileLock

    cache_root().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_root() / ".openmodelica.lock"):
        if not _marker().exists():
            _install()
    return own_prefix() / "bin" / "omc"


def _install() -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"], [f"omcompiler=={VERSION}"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, own_prefix(), show_progress=False)

    logging.getLogger("fmuloop").warning(
        "Installing OpenModelica %s from conda-forge into %s, once (390 MB to download, 1.4 GB on disk). "
        "Set %s=1 to forbid this.",
        VERSION,
        own_prefix(),
        NO_INSTALL,
    )
    shutil.rmtree(own_prefix(), ignore_errors=True)  # what an interrupted installation left
    try:
        with progress_bar("Installing OpenModelica"):
            _complete(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        raise RunError(
            f"Could not install OpenModelica: {error}\nCheck the network and the free disk space, and try "
            f"again.\n{_BY_HAND}"
        ) from error
    _marker().touch()


def _complete(work: Coroutine[None, None, None]) -> None:
    """In a thread of its own, since a notebook's thread already runs an event loop. Ctrl-C cancels it."""
    import asyncio
    import threading

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        future.result()
    finally:
        future.cancel()
        loop.call_soon_threadsafe(loop.stop)


def tool_environment(home: Path) -> dict[str, str]:
    """The environment for omc and its C compiler, which call the tools that were installed beside them."""
    return os.environ | {"PATH": os.pathsep.join([str(home / "bin"), os.environ.get("PATH", os.defpath)])}
