"""From a control file and the files that it names to an `Analysis`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from enum import Flag, auto
from pathlib import Path

from softclock.arrays import Floats
from softclock.config import priors, run_keys
from softclock.config.analysis import AUTO, Analysis, TimeScale
from softclock.config.data import DUMMY_SITES, LociReader
from softclock.config.files import InputFiles
from softclock.config.fossils import CalibrationReader
from softclock.config.run_keys import APPROXIMATE, EXACT, HESSIAN, PRIOR
from softclock.config.scaled_priors import with_scaled_priors
from softclock.config.substitution_keys import read_substitution, states_model
from softclock.config.tip_dates import read_tip_dates
from softclock.errors import InputError
from softclock.formats.calibration_table import TableRow, read_calibration_table
from softclock.formats.control import Control
from softclock.formats.findings import Findings
from softclock.formats.species_tree import SpeciesTree, read_species_tree
from softclock.model.clocks import Clock
from softclock.model.constraints import Constraints
from softclock.model.loci import DNA, PROTEIN, Characters, Locus
from softclock.model.priors import LocusPrior
from softclock.model.specification import Likelihood, Model
from softclock.model.substitution import Substitution

_SEQUENCE_TYPES = {0: "DNA", 1: "codons", 2: "protein"}
_N_STATES = (4, 61, 20)
_UNUSED_PRIOR = LocusPrior(1.0, 1.0)


class Needs(Flag):
    """What a command cannot do without. Anything else is read if it is there, and else left out."""

    DATA = auto()  # without it, a file that names no data gives `ndata` loci with all species and Likelihood.NONE
    PRIORS = auto()  # without it, the root may lack a maximum or any calibration, and rate priors may be placeholders
    ALL = DATA | PRIORS
    FIXED_AGES = auto()  # with it, equal bounds in a table are kept, as a B of no width


def load(path: str | Path, /, **overrides: object) -> Analysis:
    """Read a control file. Overrides are its keys, as text or Python values; None removes a key.

    Raises an InputError with all the problems found.
    """
    return load_with(path, overrides)


def load_beside(path: str | Path, overrides: Mapping[str, object] | None = None) -> Analysis:
    """Like `load`, but inputs are looked for only beside the control file."""
    return load_with(path, overrides, beside=True)


def load_with(
    path: str | Path, overrides: Mapping[str, object] | None = None, *, beside: bool = False, needs: Needs = Needs.ALL
) -> Analysis:
    """`usedata = 3` needs no priors, and `print = -1` no data, whatever `needs` says."""
    control = Control.read(Path(path), overrides or {}, Findings())
    files = InputFiles(control.path, control.findings, beside=beside)
    files.record(control.path)
    analysis = _understood(control, files, needs)
    if analysis.print_level < 0 and not analysis.hessian_only:
        return _with_priors(analysis, Path(path), overrides or {}, beside=beside)
    return analysis


def _with_priors(summary: Analysis, path: Path, overrides: Mapping[str, object], *, beside: bool) -> Analysis:
    """A summary's model is whole if its control file states the priors, and else has no loci, to say it is unknown.

    The sequences and in.BV are not read, since they are often left behind on the cluster.
    """
    unknown = replace(summary, model=replace(summary.model, loci=()))
    if summary.settings.get("rgene_gamma", "auto").lower() == "auto":  # a run would have chosen one from the data
        return unknown
    no_data = dict.fromkeys(["seqfile", "partitions", "hessianfile", "BayesFactorBeta", "checkpoint"])
    try:
        priors = load_with(path, {**overrides, **no_data, "print": 1, "usedata": 0}, beside=beside)
    except InputError as error:
        return replace(unknown, notices=(*summary.notices, *error.problems))
    kept = ("likelihood", "substitution", "transform", "power")
    return replace(summary, model=replace(priors.model, **{name: getattr(summary.model, name) for name in kept}))


def load_settings(name: str, settings: Mapping[str, object], needs: Needs = Needs.ALL) -> Analysis:
    """As if a control file of this name, in the working directory, held the settings."""
    control = Control(Path(name), Findings())
    control.override(settings, source="{}")
    return _understood(control, InputFiles(control.path, control.findings), needs)


def _understood(control: Control, files: InputFiles, needs: Needs) -> Analysis:
    with control.findings.gathering():
        analysis = _Loader(control, files, needs).analysis()
        if not control.findings.problems:
            return analysis
    raise control.findings.error()


class _Loader:
    """Each step goes as far as its inputs allow, so that one reading finds every problem."""

    def __init__(self, control: Control, files: InputFiles, needs: Needs) -> None:
        self.control, self.files, self.findings = control, files, control.findings
        self.usedata = run_keys.read_usedata(control)
        self.print_level = run_keys.read_print(control)
        self.seqtype = control.choice("seqtype", 0, _SEQUENCE_TYPES)
        self.hessian_only = self.usedata.mode == HESSIAN
        self.summary_only = self.print_level < 0 and not self.hessian_only
        self.needs_data = Needs.DATA in needs or self.hessian_only
        self.needs_priors = Needs.PRIORS in needs and not self.hessian_only and not self.summary_only
        self.lacks_hessian = False  # a bare `usedata = 2` has found no in.BV
        self.sampled, self.fixed_ages = not self.summary_only, Needs.FIXED_AGES in needs

    @contextmanager
    def _for_sampling(self) -> Iterator[list[str]]:
        """A summary samples nothing, so for it the block's problems are only notices. They end up in the list."""
        before, excused = len(self.findings.problems), list[str]()
        yield excused
        if self.summary_only:
            excused += self.findings.problems[before:]
            del self.findings.problems[before:]
            self.findings.notices += [f"{problem} (A summary does without this.)" for problem in excused]

    def analysis(self) -> Analysis:
        control = self.control
        with self._for_sampling():
            seed, seed_drawn = run_keys.read_seed(control)
            chain = run_keys.read_chain(control, seed, branch_rates=abs(self.print_level) == 2)
            resume = run_keys.read_resume(control)
        outfile, mcmcfile = run_keys.read_output_names(control)
        run_keys.note_unused_keys(control, self.usedata)
        model, fossils, time_scale = self._model()
        return Analysis(
            model=model,
            chain=chain,
            name=control.path.stem,
            clade_names=fossils.names,
            time_scale=time_scale,
            outfile=outfile,
            mcmcfile=mcmcfile,
            print_level=max(self.print_level, -1),
            hessian_only=self.hessian_only,
            resume=resume,
            seed_drawn=seed_drawn,
            route=AUTO if self.usedata.auto and self.sampled else "",
            settings={key: setting.value for key, setting in control.settings.items()},
            inputs=self.files.checksums,
            notices=tuple(dict.fromkeys(self.findings.notices)),
            warnings=frozenset(self.findings.warnings),
        )

    def _model(self) -> tuple[Model, CalibrationReader, TimeScale]:
        control = self.control
        with self._for_sampling():
            rate_prior, clock = self._rate_priors(priors.read_clock(control, 1))
            power = run_keys.read_power(control, self.usedata)
        date_unit, ma_per_unit = priors.read_date_unit(control), run_keys.read_time_unit(control)
        if date_unit and ma_per_unit:
            control.refuse("timeunit", "TipDate sets the unit of time already; remove timeunit")
        transform = run_keys.choose_transform(control, self.usedata, dated=bool(date_unit))
        found = self._data_paths()
        bv_path, alignment_paths = found or (None, [])
        self.lacks_hessian = self.usedata.mode == APPROXIMATE and bool(alignment_paths) and not bv_path
        if self.lacks_hessian and states_model(control):
            self.usedata = replace(self.usedata, mode=EXACT, auto=True)
        substitution = self._substitution()
        species = self._species_tree()
        tree = species.tree

        fossils = CalibrationReader(tree, control, ma_per_unit, sampled=self.sampled, fixed_ages=self.fixed_ages)
        time_scale = TimeScale(ma_per_unit)
        tip_ages: Floats | None = None
        loci: list[Locus] = []
        if date_unit and not self.hessian_only:
            with self.findings.gathering():
                place = control.place("TipDate")
                tip_ages, time_scale = read_tip_dates(tree.names, date_unit, place, self.findings)
        # Until the tree has a root, a table's tips would lead to the wrong clades.
        if not self.hessian_only and len(tree.children[tree.root]) == 2:
            with self._for_sampling() as excused:
                self._calibrate(fossils, species, tip_ages)
            if excused:  # so that the report shows none that was misread
                fossils.calibrations.clear()
        if found:
            with self.findings.gathering():
                loci = self._loci(species, bv_path, alignment_paths)

        has_data = bool(bv_path or alignment_paths) or self.summary_only
        model = Model(
            tree=tree,
            calibrations=dict(sorted(fossils.calibrations.items())),
            loci=tuple(loci),
            rate_prior=rate_prior or _UNUSED_PRIOR,
            clock=clock,
            likelihood=Likelihood(min(self.usedata.mode, APPROXIMATE)) if has_data else Likelihood.NONE,
            substitution=substitution,
            transform=transform,
            n_states=_N_STATES[self.seqtype],
            power=power,
            time_prior=priors.usual_time_prior(dated=tip_ages is not None, braced=fossils.braces is not None),
            constraints=Constraints(tip_ages, fossils.braces or ()),
            root_age=fossils.root_age,
            root_has_fossil=fossils.calibrations.get(tree.root) is not fossils.root_age,
        )
        if self.needs_priors:
            model = with_scaled_priors(control, self._with_time_prior(model, fossils, dated=bool(date_unit)))
        return model, fossils, time_scale

    def _rate_priors(self, clock: type[Clock]) -> tuple[LocusPrior | None, Clock]:
        control = self.control
        if self.hessian_only:
            return None, clock(_UNUSED_PRIOR if clock.relaxed else None)
        if "clock" not in control and self.needs_priors:
            unused = ", so sigma2_gamma is not used; for rates that vary add clock = mixed" * (
                "sigma2_gamma" in control
            )
            control.findings.warn(f"No clock: using the strict clock, as MCMCtree does{unused}.")
        rate_prior = priors.read_locus_prior(control, "rgene_gamma")
        if not clock.relaxed:
            return rate_prior, clock()
        iid = bool(rate_prior and rate_prior.iid)
        return rate_prior, clock(priors.read_locus_prior(control, "sigma2_gamma", iid) or _UNUSED_PRIOR)

    def _species_tree(self) -> SpeciesTree:
        path, outgroup = self.files.named_by(self.control, "treefile"), self.control.settings.get("outgroup")
        aside = Findings(notices=self.findings.notices, warnings=self.findings.warnings)
        species = read_species_tree(path, self.findings, None if self.hessian_only else aside, outgroup)
        with self._for_sampling():
            self.findings.problems += aside.problems
        return species

    def _calibrate(self, fossils: CalibrationReader, species: SpeciesTree, tip_ages: Floats | None) -> None:
        table: list[TableRow] = []
        before = len(self.findings.problems)
        if "calibrations" in self.control:
            with self.findings.gathering():
                path = self.files.named_by(self.control, "calibrations")
                table = read_calibration_table(path, species.tree, self.findings)
        table_is_whole = len(self.findings.problems) == before  # or else the root's row may be what is missing
        fossils.gather(species, table)
        fossils.resolve_root(required=self.needs_priors and table_is_whole)
        fossils.check_order(tip_ages)
        if self.needs_priors:
            fossils.review(dated=tip_ages is not None)

    def _with_time_prior(self, model: Model, fossils: CalibrationReader, *, dated: bool) -> Model:
        control, braced = self.control, fossils.braces is not None
        time_prior = priors.read_time_prior(control, dated=dated, calibrated=fossils.n_fossils > 0, braced=braced)
        fossil_error = priors.read_fossil_error(control, fossils.n_fossils)
        if fossil_error and (dated or braced):
            other = "TipDate" if dated else "duplication"
            control.refuse("fossilerror", f"{other} and fossilerror are different priors on ages; keep one of them")
        if fossil_error and (not model.root_age or model.root_age.kind == "L"):
            control.refuse("fossilerror", "the root's fossil may be wrong, so it needs a fallback; add RootAge = <max")
        if fossil_error and time_prior.parameters and not time_prior.conditional and not (dated or braced):
            control.refuse("fossilerror", "it needs fixed rates or the conditional prior; write BDparas = estimate")
        if dated and fossils.n_fossils:
            self.findings.warn("The calibrations are used together with the tips' dates. (MCMCtree would drop them.)")
        self.findings.raise_problems()
        return replace(model, time_prior=time_prior, fossil_error=fossil_error)

    def _substitution(self) -> Substitution | None:
        control, mode, protein = self.control, self.usedata.mode, self.seqtype == 2
        used = not self.summary_only and mode in (EXACT, HESSIAN)
        if used and self.seqtype == 1:
            control.refuse("seqtype", "codon models are not supported; use seqtype = 0, or an in.BV from codeml")
        elif used:
            sampled = mode == EXACT and self.needs_priors
            with self.findings.gathering():
                return read_substitution(control, self.files, protein=protein, sampled=sampled)
        elif self.seqtype != 1 and (states_model(control) or (mode != APPROXIMATE and "model" in control)):
            # Only other commands and the report would use it, so a flaw in it stops nothing.
            aside = Control(control.path, Findings(), dict(control.settings))
            with aside.findings.gathering():
                substitution = read_substitution(aside, self.files, protein=protein, sampled=False)
                return None if aside.findings.problems else substitution
        return None

    def _data_paths(self) -> tuple[Path | None, list[Path]] | None:
        """in.BV, and the alignments; None if any is refused."""
        control, mode = self.control, self.usedata.mode
        if self.summary_only:
            return None, []
        findings, bv_path, paths = Findings(), None, []
        if mode == APPROXIMATE:
            with findings.gathering():
                name, place = self.usedata.file, control.place("usedata")
                if name or self.files.search("in.BV", place):
                    cure = "correct the path, or do without the file by usedata = auto"
                    bv_path = self.files.find(name or "in.BV", place, cure)
        if "seqfile" in control:
            with findings.gathering():
                paths = self._alignment_paths(needed=mode != PRIOR and not bv_path)
        elif mode != PRIOR and self.needs_data and not bv_path and not findings.problems:
            cure = "add seqfile = FILE" + ", or supply in.BV" * (mode == APPROXIMATE)
            findings.refuse(control.place("usedata"), f"usedata = {mode} needs data; {cure}")
        self.findings.problems += findings.error().problems
        return None if findings.problems else (bv_path, paths)

    def _alignment_paths(self, *, needed: bool) -> list[Path]:
        """Published folders often leave out an alignment that in.BV has made needless."""
        control = self.control
        try:
            return self.files.find_several(control.text("seqfile"), control.place("seqfile"), "correct the path")
        except InputError as error:
            if needed:
                raise
            fault = error.problems[0].partition("; ")[0]
            unchecked = ", so the approximate likelihood is not checked against it" * (self.usedata.mode != PRIOR)
            self.findings.warn(f"{fault}. This run goes on without the alignment{unchecked}.")
            return []

    def _loci(self, species: SpeciesTree, bv_path: Path | None, paths: list[Path]) -> list[Locus]:
        mode, reader = self.usedata.mode, LociReader(self.control, self.files, species.tree)
        if species.tree.n_nodes < 2 * species.tree.n_tips - 1:  # refused already, but its names can still be checked
            reader.check_names(paths)
            return []
        loci = None
        if paths:
            with self.findings.gathering():
                used = mode in (EXACT, HESSIAN) and not self.lacks_hessian  # or it may be a dummy
                loci = reader.from_alignments(paths, (DNA, None, PROTEIN)[self.seqtype], used=used)
        failed = bool(paths) and loci is None
        if mode in (APPROXIMATE, HESSIAN) and any(isinstance(locus.data, Characters) for locus in loci or ()):
            raise InputError(f"{self.control.place('usedata')}: continuous characters have no Hessian; set usedata = 1")
        if bv_path:
            loci = reader.with_fits(bv_path, loci)
            if self.needs_priors and all(locus.data for locus in loci) and not states_model(self.control):
                notice = "the approximate likelihood is not checked against the alignment; state model and alpha."
                self.control.warn("usedata", notice)
        elif loci and self.lacks_hessian:
            self._require_model_and_alignment(loci)
        elif loci and self.hessian_only:
            reader.require_fittable(loci)
        if loci and mode != PRIOR and not failed:
            reader.note_missing_species(loci)
        return loci or reader.without_data()

    def _require_model_and_alignment(self, loci: list[Locus]) -> None:
        lacking = [] if states_model(self.control) else ["state model and alpha"]
        if not all(locus.data for locus in loci):
            lacking.append(f"give the real alignment, of over {DUMMY_SITES} sites")
        if lacking:
            tried = Path("in.BV").absolute()
            raise InputError(
                f"{self.control.place('usedata')}: there is no {tried}, nor one beside the control file; name the file "
                f"as in usedata = 2 FILE, or, to do without it, {' and '.join(lacking)}"
            )
        self.findings.note("There is no in.BV, so usedata = 2 is taken for usedata = auto.")
