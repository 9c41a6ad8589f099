"""The options that commands share."""

import argparse
import re
from pathlib import Path
from typing import Any

_NOT_OWN = ("command", "set", "out", "threads", "scheduler", "ess", "report", "quiet")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def lengths(text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not all(re.fullmatch(r"[1-9]\d{0,12}|[1-9](\.\d+)?[eE]\+?\d", word) for word in words):
        raise argparse.ArgumentTypeError(f"cannot read {text!r}; write numbers of sites like 100,1000,1e4")
    return [round(float(word)) for word in words]


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} has no '='; write KEY=VALUE")
    return key.strip(), value.strip()


def add_control(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", default="mcmctree.ctl", type=Path, metavar="CTL", help="control file")


def add_variants(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", default=[Path("mcmctree.ctl")], type=Path, metavar="CTL", help="control files")
    hint = "a key's values, as in clock=1,2,3; with several keys, every combination is run"
    add("--vary", action="append", default=[], type=setting, metavar="KEY=A,B", help=hint)


def own_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments that are not those of `add_common`. Each is named as the command's function takes it."""
    keywords = {name: value for name, value in vars(arguments).items() if name not in _NOT_OWN}
    if pairs := keywords.get("vary"):  # a key that is given again gains values
        keywords["vary"] = {key: ",".join(values for same, values in pairs if same == key) for key, _ in pairs}
    return keywords


def add_common(parser: argparse.ArgumentParser, *, ess: bool = True) -> None:
    add = parser.add_argument
    add("--set", action="append", default=[], type=setting, metavar="KEY=VALUE", help="override a control-file key")
    add("--out", type=Path, metavar="DIR", help="write everything in DIR and nothing elsewhere")
    add("--threads", type=positive, metavar="N", help="default: every core")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    if ess:
        add("--ess", type=positive, metavar="N", help="sample until every parameter has this effective size")
    add("--no-report", dest="report", action="store_false", help="skip the HTML page and its figures")
    add("--quiet", action="store_true", help="print only warnings and errors")


def common_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_common` as every public function takes them."""
    keywords: dict[str, Any] = dict(arguments.set)
    if getattr(arguments, "ess", None):
        keywords["ess"] = arguments.ess
    keywords |= {name: getattr(arguments, name) for name in ("out", "report", "threads", "scheduler")}
    return keywords | {"write": True}
