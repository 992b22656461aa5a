"""`fmuloop doctor`: what is installed, and whether it works."""

import platform
import tempfile
from pathlib import Path

from fmuloop._support.errors import RunError
from fmuloop._support.files import cache_root

_PROBE = "model Probe Real x(start=1, fixed=true); equation der(x) = -x; end Probe;"


def doctor() -> None:
    """Check the cache and OpenModelica by building a small model. Installs nothing."""
    from importlib.metadata import version

    from fmuloop.toolchain.build import build_uncached
    from fmuloop.toolchain.openmodelica import VERSION, find_omc, why_not_installable
    from fmuloop.toolchain.scripting import run_calls
    from fmuloop.toolchain.translate import Model

    _show("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    _show(
        "packages", ", ".join(f"{name} {version(name)}" for name in ("fmuloop", "numba", "fmpy", "ompython"))
    )
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_root()).close()
    except OSError as error:
        raise RunError(
            f"Cannot write to the cache {cache_root()}: {error.strerror}. Move it with FMULOOP_CACHE."
        ) from error
    _show("cache", cache_root())

    if (omc := find_omc()) is None:
        if reason := why_not_installable():
            raise RunError(reason)
        _show("omc", f"missing; the first build installs OpenModelica {VERSION} into the cache (1.4 GB)")
        return
    with tempfile.TemporaryDirectory(prefix="fmuloop-") as name:
        folder = Path(name)
        _show("omc", f"{omc} ({run_calls(['getVersion()'], folder)[0].value})")
        (folder / "Probe.mo").write_text(_PROBE)
        omissions = build_uncached(Model(folder / "Probe.mo", "Probe", []), folder / "Probe.fmu").omissions
    if not omissions:
        _show("test build", "fine")
        return
    _show("test build", f"works, but without {len(omissions)} of fmuloop's patches to omc's code")
    for reason in dict.fromkeys(each.reason for each in omissions):
        _show("left out", f"because {reason}:")
        for patch in (each.patch for each in omissions if each.reason == reason):
            _show("", f"- {patch.name}. {patch.cost}")


def _show(subject: str, finding: object) -> None:
    print(f"{subject:<11} {finding}", flush=True)
