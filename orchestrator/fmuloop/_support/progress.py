"""Waiting for long work: with a progress bar, and so that Ctrl-C still takes effect."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from fmuloop._support import processes
from fmuloop._support.keyboard import heed_earlier_press


@contextmanager
def progress_bar(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. With no total, the bar only shows activity."""
    heed_earlier_press()
    if not sys.stderr.isatty() or processes.is_child or multiprocessing.parent_process() is not None:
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
        # Reporting an amount redraws the bar. With a drawing thread, this process could not fork.
        auto_refresh=total is None,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda done: bar.update(task, completed=done, refresh=True)


def in_thread(work: Callable[[], object]) -> None:
    """For work that would delay or swallow Ctrl-C, as LLVM does. After Ctrl-C it goes on unwatched."""
    heed_earlier_press()
    outcome = Future[object]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    (thread := threading.Thread(target=run, daemon=True)).start()
    thread.join()
    outcome.result()
