"""What reading turns up, gathered so that users hear of all of it together."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches

from softclock.errors import InputError
from softclock.formats.text import excerpt, plain, unquote

MOST_SHOWN = 50
MOST_COMPARISONS = 50_000  # of names, in search of the nearest


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    warnings: set[str] = field(default_factory=set)  # the notices that must be seen even under --quiet

    def refuse(self, place: object, problem: str) -> None:
        self.problems.append(f"{place}: {problem}")

    def note(self, notice: str) -> None:
        self.notices.append(notice)

    def warn(self, notice: str) -> None:
        self.note(notice)
        self.warnings.add(notice)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Bad input ends the block, but not the reading."""
        try:
            yield
        except InputError as error:
            self.problems.extend(error.problems)

    def error(self) -> InputError:
        problems = list(dict.fromkeys(self.problems))
        more = [f"and {len(problems) - MOST_SHOWN:,} more problems"] if len(problems) > MOST_SHOWN else []
        return InputError(*problems[:MOST_SHOWN], *more)

    def raise_problems(self) -> None:
        if self.problems:
            raise self.error()


def listing(items: Sequence[object], most: int = 6, longest: int = 60) -> str:
    words = [excerpt(str(item), longest) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,.0f} {plural or noun + 's'}"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    folded = {choice.casefold()[:100]: choice for choice in choices}
    close = get_close_matches(word.casefold()[:100], folded, n=1)
    return folded[close[0]] if close else None


def suggestion(word: str, choices: Iterable[str], otherwise: str) -> str:
    close = nearest(word, choices)
    return f"Did you mean {excerpt(close, 60)}?" if close else otherwise


class Species:
    """Finds the tree's tips by the names in other files, where case, quotes and spaces for `_` may differ."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: tip for tip, name in enumerate(names)}
        self._folded: dict[str, int | None] = {}
        for tip, name in enumerate(names):
            self._folded[self._fold(name)] = None if self._fold(name) in self._folded else tip
        self._reported: set[str] = set()

    @staticmethod
    def _fold(name: str) -> str:
        return "_".join(unquote(plain(name).strip()).casefold().split())

    def find(self, name: str) -> int | None:
        return self._exact[name] if name in self._exact else self._folded.get(self._fold(name))

    def tips(self, names: Sequence[str], places: Sequence[object]) -> list[int]:
        """Refuses unknown names, each of which is reported only the first time that it is met."""
        tips = [self.find(name) for name in names]
        found = [tip for tip in tips if tip is not None]
        if len(found) == len(tips):
            return found
        taken = set(found)
        unused = [name for tip, name in enumerate(self.names) if tip not in taken]
        problems = []
        for name, tip, place in zip(names, tips, places, strict=True):
            if tip is None and name not in self._reported:
                self._reported.add(name)
                choices = unused if len(self._reported) * len(unused) <= MOST_COMPARISONS else ()
                cure = suggestion(name, choices, "Correct the name, or add it to the tree.")
                problems.append(f"{place}: {excerpt(name, 60)} is not in the tree. {cure}")
        raise InputError(*problems)
