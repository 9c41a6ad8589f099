"""A control file, read and understood: the model, how long to sample, and what to call things."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

from softclock.model.specification import Model
from softclock.sampling.settings import ChainSettings

log = logging.getLogger("softclock")
AUTO, SURROGATE, EXACT = "auto", "surrogate", "exact"


@dataclass(frozen=True)
class TimeScale:
    """How the model's ages are shown."""

    ma_per_unit: float | None = None  # from `timeunit`
    latest_date: float | None = None  # with dated tips, date = latest_date - age * date_unit
    date_unit: float | None = None
    days: bool = False  # dates count days since 1970-01-01


@dataclass(frozen=True, eq=False)
class Analysis:
    model: Model
    chain: ChainSettings
    name: str = "softclock"  # the control file's stem
    clade_names: dict[int, str] = field(default_factory=dict)
    time_scale: TimeScale = field(default_factory=TimeScale)
    outfile: str = "out"
    mcmcfile: str = "mcmc.txt"
    print_level: int = 1  # `print`: -1, 0, 1 or 2
    hessian_only: bool = False  # `usedata = 3`
    resume: bool = False  # `checkpoint = 2`: there must be a run to resume
    seed_drawn: bool = False
    # Under `usedata = auto` the model is the exact one, and this says how it is sampled.
    route: str = ""  # AUTO until a run has chosen SURROGATE or EXACT
    settings: dict[str, str] = field(default_factory=dict)  # every key in force, as a control file would give it
    inputs: dict[Path, str] = field(default_factory=dict)  # every file read, with its SHA-256
    notices: tuple[str, ...] = ()  # what the user should know about how the input was understood
    warnings: frozenset[str] = frozenset()  # those of the notices that can change a date

    @property
    def control_file(self) -> Path:
        """Or the analysis's name, if it was read from no file."""
        return next(iter(self.inputs), Path(self.name))

    @property
    def reads_hessian(self) -> bool:
        """As against computing one, or needing none."""
        usedata = self.settings.get("usedata", "")
        named = len(usedata.replace(",", " ").split()) > 1 or "hessianfile" in self.settings
        return usedata.startswith("2") and (named or any(path.name == "in.BV" for path in self.inputs))

    @property
    def notes(self) -> list[str]:
        """The notices that are not warnings."""
        return [notice for notice in self.notices if notice not in self.warnings]

    @property
    def ordered_warnings(self) -> list[str]:
        """The other notices, in the order in which they arose."""
        return [notice for notice in self.notices if notice in self.warnings]

    def with_seed(self, seed: int) -> "Analysis":
        return replace(self, chain=replace(self.chain, seed=seed), settings=self.settings | {"seed": str(seed)})

    def warned(self, warning: str) -> "Analysis":
        log.warning("%s", warning)
        return replace(self, notices=(*self.notices, warning), warnings=self.warnings | {warning})

    def announce(self) -> None:
        for notice in self.notices:
            log.log(logging.WARNING if notice in self.warnings else logging.INFO, "%s", notice)
