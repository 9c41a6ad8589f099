"""Users' files as text."""

import re
import unicodedata
from pathlib import Path

from softclock.errors import InputError

QUOTES = "'\"\u2018\u2019\u201c\u201d"
NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
UNREADABLE = "\ufffd"
NOT_UTF8 = "this is not UTF-8 text; save the file as plain text in UTF-8"
_SIGNS = str.maketrans({"\u2212": "-", "\u2264": "<", "\u2265": ">"})


def read_text(path: str | Path, errors: str = "strict") -> str:
    """UTF-8, with or without a byte-order mark; every kind of line end becomes a newline.

    With `errors="replace"`, notes may be in any 8-bit encoding; the caller refuses UNREADABLE where it would matter.
    """
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors=errors)
    except OSError as error:
        raise InputError(f"{Path(path).absolute()}: cannot read it ({error.strerror}); check the path") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: {NOT_UTF8}") from None
    if "\0" in text:
        raise InputError(f"{path}:{line_at(text, text.index(chr(0)))}: {NOT_UTF8}")
    return text


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def without_comments(nexus: str) -> str:
    """Every line keeps its number."""
    return re.sub(r"\[[^\[\]]*+\]", lambda comment: "\n" * comment[0].count("\n"), nexus)


def plain(text: str) -> str:
    """With ASCII for full-width letters, hard spaces and typeset signs."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_SIGNS)


def excerpt(text: str, width: int = 40) -> str:
    """Users' text, fit to quote in a one-line message."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text.strip()[:width])
    return shown + "..." if len(text.strip()) > width else shown


def unquote(word: str) -> str:
    if len(word) < 2 or word[0] not in QUOTES or word[-1] not in QUOTES:
        return word
    return word[1:-1].replace("''", "'") if word[0] == "'" else word[1:-1]
