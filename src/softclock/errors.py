"""The errors that users are meant to read."""


class InputError(Exception):
    """Bad input. Each problem names the file, the place and the cure."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class AnalysisError(Exception):
    """The input was read, but no trustworthy result came of it."""
