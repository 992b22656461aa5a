"""FMUs that are written in Python import their code into this process, where names would collide."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_lock = threading.Lock()


@contextmanager
def private_imports(resources: Path) -> Iterator[None]:
    """Meanwhile the modules in `resources` hide any of the same name. Afterwards only the FMU has them."""
    own = {file.stem for file in resources.glob("*.py")}
    if not own:
        yield
        return
    # A compiled extension cannot be imported twice, so a package that holds one is shared.
    packages = (file.parent for file in resources.glob("*/__init__.py"))
    own |= {package.name for package in packages if not any(package.rglob("*.so"))}

    def take_out() -> dict[str, object]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in own}

    with _lock:
        hidden, path = take_out(), list(sys.path)
        try:
            yield
        finally:
            take_out()
            sys.modules.update(hidden)  # type: ignore[arg-type]
            # What it imports later must still be found, but never in place of the user's modules.
            sys.path[:] = [*path, *(each for each in dict.fromkeys(sys.path) if each not in path)]
