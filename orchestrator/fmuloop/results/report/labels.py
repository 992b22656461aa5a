"""What reports call paths, scenarios and variants."""

from collections.abc import Callable, Iterable

from fmuloop.results.summary import Summary

Label = Callable[[str], str]


def labeller(summary: Summary, paths: Iterable[str] = ()) -> Label:
    """The experiment's own label for a name; or else, for one of `paths`, its shortest clear form."""
    short = {path: " + ".join(_without_tables(each.strip()) for each in path.split("+")) for path in paths}
    is_clear = len(set(short.values())) == len(short)
    labels = (short if is_clear else {}) | (summary.experiment.get("report") or {}).get("labels", {})
    return lambda name: str(labels.get(name, name))


def _without_tables(path: str) -> str:
    owner, found, name = path.partition(".parameters.")
    return f"{owner.partition('.')[2]}.{name}" if found else path.removeprefix("signals.")
