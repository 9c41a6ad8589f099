"""The finished loci of a Hessian job, kept so that the job can resume."""

import hashlib
import shutil
from pathlib import Path

import numpy as np

from softclock.likelihood.fit import Estimate
from softclock.model.loci import Alignment, BranchFit, Locus
from softclock.model.substitution import Substitution, parameter_names
from softclock.runs.archives import Arrays, numbers, read_finished_part, write_archive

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
        size, n_parameters = locus.tree.n_branches, len(parameter_names(self._substitution))

        def restore(saved: Arrays) -> tuple[Estimate, BranchFit]:
            lengths, parameters = numbers(saved["lengths"], size), numbers(saved["parameters"], n_parameters)
            fit = BranchFit(lengths, numbers(saved["gradient"], size), numbers(saved["hessian"], size, size))
            return Estimate(lengths, parameters, float(numbers(saved["log_likelihood"]))), fit

        return read_finished_part(self._path(locus), "fit", "the locus is fitted again", FORMAT_VERSION, restore)

    def write(self, locus: Locus, estimate: Estimate, fit: BranchFit) -> None:
        arrays = {"gradient": fit.gradient, "hessian": fit.hessian, **estimate._asdict()}
        write_archive(self._path(locus), format_version=FORMAT_VERSION, **arrays)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
