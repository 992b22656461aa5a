"""Waiting for whatever takes longer than a moment: with a progress bar, and an ear for Ctrl-C."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from fmuloop._support.keyboard import heed_earlier_press


@contextmanager
def progress_bar(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. With no total, the bar only shows life."""
    heed_earlier_press()
    if not sys.stderr.isatty() or multiprocessing.parent_process() is not None:
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeElapsedColumn

    with Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        # Whoever reports amounts also redraws: a drawing thread must not be alive when workers fork.
        auto_refresh=total is None,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda done: bar.update(task, completed=done, refresh=True)


def in_thread(work: Callable[[], object]) -> None:
    """For work that would put Ctrl-C off, or swallow it, as LLVM does. After Ctrl-C it goes on unwatched."""
    heed_earlier_press()
    outcome = Future[object]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    outcome.result()
