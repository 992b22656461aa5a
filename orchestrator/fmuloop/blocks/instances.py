"""A block as a Python object: its values, its `setup`, and assignment to its fields."""

import copy
import enum
import functools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError, located, suggest
from fmuloop.blocks.fields import DTYPES, Field
from fmuloop.blocks.tracebacks import describe

MAX_ELEMENTS = 1_000_000

_METADATA = "__metadata__"
_PLAIN = (float, int, bool, complex, str, type(None))


@dataclass
class Metadata:
    """What fmuloop keeps about one block, beside its values."""

    fills: dict[str, Any] = field(default_factory=dict)
    """Arrays that were given as one number, and so can still take any shape."""
    given: dict[str, Any] = field(default_factory=dict)
    """What the experiment set."""
    read_by_setup: set[str] = field(default_factory=set)
    ready: bool = False
    at_home: set[str] = field(default_factory=set)
    """Arrays that the interpreter keeps as views of the memory."""


def metadata(block: Any) -> Metadata:
    found: Metadata = values_of(block)[_METADATA]
    return found


def values_of(block: Any) -> dict[str, Any]:
    """The block's attributes. Unlike `vars`, this does not count as `setup` reading them."""
    values: dict[str, Any] = object.__getattribute__(block, "__dict__")
    return values


def fields_of(block: Any) -> dict[str, Field]:
    fields: dict[str, Field] = type(block).__fields__
    return fields


def is_block(value: Any) -> bool:
    return type(value) not in _PLAIN and is_block_class(type(value))


def is_block_class(kind: Any) -> bool:
    return isinstance(kind, type) and "__declared__" in vars(kind)


def attributes(block: Any) -> Iterator[tuple[str, Any]]:
    """The fields in the order of their declaration, and then whatever else `setup` assigned."""
    values, fields = values_of(block), fields_of(block)
    yield from ((name, values[name]) for name in fields if name in values)
    for name, value in values.items():
        if name not in fields and name not in (_METADATA, "step", "setup"):
            yield name, value


def children(block: Any) -> Iterator[tuple[str, Any]]:
    for name, value in values_of(block).items():
        if is_block(value):
            yield name, value
        elif type(value) in (list, tuple) and value and is_block(value[0]):
            yield from ((f"{name}[{index}]", item) for index, item in enumerate(value) if is_block(item))


def needs_cast(declared: Field) -> bool:
    """Floats and complex numbers are checked between steps instead, so they stay as fast as any attribute."""
    is_whole = declared.container is None and declared.kind in (int, bool)
    return is_whole or declared.is_array or bool(declared.choices)


class CastOnAssignment:
    """Makes an assigned value fit its field, or refuses it. With no `__get__`, reading is direct."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __set__(self, block: Any, value: Any) -> None:
        name, values = self.name, values_of(block)
        declared = type(block).__fields__[name]
        if value is None and declared.optional:
            values[name] = None
        elif declared.choices:
            values[name] = declared.choose(value)
        elif declared.container is None:
            values[name] = (
                value if type(value) is declared.kind else self._whole(values, declared.kind, value)
            )
        elif value is not values.get(name):
            self._assign_array(values, declared, np.asanyarray(value))

    def _whole(self, values: dict[str, Any], kind: type, value: Any) -> Any:
        cast = _cast(self.name, kind, value)
        if not values[_METADATA].ready:
            return cast
        if cast != value:
            advice = "int(...) or round(...)" if kind is int else "bool(...)"
            raise ValueError(
                f"{self.name} is declared as {kind.__name__} and cannot hold {value}: write {advice}"
            )
        return value if isinstance(value, np.integer if kind is int else np.bool_) else cast

    def _assign_array(self, values: dict[str, Any], declared: Field, value: Any) -> None:
        name, known = self.name, values[_METADATA]
        if value.dtype.kind not in ("biufc" if declared.kind is complex else "biuf"):
            raise TypeError(f"{name} holds {declared.kind.__name__} values, not {value.dtype}")
        current: Any = values.get(name)
        if known.ready:
            if value.ndim and value.shape != current.shape:
                raise ValueError(f"{name} has the shape {current.shape}, not {value.shape}")
            if value.dtype.kind != DTYPES[declared.kind].kind or not value.ndim:
                value = _converted(name, value, DTYPES[declared.kind], current.shape)
            if name in known.at_home:
                current[...] = value
            else:
                values[name] = value
        elif value.ndim:
            known.fills.pop(name, None)
            values[name] = np.array(value, DTYPES[declared.kind], order="C")
        else:
            known.fills[name] = value
            values[name] = np.full(np.shape(current), value, DTYPES[declared.kind])


def _converted(name: str, value: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    converted = np.full(shape, value, dtype)
    if dtype.kind in "bi" and (converted != value).any():
        raise ValueError(
            f"{name} is declared with {dtype} values and cannot hold {value}: convert them first"
        )
    return converted


def _cast(name: str, kind: type, value: Any) -> Any:
    is_complex = isinstance(value, complex | np.complexfloating)
    if isinstance(value, str) or value is None or (kind is not complex and is_complex):
        raise TypeError(f"{name} holds a {kind.__name__}, not {value!r}")
    return kind(value)


def initialise(block: Any, given: Mapping[str, Any]) -> None:
    values = _begin(block, Metadata())
    for name, declared in fields_of(block).items():
        if declared.has_default:
            _give(block, name, declared.default, f"{type(block).__name__}.")
        elif is_block_class(declared.kind):
            values[name] = declared.kind()
        elif declared.choices and declared.role != "parameter":
            values[name] = declared.choices[0]
        elif declared.role != "parameter" or declared.shape:
            setattr(block, name, declared.kind())
    for name, value in given.items():
        if name == "sample_time" and name not in fields_of(block):
            values[name] = Field(unit="s").parse(value)
        else:
            _give(block, name, value, "")
    _shape_arrays(block, "", final=False)


def _begin(block: Any, known: Metadata) -> dict[str, Any]:
    values = values_of(block)
    # Until it is set up, these hide the block's own methods, so that a test can create it and call either.
    values.update(setup=functools.partial(_set_up_now, block), step=functools.partial(_first_step, block))
    values[_METADATA] = known
    return values


def _set_up_now(block: Any) -> None:
    set_up(block, None)


def _first_step(block: Any, *arguments: Any, **keywords: Any) -> Any:
    set_up(block, keywords.get("dt", arguments[1] if len(arguments) == 2 else None))
    return block.step(*arguments, **keywords)


def _copy(value: Any) -> Any:
    if type(value) in _PLAIN or isinstance(value, enum.Enum):
        return value
    if type(value) in (list, tuple):
        return type(value)(map(_copy, value))
    if not is_block(value):
        return copy.deepcopy(value)
    clone: Any = object.__new__(getattr(type(value), "__watched__", type(value)))
    known = metadata(value)
    if known.ready:
        values_of(clone)[_METADATA] = Metadata(read_by_setup=set(known.read_by_setup), ready=True)
    else:
        _begin(clone, Metadata(dict(known.fills)))
    values_of(clone).update({name: _copy(item) for name, item in attributes(value)})
    return clone


def _give(block: Any, name: str, value: Any, path: str, *, from_experiment: bool = False) -> None:
    """Set a field, or one of a nested block by a dotted name or a table."""
    name, dot, rest = name.partition(".")
    fields, where = fields_of(block), path + name
    declared = fields.get(name)
    if declared is None:
        choices = [key for key, known in fields.items() if known.role in ("parameter", "state")]
        advice = suggest(name, choices)
        if name in vars(type(block)) and not callable(getattr(type(block), name)):
            advice = f"To make it one, annotate it: `{name}: float = ...`."
        raise InputError(f"{where}: {type(block).__name__} has no such parameter. {advice}")
    nested = values_of(block).get(name)
    if dot:
        value = {rest: value}
    if is_block(nested) and isinstance(value, Mapping):
        for key, item in value.items():
            _give(nested, key, item, f"{where}.", from_experiment=from_experiment)
        return
    if from_experiment and not path and declared.role in ("input", "output"):
        raise InputError(f"{where}: this is an {declared.role}, not a parameter. Use it in [connections].")
    try:
        if is_block_class(declared.kind) and not (is_block(value) or (value is None and declared.optional)):
            raise InputError(f"this is a block. Set its parameters one by one, as in {where}.NAME.")
        parsed = declared.parse(value)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    setattr(block, name, parsed if declared.kind in DTYPES else _copy(parsed))
    if from_experiment:
        metadata(block).given[name] = parsed


def class_with_values(block: Any) -> Any:
    """A subclass whose defaults are the values of this block, which stays untouched."""
    kind: Any = type(block)
    values, known = values_of(block), metadata(block)
    if any("setup" not in values_of(member) for member in _members(block)):
        raise InputError(
            f"this {kind.__name__}, or a block in it, has already been set up or stepped. Give a new one."
        )
    _refuse_undeclared(block, "")
    defaults = {
        name: known.fills[name].item() if name in known.fills else _copy(values[name])
        for name, declared in fields_of(block).items()
        # An input with no default must still be connected.
        if name in values and (declared.role != "input" or declared.has_default or np.any(values[name]))
    }
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__, "__doc__": kind.__doc__}
    subclass = type(kind)(kind.__name__, (kind,), names)
    for name, value in defaults.items():
        setattr(subclass, name, value)
    return subclass


def _members(block: Any) -> Iterator[Any]:
    yield block
    for _, child in children(block):
        yield from _members(child)


def _refuse_undeclared(block: Any, path: str) -> None:
    fields = fields_of(block)
    for name, _ in attributes(block):
        if name not in fields and name != "sample_time":
            kind = type(block).__name__
            raise InputError(f"{path}{name}: {kind} has no such field. {suggest(name, fields)}")


def create(block_class: Any, parameters: Mapping[str, Any], sample_time: float) -> Any:
    """A block with an experiment's parameters, set up."""
    block = block_class()
    for name, value in parameters.items():
        _give(block, name, value, "", from_experiment=True)
    set_up(block, sample_time)
    return block


def set_up(block: Any, sample_time: float | None, path: str = "") -> None:
    """Check the parameters and run `setup`, of this block and then of those nested in it."""
    values, fields = values_of(block), fields_of(block)
    if metadata(block).ready or "setup" not in values:
        return
    del values["setup"], values["step"]
    _refuse_undeclared(block, path)
    if "sample_time" not in fields:
        sample_time = values.get("sample_time", sample_time)
        if sample_time is not None:
            values["sample_time"] = float(sample_time)
    _settle_values(block, path)
    if type(block).setup.__qualname__ != "Block.setup":
        _run_setup(block, path)
        _settle_values(block, path)
    _shape_arrays(block, path, final=True)
    metadata(block).ready = True
    for name, child in list(children(block)):
        set_up(child, sample_time, f"{path}{name}.")


def _settle_values(block: Any, path: str) -> None:
    """Cast and check what a user or a `setup` assigned."""
    values = values_of(block)
    for name, declared in fields_of(block).items():
        try:
            if name not in values:
                raise InputError(f"{type(block).__name__} needs a value for this parameter.")
            value = values[name]
            if declared.kind in (float, complex) and declared.container is None and value is not None:
                is_number = type(value) is declared.kind or isinstance(value, str)
                values[name] = value = declared.parse(value if is_number else _number(declared, value))
            declared.check_bounds(value)
        except InputError as error:
            raise InputError(f"{path}{name}: {error}") from None
    _shape_arrays(block, path, final=False, strict=True)


def _number(declared: Field, value: Any) -> Any:
    try:
        return _cast("it", declared.kind, value)
    except (TypeError, ValueError):
        raise InputError(f"needs a number, not {value!r}.") from None


def _shape_arrays(block: Any, path: str, *, final: bool, strict: bool = False) -> None:
    values, known = values_of(block), metadata(block)
    for name, declared in fields_of(block).items():
        array = values.get(name)
        if not declared.is_array or array is None:
            continue
        with located(path + name):
            if declared.shape is None:
                if final and not array.ndim:
                    raise InputError("its size is unknown. Give it a list, a shape, or an array in setup.")
                continue
            shape: Any = tuple(values.get(size) if isinstance(size, str) else size for size in declared.shape)
            known.read_by_setup.update(size for size in declared.shape if isinstance(size, str))
            if shape == array.shape:
                continue
            usable = all(isinstance(size, int) and size >= 0 for size in shape)
            usable = usable and math.prod(shape) <= MAX_ELEMENTS
            if usable and name in known.fills:
                values[name] = np.full(shape, known.fills[name], array.dtype)
            elif strict and usable:
                raise InputError(f"needs the shape {declared.shape}, which is {shape}, not {array.shape}.")
            elif strict:
                raise InputError(
                    f"its shape {declared.shape} comes to {shape}. It needs whole numbers from 0, "
                    f"and at most {MAX_ELEMENTS:,} elements."
                )


def _tree(block: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path, block
    for name, child in children(block):
        if "setup" in values_of(child):  # or else its setup has begun
            yield from _tree(child, f"{path}{name}.")


def _run_setup(block: Any, path: str) -> None:
    """Run `setup`, noting what it reads: to change that later would change nothing that it derived."""
    tree: list[tuple[str, Any, Any]] = [(where, member, type(member)) for where, member in _tree(block, path)]
    unwatched = [(member, kind) for _, member, kind in tree if "__watched__" not in vars(kind)]
    for member, kind in unwatched:
        member.__class__ = _watching(kind)
    try:
        block.setup()
    except Exception as error:
        first_word = re.match(r"\w*", str(error))[0]  # type: ignore[index]
        where = path + first_word if first_word in fields_of(block) else path.removesuffix(".")
        text = describe(error, plain=isinstance(error, ValueError))
        text = text.removeprefix(f"{first_word}: ") if where.endswith(first_word) else text
        raise InputError(f"{where}: {text}" if where else text) from error
    finally:
        for member, kind in unwatched:
            member.__class__ = kind
    now = dict(_tree(block, path))
    for where, member, _ in tree[1:]:
        replaced = now.get(where, member)
        for name, value in metadata(member).given.items():
            if not metadata(replaced).ready and not np.array_equiv(getattr(replaced, name, np.nan), value):
                raise InputError(
                    f"{where}{name}: the setup of {type(block).__name__} overwrites this. "
                    "Set the parameters that it derives it from."
                )


@functools.lru_cache(maxsize=256)
def _watching(block_class: Any) -> Any:
    def note_reading(block: Any, name: str) -> Any:
        metadata(block).read_by_setup.update(fields_of(block) if name == "__dict__" else (name,))
        return object.__getattribute__(block, name)

    namespace = {"__getattribute__": note_reading, "__watched__": block_class, "__declared__": {}}
    # Past the metaclass's own __init__: the subclass declares nothing, so it shares its parent's fields.
    watching = type(block_class).__new__(type(block_class), block_class.__name__, (block_class,), namespace)
    watching.__fields__ = block_class.__fields__
    return watching
