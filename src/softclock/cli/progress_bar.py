"""A progress bar on a terminal; in a log file, a line now and then."""

import logging
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from softclock.analyses.progress_log import ProgressLog
from softclock.sampling.status import Observer, Status, spoken

log = logging.getLogger("softclock")

SECONDS_BETWEEN_LINES = 30


def _details(status: Status, *first: str) -> str:
    left = "" if math.isnan(status.seconds_left) else f"about {spoken(status.seconds_left)} left"
    ess = "" if math.isnan(status.worst_ess) else f"worst ESS {status.worst_ess:,.0f}"
    return ", ".join(filter(None, (*first, left, ess)))


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Observer]:
    if quiet or not sys.stderr.isatty():
        progress = ProgressLog(SECONDS_BETWEEN_LINES)
        yield lambda status: progress.info("%s: %s", status.stage, _details(status, f"{status.fraction:.0%}"))
        return

    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    layout = "{desc:9}{percentage:3.0f}% |{bar:30}|{postfix}"
    with tqdm(total=1, bar_format=layout, leave=False, delay=0.5, miniters=0) as bar, logging_redirect_tqdm([log]):

        def draw(status: Status) -> None:
            bar.set_description_str(status.stage, refresh=False)
            bar.set_postfix_str(_details(status), refresh=False)
            bar.update(status.fraction - bar.n)
            if status.fraction >= 1:
                bar.close()

        yield draw
