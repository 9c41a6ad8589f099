"""Reversible substitution models: their parameters, frequencies and transition probabilities."""

from dataclasses import dataclass, field, replace

import numpy as np

from softclock.arrays import Floats
from softclock.model.loci import DNA, NUCLEOTIDES, PROTEIN, Alignment, Alphabet
from softclock.model.priors import Gamma

# In the order of the control file's `model`.
NUCLEOTIDE_MODELS = ("JC69", "K80", "F81", "F84", "HKY85", "T92", "TN93", "GTR")
PROTEIN_MODELS = ("Poisson", "proportional", "empirical", "empirical+F")

# Each parameter, and the pairs of states whose exchangeability it sets. Other pairs have 1.
_EXCHANGE_PARAMETERS: dict[str, dict[str, tuple[str, ...]]] = {
    **{name: {"kappa": ("TC", "AG")} for name in ("K80", "F84", "HKY85", "T92")},
    "TN93": {"kappa_TC": ("TC",), "kappa_AG": ("AG",)},
    "GTR": {f"exchange_{pair}": (pair,) for pair in ("TC", "TA", "TG", "CA", "CG")},
}
DEFAULT_KAPPA_PRIOR, DEFAULT_ALPHA_PRIOR = Gamma(1, 0.1), Gamma(1, 1)  # mitochondria reach a kappa of 50
_RAREST = 1e-10  # the frequency of a state that never occurs, which must not be 0 if we are to divide by it


@dataclass(frozen=True, eq=False)
class Substitution:
    """A substitution model without its free parameters."""

    name: str = "JC69"
    n_classes: int = 1  # of gamma rates
    kappa_prior: Gamma | None = None
    alpha_prior: Gamma | None = None
    matrix_name: str = ""  # this and the next two: the empirical protein models
    exchangeabilities: Floats | None = field(default=None, repr=False)
    frequencies: Floats | None = field(default=None, repr=False)


def alphabet_of(substitution: Substitution) -> Alphabet:
    return PROTEIN if substitution.name in PROTEIN_MODELS else DNA


def describe(substitution: Substitution) -> str:
    """The model as papers name it, such as HKY85+G5 or LG+F+G4."""
    name = substitution.name.replace("empirical", substitution.matrix_name or "empirical")
    return f"{name}+G{substitution.n_classes}" if substitution.n_classes > 1 else name


def parameter_names(substitution: Substitution) -> tuple[str, ...]:
    """The free, positive parameters of one locus; alpha comes last."""
    return (*_EXCHANGE_PARAMETERS.get(substitution.name, ()), *["alpha"] * (substitution.n_classes > 1))


def with_priors(substitution: Substitution) -> Substitution:
    """With ours, where its parameters have none."""
    names = set(parameter_names(substitution))
    return replace(
        substitution,
        kappa_prior=(substitution.kappa_prior or DEFAULT_KAPPA_PRIOR) if names - {"alpha"} else None,
        alpha_prior=(substitution.alpha_prior or DEFAULT_ALPHA_PRIOR) if "alpha" in names else None,
    )


def parameter_priors(substitution: Substitution) -> tuple[Gamma, ...]:
    kappa = substitution.kappa_prior or DEFAULT_KAPPA_PRIOR
    # GTR measures exchanges against A<->G, so the other transition is near 1 and a transversion near 1 / kappa.
    priors = {"alpha": substitution.alpha_prior or DEFAULT_ALPHA_PRIOR, "exchange_TC": Gamma(2, 2)}
    return tuple(
        priors.get(name, kappa if name.startswith("kappa") else Gamma(1, kappa.mean))
        for name in parameter_names(substitution)
    )


def state_counts(alignment: Alignment) -> Floats:
    """Ambiguous symbols are left out."""
    n_symbols = len(alignment.alphabet.symbols)
    counts = sum(np.bincount(row, alignment.weights, n_symbols) for row in alignment.patterns)
    return np.asarray(counts, dtype=float)[: alignment.alphabet.n_states]


def equilibrium(substitution: Substitution, counts: Floats) -> Floats:
    """The model's frequencies, given how often each state was seen."""
    if substitution.name == "empirical":
        assert substitution.frequencies is not None
        counts = substitution.frequencies
    elif substitution.name in ("JC69", "K80", "Poisson") or not counts.any():
        counts = np.ones(len(counts))
    elif substitution.name == "T92":
        counts = counts + np.roll(counts, 2)  # each base with its complement
    frequencies = np.maximum(counts / counts.sum(), _RAREST)
    return frequencies / frequencies.sum()


@dataclass(frozen=True, eq=False)
class Process:
    """A model at fixed frequencies. Its exchangeabilities are `terms[0]`, plus each parameter times its term.

    Parameters and lengths may have leading batch axes.
    """

    frequencies: Floats
    terms: Floats

    @classmethod
    def of(cls, substitution: Substitution, counts: Floats) -> "Process":
        frequencies = equilibrium(substitution, counts)
        parameters = _EXCHANGE_PARAMETERS.get(substitution.name, {})
        terms = np.zeros((1 + len(parameters), len(counts), len(counts)))
        terms[0] = substitution.exchangeabilities if substitution.name.startswith("empirical") else 1
        np.fill_diagonal(terms[0], 0)
        for term, pairs in zip(terms[1:], parameters.values(), strict=True):
            for pair in pairs:
                states = [NUCLEOTIDES.index(state) for state in pair]
                if substitution.name == "F84":
                    term[states, states[::-1]] = 1 / frequencies[states].sum()
                else:
                    term[states, states[::-1]], terms[0, states, states[::-1]] = 1, 0
        return cls(frequencies, terms)

    @property
    def n_exchange_parameters(self) -> int:
        return len(self.terms) - 1

    def exchangeabilities(self, parameters: Floats) -> Floats:
        factors = parameters[..., : self.n_exchange_parameters, None, None]
        return self.terms[0] + (factors * self.terms[1:]).sum(axis=-3)

    def unscaled(self, exchangeabilities: Floats) -> tuple[Floats, Floats]:
        """The rate matrix that these exchangeabilities give, and its mean rate of change."""
        leaving = exchangeabilities @ self.frequencies
        matrix = exchangeabilities * self.frequencies - leaving[..., None] * np.eye(len(self.frequencies))
        return matrix, (leaving @ self.frequencies)[..., None, None]

    def rate_matrix(self, parameters: Floats) -> Floats:
        """Q, scaled to one expected change per unit of length."""
        matrix, mean_rate = self.unscaled(self.exchangeabilities(parameters))
        return matrix / mean_rate

    def spectrum(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Eigenvalues, and the matrices for which Q = right @ diag(eigenvalues) @ left."""
        root = np.sqrt(self.frequencies)
        eigenvalues, vectors = np.linalg.eigh(self.rate_matrix(parameters) * root[:, None] / root)
        eigenvalues[..., -1] = 0
        return np.minimum(eigenvalues, 0), vectors / root[:, None], vectors.mT * root

    def transition_matrices(self, parameters: Floats, distances: Floats) -> Floats:
        """P(from, to) for each distance along the last axis."""
        eigenvalues, right, left = self.spectrum(parameters)
        # expm1 keeps the digits of the tiny probabilities on very short branches.
        decay = np.expm1(distances[..., None] * eigenvalues[..., None, :])
        change = (right[..., None, :, :] * decay[..., None, :]) @ left[..., None, :, :]
        return np.maximum(np.eye(len(self.frequencies)) + change, 0)
