"""The errors that users are meant to read."""

import errno

NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}  # a full disk, a quota, or a limit on a file's size


class InputError(Exception):
    """Bad input. Each problem names the file, the place and the cure."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class AnalysisError(Exception):
    """The input was read, but no trustworthy result came of it."""
