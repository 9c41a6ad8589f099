"""Users' files as text."""

import re
import unicodedata
from pathlib import Path

from softclock.errors import InputError

QUOTES = "'\"\u2018\u2019\u201c\u201d"
NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
UNREADABLE = "\ufffd"
NOT_UTF8 = "this is not UTF-8 text; save the file as plain text in UTF-8"
_QUOTED_NAME = r"'(?<!\w')[^'\n]*+'"
_NESTING = re.compile(r"\[[^\[\]]*+\[")
_OUTSIDE_COMMENT = re.compile(rf"{_QUOTED_NAME}|\[[^\[\]]*+\]|(?P<nesting>\[)")
_BRACKET = re.compile(r"[\[\]]")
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


def without_inner_comments(text: str) -> str:
    """Comments in square brackets nest. With the inner ones made blank, each ends at the next `]`, if at all."""
    if not _NESTING.search(text):
        return text
    pieces, kept, position = [], 0, 0
    while found := _OUTSIDE_COMMENT.search(text, position):
        position, depth = found.end(), int(bool(found["nesting"]))
        while depth and (bracket := _BRACKET.search(text, position)):
            position = bracket.end()
            depth += 1 if bracket[0] == "[" else -1
            if (bracket[0], depth) == ("[", 2):
                pieces.append(text[kept : bracket.start()])
                kept = bracket.start()
            elif (bracket[0], depth) == ("]", 1):
                pieces.append(re.sub(r".", " ", text[kept:position]))
                kept = position
        if depth:
            return "".join([*pieces, _BRACKET.sub(" ", text[kept:]) if depth > 1 else text[kept:]])
    return "".join([*pieces, text[kept:]])


def unclosed_comment(source: object, text: str, position: int) -> InputError:
    return InputError(f"{source}:{line_at(text, position)}: the comment that starts here never closes; add its `]`")


def without_comments(nexus: str, source: object) -> str:
    """Every line keeps its number."""

    def replacement(found: re.Match[str]) -> str:
        if found["nesting"]:
            raise unclosed_comment(source, found.string, found.start())
        return found[0] if found[0][0] == "'" else "\n" * found[0].count("\n")

    return _OUTSIDE_COMMENT.sub(replacement, without_inner_comments(nexus)) if "[" in nexus else nexus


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
