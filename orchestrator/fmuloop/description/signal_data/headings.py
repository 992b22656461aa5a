"""Column headings as people write them: which one a name means, and what unit it states."""

import re

_TIME_NAMES = "t|time|timestamp|elapsed time|x axis|tout|zeit|temps|tiempo|tempo|时间|時間"
_TIME_UNITS = {
    "s": "s|secs?|seconds?|秒",
    "ms": "ms|msecs?|millis|milliseconds?|毫秒",
    "us": "[uμµ]s|[uμµ]secs?|micros|microseconds?|微秒",
    "ns": "ns|nsecs?|nanos|nanoseconds?|纳秒",
    "min": "mins?|minutes?|分钟?",
    "h": "h|hrs?|hours?|小时",
}
_ANY_TIME_UNIT = "|".join(_TIME_UNITS.values())
_TIME_HEADING = re.compile(rf"(?:{_TIME_NAMES})(?: ?[ /] ?(?:in )?(?:{_ANY_TIME_UNIT}))?|seconds?")
_CHINESE_UNITS = {
    "转/分": "rpm",
    "转/分钟": "rpm",
    "转每分": "rpm",
    "弧度": "rad",
    "弧度/秒": "rad/s",
    "赫兹": "Hz",
    "伏": "V",
    "伏特": "V",
    "千伏": "kV",
    "毫伏": "mV",
    "安": "A",
    "安培": "A",
    "毫安": "mA",
    "瓦": "W",
    "千瓦": "kW",
    "牛": "N",
    "牛米": "N.m",
    "牛·米": "N.m",
    "摄氏度": "degC",
    "欧姆": "Ohm",
    "米": "m",
    "毫米": "mm",
    "米/秒": "m/s",
    "千米/时": "km/h",
    "公里/小时": "km/h",
}
_BRACKETED_UNIT = re.compile(r"(?P<name>[^\[]*?)\[(?P<unit>.*)\]|(?P<name2>[^(]*?)\((?P<unit2>.*)\)")
_ELEMENT = re.compile(r"\S*\w\[[\d,]+\]")
_WIDE_BRACKETS = str.maketrans("（）［］【】", "()[][]")


def name_and_unit(heading: str) -> tuple[str, str]:
    match = _BRACKETED_UNIT.fullmatch(heading.strip().translate(_WIDE_BRACKETS))
    if not match or _ELEMENT.fullmatch(heading):
        return heading, ""
    name = match["name"] or match["name2"] or ""
    return name.rstrip("/ "), unit_symbol(match["unit"] or match["unit2"] or "")


def unit_symbol(text: str) -> str:
    return _CHINESE_UNITS.get(text.strip(), text.strip())


def time_unit_symbol(text: str) -> str | None:
    """Headings come in any letter case, and no recording is timed in megaseconds or siemens."""
    spelling = text.strip("[]() ").casefold()
    return next((symbol for symbol, pattern in _TIME_UNITS.items() if re.fullmatch(pattern, spelling)), None)


def stated_time_unit(heading: str) -> str:
    """In brackets or at the end, as in "time [ms]", "t/ms" and "TimeMs"."""
    name, unit = name_and_unit(heading)
    last_word = re.split("[ /]", _words(name))[-1]
    return (time_unit_symbol(unit) or unit) if unit else time_unit_symbol(last_word) or ""


def is_time(heading: str) -> bool:
    name = name_and_unit(heading)[0]
    return any(_TIME_HEADING.fullmatch(spelling) for spelling in (_folded(name), _words(name)))


def _folded(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", name.casefold()).strip()


def _words(name: str) -> str:
    return _folded(re.sub(r"(?<=[a-z]{3})(?=[A-Z])|(?<=^t)(?=[A-Z])", " ", name))


def matching(headings: list[str], name: str | None) -> list[int]:
    """The columns that `name` means, by the strictest comparison that finds any. No name means time."""
    bare = [name_and_unit(heading)[0] for heading in headings]
    if name is None:
        found = [index for index, heading in enumerate(headings) if is_time(heading)]
        # Beside "time", a column "T" is a torque or a temperature.
        return [index for index in found if _folded(bare[index]) != "t"] or [
            index for index in found if len(found) == 1 or headings[index].startswith("t")
        ]
    for spellings, wanted in [
        (headings, name),
        (bare, name),
        (list(map(_folded, headings)), _folded(name)),
        (list(map(_folded, bare)), _folded(name)),
    ]:
        if found := [index for index, spelling in enumerate(spellings) if spelling == wanted]:
            return found
    return []
