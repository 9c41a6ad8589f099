"""The control file's keys for the substitution model."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from softclock.config.files import InputFiles
from softclock.config.priors import read_gamma
from softclock.errors import InputError
from softclock.formats.control import Control
from softclock.formats.rate_matrix import read_rate_matrix
from softclock.formats.size_limits import MAX_CLASSES
from softclock.formats.text import excerpt
from softclock.model.substitution import (
    DEFAULT_ALPHA_PRIOR,
    DEFAULT_KAPPA_PRIOR,
    NUCLEOTIDE_MODELS,
    PROTEIN_MODELS,
    Substitution,
)

MATRICES = {"lg": "LG", "wag": "WAG", "jtt": "JTT", "jones": "JTT"}
_ALIASES = {"jc": "JC69", "k2p": "K80", "hky": "HKY85", "tn": "TN93", "rev": "GTR"}
_NAMED = re.compile(r"([a-z]\w*)(\+f)?(\+g(\d*))?(\+f)?", re.IGNORECASE)


def read_substitution(control: Control, files: InputFiles, *, protein: bool, sampled: bool) -> Substitution:
    """`sampled` says that the model's parameters are sampled, so that their priors matter."""
    models = PROTEIN_MODELS if protein else NUCLEOTIDE_MODELS
    if "model" not in control:
        control.assume("model", "0")
        control.findings.warn(f"No model: using {models[0]}, as MCMCtree does.")
    matrix, classes = "", None
    if named := _NAMED.fullmatch(control.text("model")):
        word = _ALIASES.get(named[1].lower(), named[1]).lower()
        matrix = MATRICES.get(word, "") if protein else ""
        name = {model.lower(): model for model in models}.get("empirical" if matrix else word, "")
        name += "+F" * (name == "empirical" and bool(named[2] or named[5]))
        classes = int(named[4][:9] or 4) if named[3] else None
    else:
        is_code = re.match(r"\d+(?![\d.]*[1-9])", control.text("model")[:20])
        code = control.integer("model", 0, 0, 1000) if is_code else len(models)
        name = models[code] if code < len(models) else ""
    if not name:
        known = ", ".join(f"{code} ({model})" for code, model in enumerate(models))
        known += ", or LG, WAG or JTT" if protein else " (for proteins set seqtype = 2)"
        raise InputError(
            f"{control.place('model')}: model = {excerpt(control.text('model'))} is not supported; "
            f"choose from {known}; a name may end in +G4"
        )

    substitution = Substitution(name, _classes(control, classes))
    if name.startswith("empirical"):
        matrix, exchanges, frequencies = read_rate_matrix(matrix or _matrix_source(control, files))
        substitution = replace(substitution, matrix_name=matrix, exchangeabilities=exchanges, frequencies=frequencies)
    has_kappa = not protein and name not in ("JC69", "F81")
    if has_kappa and (sampled or "kappa_gamma" in control):
        substitution = replace(substitution, kappa_prior=read_gamma(control, "kappa_gamma", DEFAULT_KAPPA_PRIOR))
    if substitution.n_classes > 1 and (sampled or "alpha_gamma" in control):
        substitution = replace(substitution, alpha_prior=read_gamma(control, "alpha_gamma", DEFAULT_ALPHA_PRIOR))
    return substitution


def states_model(control: Control) -> bool:
    """Both the model and whether rates vary among sites."""
    return "model" in control and ("alpha" in control or control.text("model")[0].isalpha())


def _classes(control: Control, named: int | None) -> int:
    form = f"a number of rate classes from 2 to {MAX_CLASSES}"
    alpha = control.number("alpha", 0, 0, float("inf"), "0 for one rate, or more for gamma rates among sites")
    if named is not None:
        if not 2 <= named <= MAX_CLASSES or ("alpha" in control and not alpha):
            control.refuse("model", f"+G needs {form}, and no alpha = 0; correct one of them")
        return named
    if not alpha:
        return 1
    if "ncatG" not in control:
        control.choose("ncatG", "4")
    return control.integer("ncatG", 4, 2, MAX_CLASSES, form + ", or set alpha = 0")


def _matrix_source(control: Control, files: InputFiles) -> str:
    """A path, or the name of a bundled matrix."""
    if "aaRatefile" not in control:
        cure = "add aaRatefile = LG, WAG, JTT or a file"
        raise InputError(f"{control.place('model')}: this model needs a matrix; {cure}")
    name, place = control.text("aaRatefile"), control.place("aaRatefile")
    bundled = MATRICES.get(PurePosixPath(name.replace("\\", "/")).name.lower().removesuffix(".dat"))
    if not bundled or files.search(name, place):
        return str(files.find(name, place, "correct the path, or write LG, WAG or JTT").absolute())
    if name.upper() != bundled:
        control.warn("aaRatefile", f"there is no file {excerpt(name, 100)}; using the bundled {bundled} matrix.")
    return bundled
