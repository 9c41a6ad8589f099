"""How a command that samples ends."""

import logging
from typing import Protocol


class Outcome(Protocol):
    @property
    def trusted(self) -> bool: ...

    @property
    def verdict(self) -> str: ...

    @property
    def exit_status(self) -> int: ...


def finish(outcome: Outcome, quiet: bool) -> int:
    if not quiet:
        print(outcome)
    elif not outcome.trusted:
        logging.getLogger("softclock").warning("%s", outcome.verdict)
    return outcome.exit_status
