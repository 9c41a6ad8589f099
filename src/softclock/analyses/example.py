"""The bundled examples, and copies of them to work on."""

import re
from dataclasses import dataclass
from pathlib import Path

from softclock.errors import InputError
from softclock.formats.findings import nearest

# Each is copied from these files of ctl/, with the files of data/ that they name.
EXAMPLES = {
    "primates": ("primates.ctl", "six primates, two loci and five fossils; the place to start"),
    "genomes": ("genomes-*.ctl", "the same primates, with 8.7 and 4.4 million sites"),
    "two-species": ("two-species.ctl", "one age and one rate, which the data cannot tell apart"),
    "three-species": ("three-species.ctl", "a calibrated root and an uncalibrated node"),
    "nine-species": ("nine-species.ctl", "four pairs of soft bounds"),
    "conflicts": ("conflicts/*", "good and conflicting calibrations, for infinite-sites"),
}
_IN_DATA = re.compile(r"\.\./data/(\S+)")


def bundled(name: str) -> Path:
    """A path below ctl/ or data/. A wheel has those inside the package, and a checkout at its top."""
    package = Path(__file__).parents[1]
    return (package / "bundled" if (package / "bundled").is_dir() else package.parents[1]) / name


@dataclass(frozen=True)
class Example:
    folder: Path
    files: tuple[Path, ...]

    @property
    def control(self) -> Path:
        """The first control file."""
        return next(path for path in self.files if path.suffix == ".ctl")

    def __str__(self) -> str:
        command = "infinite-sites" if self.folder / "FixedDsClock1.txt" in self.files else "run"
        names = ", ".join(path.name for path in self.files)
        return f"{self.folder} holds {names}\nTry: softclock {command} {self.control}"


def catalogue() -> str:
    rows = [f"  {name:15}{about}" for name, (_, about) in EXAMPLES.items()]
    return "\n".join(["`softclock example NAME` copies one of these into ./NAME/. All data are simulated.", *rows])


def example(name: str, out: str | Path | None = None) -> Example:
    """Copy an example into `out`, or else ./NAME/. A file that you have changed there is never replaced."""
    name = name.lower()
    if name not in EXAMPLES:
        close = nearest(name, list(EXAMPLES))
        hint = f". Did you mean {close}?" if close else ""
        raise InputError(f"there is no example {name!r}; choose from {', '.join(EXAMPLES)}{hint}")
    folder, texts = Path(name if out is None else out), {}
    for source in sorted(bundled("ctl").glob(EXAMPLES[name][0])):
        if source.is_file():
            text = source.read_text(encoding="utf-8")
            texts[folder / source.name] = _IN_DATA.sub(r"\1", text)
            for file in _IN_DATA.findall(text):
                texts[folder / file] = bundled(f"data/{file}").read_text(encoding="utf-8")
    try:
        for path, text in texts.items():
            if path.exists() and path.read_bytes() != text.encode():
                raise InputError(f"{path}: this differs from the example's file; move it, or use --out")
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"{folder}: cannot write here ({error.strerror}); choose a folder with --out") from None
    return Example(folder, tuple(texts))
