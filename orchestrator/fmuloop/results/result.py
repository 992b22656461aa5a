"""Results as Python users see them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fmuloop._support.errors import RunError, suggest
from fmuloop.results.folder import load_summary, runs_of
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import Status, Summary

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Result(StoredRun):
    """One run."""

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        return cls(run.name, run.summary, run.rows)

    @cached_property
    def signals(self) -> "pd.DataFrame":
        """Indexed by time, with the columns' units in `attrs["units"]`."""
        import pandas as pd

        table = self.rows.read(list(self.summary.columns))
        time = pd.Index(table.pop("time"), name="time")
        frame = pd.DataFrame(table, index=time, copy=False)
        frame.attrs["units"] = {name: column.unit for name, column in self.summary.columns.items()}
        return frame

    @property
    def metrics(self) -> dict[str, float | None]:
        """None where there is no number, as for a response that never settles."""
        return self.summary.metrics

    @property
    def status(self) -> Status:
        return self.summary.status

    @property
    def engine(self) -> str:
        return self.summary.engine

    @property
    def passed(self) -> bool:
        """Whether it ran to its end and every check held."""
        return self.status == "ok" and all(
            each.passed is not False for each in self.summary.measurements.values()
        )

    def plot(self, *signals: str) -> "list[Figure]":
        """Matplotlib figures of these signals, or else of those that the report would show."""
        from fmuloop.results.report.static import plot_runs

        return plot_runs([self], signals or None)

    def _repr_html_(self) -> str:
        from fmuloop.results.report.tables import runs_html

        return runs_html([self])

    def __repr__(self) -> str:
        return f"<Result {self.name}: {self.status}, {self.summary.rows} rows, metrics {self.metrics}>"


class Results(Mapping[str, Result]):
    """Several runs, by name."""

    def __init__(self, summary: Summary, runs: Sequence[StoredRun]) -> None:
        self.summary = summary
        self._runs = {run.name: Result.of(run) for run in runs}

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        """What a run wrote into a folder."""
        summary = load_summary(Path(directory))
        return cls(summary, runs_of(summary, Path(directory)))

    def __getitem__(self, name: str) -> Result:
        if name not in self._runs:
            raise KeyError(f"there is no run {name}. {suggest(name, self._runs)}")
        return self._runs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    @property
    def metrics(self) -> "pd.DataFrame":
        """One row per run."""
        import pandas as pd

        return pd.DataFrame([run.metrics for run in self.values()], index=list(self), dtype=float)

    @property
    def passed(self) -> bool:
        return all(run.passed for run in self.values())

    def plot(self, *signals: str) -> "list[Figure]":
        from fmuloop.results.report.static import plot_runs

        return plot_runs(list(self.values()), signals or None)

    def _repr_html_(self) -> str:
        from fmuloop.results.report.tables import runs_html

        return runs_html(list(self.values()))

    def __repr__(self) -> str:
        return f"<Results {', '.join(f'{name}: {run.status}' for name, run in self.items())}>"


class RunFailedError(RunError):
    """A run did not reach its end. `result` has its rows so far."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type[Self], tuple[str, Result]]:
        return type(self), (str(self), self.result)


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `result` has its rows so far."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.summary.message)
        self.result = result
