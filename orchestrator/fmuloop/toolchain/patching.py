"""Editing what omc wrote. Each patch says where it was checked, and applies as a whole or not at all."""

import copy
import fnmatch
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Xml = Any
"""An element of lxml."""

CHECKED_VERSIONS = ("1.25.5", "1.26.3", "1.26.7", "1.27.1")
FMI_LAYER = "sources/fmi-export/fmu2_model_interface.c*"  # ends in .c.inc before OpenModelica 1.26
MODEL_CODE = "sources/*.[ch]"
_VERSION = re.compile(r"\d+\.\d+\.\d+\S*")


class Mismatch(Exception):
    """omc wrote something other than what a patch was checked on."""


class UnpackedFmu:
    """The C code and the model description of an FMU from omc. Edits stay in memory until `save`."""

    def __init__(self, folder: Path) -> None:
        from lxml import etree

        self.folder = folder
        self.description: Xml = etree.parse(folder / "modelDescription.xml").getroot()
        self.identifier: str = self.description.xpath("string(*/@modelIdentifier)")
        found = _VERSION.search(tool := self.description.get("generationTool", ""))
        self.version: str = found[0].removesuffix("-cmake") if found else tool
        self.edited: dict[str, str] = {}
        self._names = sorted(
            file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()
        )

    def names(self, files: str) -> list[str]:
        """`files` is a glob, in which {id} stands for the model identifier."""
        pattern = files.replace("{id}", self.identifier)
        return [name for name in fnmatch.filter(self._names, pattern) if name.count("/") == files.count("/")]

    def text(self, name: str) -> str:
        """Latin-1 maps each byte to one character, so writing the text back changes no other byte."""
        return (
            self.edited[name] if name in self.edited else (self.folder / name).read_bytes().decode("latin-1")
        )

    def find_all(self, files: str, pattern: str) -> list[Any]:
        return [
            found for name in self.names(files) for found in re.findall(pattern, self.text(name), re.ASCII)
        ]

    def size(self, name: str) -> int:
        """A count that the code states, such as nZeroCrossings or NUMBER_OF_REALS. Never assumed."""
        if name not in self._sizes:
            raise Mismatch(f"the code does not state {name}")
        return self._sizes[name]

    def has_none(self, *sizes: str) -> bool:
        return all(self.size(name) == 0 for name in sizes)

    @functools.cached_property
    def _sizes(self) -> dict[str, int]:
        # Newer versions add "Array" to some of the names.
        members = self.find_all("sources/{id}.c", r"(?m)^  data->modelData->(n\w+?)(?:Array)? = (\d+);")
        macros = self.find_all("sources/{id}_FMU.[ch]", r"(?m)^#define (NUMBER_OF_\w+) (\d+)")
        return {name: int(number) for name, number in (*members, *macros)}

    def save(self) -> None:
        for name, text in self.edited.items():
            (self.folder / name).write_bytes(text.encode("latin-1"))
        self.description.getroottree().write(
            self.folder / "modelDescription.xml", encoding="UTF-8", xml_declaration=True
        )


class OncePer(NamedTuple):
    """An edit must match once for each place where this simpler pattern does, so that it misses none."""

    pattern: str


class AtLeast(NamedTuple):
    least: int

    def __str__(self) -> str:
        return f"at least {self.least}"


@dataclass(frozen=True)
class Replace:
    """An edit of text files, with the number of matches that it must have in all of them together."""

    files: str
    pattern: str
    replacement: str | Callable[[re.Match[str]], str]
    count: int | OncePer | AtLeast

    def __call__(self, fmu: UnpackedFmu) -> None:
        if not (names := fmu.names(self.files)):
            raise Mismatch(f"there is no file {self.files}")
        wanted = (
            len(fmu.find_all(self.files, self.count.pattern))
            if isinstance(self.count, OncePer)
            else self.count
        )
        matches = 0
        for name in names:
            text, count = re.subn(self.pattern, self.replacement, fmu.text(name), flags=re.ASCII)
            if count:
                fmu.edited[name] = text
                matches += count
        if matches < wanted.least if isinstance(wanted, AtLeast) else matches != wanted:
            raise Mismatch(
                f"`{self.pattern}` has {matches} matches in {self.files}, and should have {wanted}"
            )


@dataclass(frozen=True)
class Patch:
    name: str
    checked_on: Sequence[str]
    """The versions of OpenModelica on which its tests have passed."""
    cost: str
    """What the user loses without it."""
    edits: Sequence[Callable[[UnpackedFmu], None]]
    applies: Callable[[UnpackedFmu], bool] = lambda _: True
    """Whether this model needs it and allows it. Must rest on what the code states, not on what it lacks."""
    needs_compiling: bool = True


class Omission(NamedTuple):
    patch: Patch
    reason: str

    def __str__(self) -> str:
        return f'The patch "{self.patch.name}" is left out, because {self.reason}. {self.patch.cost}'


def _obstacle(patch: Patch, version: str, will_compile: bool) -> str | None:
    """Why the patch cannot be used with this toolchain, whatever the model."""
    if version not in patch.checked_on:
        return f"it was checked on OpenModelica {', '.join(patch.checked_on)}, and not on {version}"
    return "it needs gcc on Linux" if patch.needs_compiling and not will_compile else None


def apply_patches(fmu: UnpackedFmu, patches: Iterable[Patch], *, will_compile: bool) -> list[Omission]:
    """Apply each in turn, and return those that had to be left out."""
    omissions = []
    for patch in patches:
        if reason := _obstacle(patch, fmu.version, will_compile):
            omissions.append(Omission(patch, reason))
            continue
        before = dict(fmu.edited), copy.deepcopy(fmu.description)
        try:
            if patch.applies(fmu):
                for edit in patch.edits:
                    edit(fmu)
        except Mismatch as mismatch:
            fmu.edited, fmu.description = before
            omissions.append(Omission(patch, str(mismatch)))
    return omissions


def in_function(names: str, pattern: str) -> str:
    """A pattern for the first match within each named C function. Group 1 is all that comes before it."""
    return rf"(?ms)(^fmi2Status (?:{names})\((?:(?!^\}}).)*?){pattern}"


def c_string(text: bytes) -> str:
    """A C literal. Each byte is spelt as a number, so that text stays text."""
    return '"' + "".join(f"\\{byte:03o}" for byte in text) + '"'
