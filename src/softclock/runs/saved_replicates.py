"""The finished replicates of `finite-sites` and `paper`, kept so that those can resume."""

import hashlib
import logging
import pickle
from pathlib import Path

from softclock import __version__
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.model.specification import Model
from softclock.runs.archives import Arrays, numbers, read_finished_part, write_archive
from softclock.runs.identity import fingerprint
from softclock.sampling.settings import ChainSettings

FORMAT_VERSION = 1
FOLDER_NAME = "replicates"


class SavedReplicates:
    """Their folder is named after everything that they depend on, so a changed input finds nothing."""

    def __init__(self, folder: Path, model: Model, settings: ChainSettings, make: object) -> None:
        """`make` is the picklable function that makes each replicate's data."""
        described = f"{__version__} {fingerprint(Analysis(model, settings))} {settings.ess}"
        digest = hashlib.sha256(described.encode() + pickle.dumps(make, protocol=5))
        self._folder, self._n_ages = folder / FOLDER_NAME / digest.hexdigest()[:16], model.tree.n_tips - 1

    def _path(self, task: tuple[int, int]) -> Path:
        length, number = task
        return self._folder / f"sites{length}-{number + 1}.npz"

    def read(self, task: tuple[int, int], n_rows: int) -> tuple[Floats, bool] | None:
        """A table with a column for each age, and whether the chains gave up."""

        def restore(saved: Arrays) -> tuple[Floats, bool]:
            return numbers(saved["table"], n_rows, self._n_ages), bool(saved["gave_up"].item())

        return read_finished_part(self._path(task), "replicate", "it is run again", FORMAT_VERSION, restore)

    def write(self, task: tuple[int, int], table: Floats, gave_up: bool) -> None:
        write_archive(self._path(task), format_version=FORMAT_VERSION, table=table, gave_up=gave_up)


def with_first_seed(analysis: Analysis, folder: Path) -> Analysis:
    """A drawn seed is kept for the next run of the same analysis, whose replicates would otherwise all be new."""
    if not analysis.seed_drawn:
        return analysis
    path = folder / FOLDER_NAME / f"seed-{fingerprint(analysis)[:16]}.npz"
    seed = read_finished_part(path, "seed", "starting afresh", FORMAT_VERSION, lambda saved: int(saved["seed"].item()))
    if seed is None:
        write_archive(path, format_version=FORMAT_VERSION, seed=analysis.chain.seed)
        return analysis
    logging.getLogger("softclock").info("Going on with the earlier run's seed, %d; set seed for a new run.", seed)
    return analysis.with_seed(seed)
