"""Finds the files that a control file names, and remembers each one's checksum."""

import filecmp
import glob
import hashlib
import os
import re
from pathlib import Path

from softclock.errors import InputError
from softclock.formats.control import Control
from softclock.formats.findings import Findings, nearest
from softclock.formats.text import excerpt, unquote


class InputFiles:
    """Looks in the working directory, as MCMCtree does, and else beside the control file."""

    def __init__(self, control: Path, findings: Findings, *, beside: bool = False) -> None:
        self._folders = [control.parent] if beside else list(dict.fromkeys([Path(), control.parent]))
        self._findings = findings
        self.checksums: dict[Path, str] = {}

    def search(self, name: str, place: object) -> Path | None:
        found = [path for path in self._candidates(name) if os.path.isfile(path)]  # noqa: PTH113 (never raises)
        if len(found) > 1 and not found[0].samefile(found[1]) and not filecmp.cmp(found[0], found[1], shallow=False):
            raise InputError(
                f"{place}: {found[0].absolute()} and {found[1].absolute()} differ, and either could be meant; "
                "give the full path, or run from the control file's folder"
            )
        return found[0] if found else None

    def find(self, name: str, place: object, cure: str = "correct the path") -> Path:
        """The whole name, or else its first word, since MCMCtree takes the rest for a comment."""
        path = self.search(name, place)
        first, *rest = name.split(maxsplit=1) or [name]
        if not path and rest and (path := self.search(first, place)):
            self._findings.warn(f"{place}: took `{excerpt(rest[0])}` after {first} for a comment.")
        if not path:
            raise self._missing(name, place, cure)
        return self.record(path)

    def named_by(self, control: Control, key: str) -> Path:
        if key not in control:
            raise InputError(f"{control.path}: there is no {key}; add {key} = FILE")
        return self.find(control.text(key), control.place(key))

    def find_several(self, names: str, place: object, cure: str) -> list[Path]:
        """One file, or a list with commas, in which `*` stands for any text."""
        if self.search(names, place):
            return [self.find(names, place)]
        findings = Findings()
        paths: list[Path] = []
        for name in filter(None, map(str.strip, names.split(","))):
            with findings.gathering():
                paths.extend(self.find(match, place, cure) for match in self._expand(unquote(name)))
        findings.raise_problems()
        if not paths or len({path.resolve() for path in paths}) < len(paths):
            raise InputError(f"{place}: list each file once, with commas between them")
        return paths

    def record(self, path: Path) -> Path:
        try:
            with path.open("rb") as file:
                self.checksums[path.absolute()] = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{path.absolute()}: cannot read it ({error.strerror}); check its permissions") from None
        return path

    def _candidates(self, name: str) -> list[Path]:
        relative = os.path.expanduser(unquote(name).replace("\\", "/"))  # noqa: PTH111 (never raises)
        return [folder / relative for folder in self._folders]

    def _expand(self, name: str) -> list[str]:
        """In natural order, so that gene2 comes before gene10."""
        pattern = glob.escape(name).replace("[*]", "*")
        for folder in self._folders if "*" in name else ():
            if matches := glob.glob(pattern, root_dir=folder):  # noqa: PTH207 (the pattern may be absolute)
                return sorted(matches, key=lambda match: re.sub(r"\d+", lambda run: run[0].zfill(20), match))
        return [name]

    def _missing(self, name: str, place: object, cure: str) -> InputError:
        tried = list(dict.fromkeys(path.absolute() for path in self._candidates(name)))
        neighbours = [entry for path in tried for entry in glob.glob("*", root_dir=path.parent)]  # noqa: PTH207
        close = nearest(tried[0].name, neighbours)
        hint = f". Did you mean {close}?" if close and close != tried[0].name else ""
        return InputError(f"{place}: there is no file {' or '.join(excerpt(str(p), 300) for p in tried)}; {cure}{hint}")
