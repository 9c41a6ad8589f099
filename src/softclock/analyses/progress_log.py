"""A line now and then on how far a long job has got."""

import logging
import time


class ProgressLog:
    """Drops any line that comes within `seconds` of the start or of the last line logged."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, time.monotonic()

    def info(self, message: str, *details: object) -> None:
        if time.monotonic() - self._last > self._seconds:
            logging.getLogger("softclock").info(message, *details)
            self._last = time.monotonic()
