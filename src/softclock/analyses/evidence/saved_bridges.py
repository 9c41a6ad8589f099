"""A model's finished bridges, or the reason why it has none, as plain arrays. Nothing is pickled."""

from pathlib import Path

import numpy as np

from softclock.analyses.evidence.result import Bridges, Integral
from softclock.runs.archives import Arrays, numbers, read_finished_part, write_archive

FORMAT_VERSION = 1


def write_bridges(path: Path, found: Bridges | str) -> None:
    if isinstance(found, str):
        write_archive(path, format_version=FORMAT_VERSION, reason=found)
    else:
        both = np.array([found.prior, found.posterior], dtype=float)
        write_archive(path, format_version=FORMAT_VERSION, bridges=both, mean=found.mean_log_likelihood)


def read_bridges(path: Path) -> Bridges | str | None:
    """None if they must be sampled: the file is not there, is damaged, or is of a later format."""
    return read_finished_part(path, "bridge", "it is sampled again", FORMAT_VERSION, _restore)


def _restore(saved: Arrays) -> Bridges | str:
    if "reason" in saved:
        return str(saved["reason"])
    numbers(saved["bridges"][:, : Integral._fields.index("overlap")], 2, None)
    rows = map(Integral._make, saved["bridges"].tolist())
    prior, posterior = (row._replace(n_draws=int(row.n_draws), seed=int(row.seed)) for row in rows)
    return Bridges(prior, posterior, float(numbers(saved["mean"])))
