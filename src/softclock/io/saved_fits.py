"""The finished loci of a Hessian job, kept so that the job can resume."""

import hashlib
import shutil
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from softclock.io.destination import replacing
from softclock.likelihood.fit import Estimate
from softclock.model.loci import Alignment, BranchFit, Locus
from softclock.model.specification import Substitution

FORMAT_VERSION = 1


class SavedFits:
    """Each file is named after everything that its fit depends on, so a changed input finds nothing."""

    def __init__(self, folder: Path, substitution: Substitution) -> None:
        self._folder, self._substitution = folder / "unfinished-hessian", substitution

    def _path(self, locus: Locus) -> Path:
        assert isinstance(locus.data, Alignment)
        model = self._substitution
        digest = hashlib.sha256(f"{FORMAT_VERSION} {model.name} {model.n_classes}".encode())
        arrays = (locus.tree.tree.parent, locus.data.patterns, locus.data.weights)
        for array in (*arrays, model.exchangeabilities, model.frequencies):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return self._folder / f"{digest.hexdigest()[:32]}.npz"

    def read(self, locus: Locus) -> tuple[Estimate, BranchFit] | None:
        try:
            with self._path(locus).open("rb") as file, np.load(file, allow_pickle=False) as saved:
                estimate = Estimate(saved["lengths"], saved["parameters"], float(saved["log_likelihood"]))
                return estimate, BranchFit(estimate.lengths, saved["gradient"], saved["hessian"])
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            return None

    def write(self, locus: Locus, estimate: Estimate, fit: BranchFit) -> None:
        self._folder.mkdir(exist_ok=True)
        with replacing(self._path(locus)) as scratch, scratch.open("wb") as file:
            np.savez(
                file, format_version=FORMAT_VERSION, gradient=fit.gradient, hessian=fit.hessian, **estimate._asdict()
            )

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
