"""Alignments simulated on a time tree, with the truth behind them and a control file that dates them."""

import shlex
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softclock.analyses.evolving import evolve_alignment, evolve_characters, evolve_sites
from softclock.analyses.simulate.scenario import OPTION_NAMES, Options, Scenario, prior_scenario, stated_scenario
from softclock.analyses.writing import destination_if_asked
from softclock.arrays import Floats
from softclock.formats.alignments import site_patterns
from softclock.formats.findings import counted
from softclock.formats.newick import format_newick
from softclock.formats.phylip_writer import write_characters, write_sequences
from softclock.formats.size_limits import require_memory
from softclock.formats.table import Row, format_tsv
from softclock.model.loci import Alignment, Characters, Locus
from softclock.model.parameters import age_column
from softclock.model.substitution import alphabet_of, describe, parameter_names
from softclock.parallel import Executor
from softclock.runs.destination import Destination

FOLDER, CONTROL, ALIGNMENT = "simulated", "simulated.ctl", "alignment.phy"

Data = NDArray[np.uint8] | Alignment | Characters  # every site, site patterns, or continuous characters


@dataclass(frozen=True, eq=False)
class Simulation:
    scenario: Scenario
    rates: Floats  # locus x node: on the branch above it
    data: tuple[Data, ...]
    control: Path | None = None  # if the files were written

    @property
    def ages(self) -> Floats:
        """Of the internal nodes, root first, as in a run's results."""
        return self.scenario.ages[self.scenario.tree.n_tips :]

    @cached_property
    def loci(self) -> tuple[Locus, ...]:
        alphabet = alphabet_of(self.scenario.substitution)
        return tuple(
            Locus(plan.tree, site_patterns(data, alphabet) if isinstance(data, np.ndarray) else data)
            for plan, data in zip(self.scenario.loci, self.data, strict=True)
        )

    def __str__(self) -> str:
        scenario, tree = self.scenario, self.scenario.tree
        n_sites = sum(plan.n_sites for plan in scenario.loci)
        text = (
            f"Simulated {counted(len(self.data), 'locus', 'loci')}, {counted(n_sites, 'site')} in all, for "
            f"{tree.n_tips:,} species, under {describe(scenario.substitution)} and the {scenario.clock.name} "
            f"clock.\nThe root's true age is {scenario.ages[tree.root]:.4g}, and the seed was {scenario.seed}."
        )
        if not self.control:
            return text
        command = f"softclock run {shlex.quote(str(self.control))}"
        return f"{text}\nThe files are in {self.control.parent}. To date them: {command}"


def simulate(
    path: str | Path | None = None,
    *,
    patterns: bool = False,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    **keywords: Any,
) -> Simulation:
    """Simulate from the priors of the control file at `path`, or without one, from stated or usual values.

    The keywords are the command's options (`tree`, `tips`, `sites`, `rate`... see `Options`) and control-file keys
    (`model`, `alpha`, `clock`, `ndata`, `seed`...). With `patterns`, only distinct sites and their counts are kept.
    There is no HTML report.
    """
    options = Options(**{name: keywords.pop(name) for name in OPTION_NAMES if name in keywords})
    scenario = prior_scenario(Path(path), options, keywords) if path else stated_scenario(options, keywords)
    n_states = alphabet_of(scenario.substitution).n_states
    size = sum(
        plan.tree.tree.n_tips * (3 * min(plan.n_sites, n_states**plan.tree.tree.n_tips) if patterns else plan.n_sites)
        for plan in scenario.loci
    )
    require_memory(size, "simulate: the alignment", "ask for fewer sites, loci or tips")
    rng = np.random.default_rng([scenario.seed, 0, 1])
    lineages = scenario.clock.draw_lineages(scenario.tree, scenario.ages, scenario.lineage_variances, rng)[-1]
    folder, n_loci = out or (FOLDER if write else None), len(scenario.loci)
    with destination_if_asked(FOLDER, write, folder, scenario.inputs) as destination:
        with Executor(threads, scheduler, n_tasks=n_loci) as executor:
            rates, data = zip(*executor.map(_simulate_locus, range(n_loci), scenario, lineages, patterns), strict=True)
        simulation = Simulation(scenario, np.array(rates), data)
        return replace(simulation, control=_write(simulation, destination)) if destination else simulation


def _simulate_locus(scenario: Scenario, lineages: Floats, patterns: bool, index: int) -> tuple[Floats, Data]:
    plan, rng = scenario.loci[index], np.random.default_rng([scenario.seed, 1 + index])
    rates = plan.mu * lineages * scenario.clock.draw(scenario.tree, scenario.ages, plan.sigma2, rng)
    rates[scenario.tree.root] = plan.mu
    lengths = plan.tree.branch_lengths(rates * scenario.tree.durations(scenario.ages))
    if plan.frequencies is None:
        return rates, evolve_characters(plan.tree, lengths, plan.n_sites, rng, plan.population_variance)
    evolve = evolve_alignment if patterns else evolve_sites
    data = evolve(plan.tree, scenario.substitution, lengths, plan.parameters, plan.n_sites, rng, plan.frequencies)
    return rates, data


def _write(simulation: Simulation, destination: Destination) -> Path:
    """The control file comes last, so that it is there only if all else is."""
    scenario, tree = simulation.scenario, simulation.scenario.tree
    alphabet = alphabet_of(scenario.substitution)
    for name in (CONTROL, ALIGNMENT, *scenario.files):
        destination.claim(name)
    with destination.writing(ALIGNMENT) as scratch, scratch.open("wb") as file:
        for plan, data in zip(scenario.loci, simulation.data, strict=True):
            if isinstance(data, Characters):
                write_characters(file, plan.tree.tree.names, data)
            elif isinstance(data, Alignment):
                write_sequences(file, plan.tree.tree.names, data.patterns, alphabet, data.weights)
            else:
                write_sequences(file, plan.tree.tree.names, data, alphabet)
    for name, content in scenario.files.items():
        destination.write(name, content)

    durations = tree.durations(scenario.ages)
    destination.write("true_timetree.nwk", format_newick(tree, durations) + "\n")
    phylograms = (format_newick(tree, rates * durations) + "\n" for rates in simulation.rates)
    destination.write("true_phylograms.nwk", "".join(phylograms))
    ages = ([age_column(node), tree.describe(node), scenario.ages[node]] for node in tree.internal)
    destination.write("true_ages.tsv", format_tsv(["node", "name", "age"], ages, digits=10))
    loci: list[Row] = [
        [number, plan.tree.tree.n_tips, plan.n_sites, plan.mu, plan.sigma2, *plan.parameters]
        for number, plan in enumerate(scenario.loci, 1)
    ]
    header = ["locus", "species", "sites", "mu", "sigma2", *parameter_names(scenario.substitution)]
    destination.write("true_loci.tsv", format_tsv(header, ([*row, *[None] * (len(header) - len(row))] for row in loci)))

    ours = {"seed": str(scenario.seed), "seqfile": ALIGNMENT, "ndata": str(len(loci))}
    lines = (f"{key} = {value}\n" for key, value in (ours | scenario.settings | ours).items())
    return destination.write(CONTROL, "* Simulated data; the true ages are in true_ages.tsv\n" + "".join(lines))
