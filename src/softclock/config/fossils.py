"""The calibrations of the tree, the table and `RootAge`, brought to one unit and checked against each other."""

import math
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from softclock.arrays import Floats
from softclock.formats.calibration_table import TableRow
from softclock.formats.control import Control
from softclock.formats.findings import listing
from softclock.formats.notation import Annotation, intersection, is_fixed, parse_annotation, rescaled
from softclock.formats.species_tree import SpeciesTree
from softclock.formats.text import excerpt
from softclock.model.calibrations import Calibration
from softclock.model.tree import Tree

OLDEST_MA = 14_000  # the age of the universe
EARTH_MA = 5_000  # its age, rounded up as a loose maximum would be
DEEP_TIME_MA = 1_000
_ROOT_FORMS = "write RootAge = <max, or B(min, max)"


@dataclass(eq=False)
class CalibrationReader:
    tree: Tree
    control: Control
    ma_per_unit: float | None
    calibrations: dict[int, Calibration] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    places: dict[int, str] = field(default_factory=dict)
    braces: tuple[tuple[int, ...], ...] | None = None
    root_age: Calibration | None = None
    n_fossils: int = 0  # `RootAge` is not one
    sampled: bool = True  # else ages are only summarised
    fixed_ages: bool = False  # whether equal bounds are allowed
    _stems: set[int] = field(default_factory=set)  # the nodes that a stem fossil dates
    _unitless: list[tuple[float, str]] = field(default_factory=list)  # each label's greatest age, and its place

    def describe(self, node: int) -> str:
        if node == self.tree.root:
            return "RootAge" if self.root_age and self.calibrations.get(node) is self.root_age else "the root"
        return f"{excerpt(self.names.get(node, ''))} {self.tree.describe(node)}".strip()

    def gather(self, species: SpeciesTree, table: list[TableRow]) -> None:
        self._stems = {row.node for row in table if row.stem and row.annotation.calibration}
        for row in table:
            self._add(row.node, row.annotation, row.place, 1.0 if self.ma_per_unit else None)
        oldest = max((span(calibration)[0] for calibration in self.calibrations.values()), default=0)
        for node, annotation in species.annotations.items():
            self._require_unit(annotation, species.places[node], oldest)
            self._add(node, annotation, species.places[node])
        if self.sampled:
            self._brace(species)
        self.n_fossils = len(self.calibrations)
        self._read_root_age(oldest)
        self._query_deep_time()

    def _add(self, node: int, annotation: Annotation, place: str, usual_unit: float | None = None) -> None:
        if annotation.name:
            self.names.setdefault(node, annotation.name)
        if not (calibration := self._in_time_units(annotation, place, usual_unit)):
            return
        if is_fixed(calibration) and not self.fixed_ages:
            problem = "the minimum equals the maximum, but only `softclock pl` can fix an age; give a narrow range"
            self.control.findings.refuse(place, f"on {self.describe(node)}, {problem}")
        else:
            self._calibrate(node, calibration, place)

    def _calibrate(self, node: int, calibration: Calibration, place: str) -> None:
        earlier, findings = self.calibrations.setdefault(node, calibration), self.control.findings
        self.places.setdefault(node, place)
        if earlier == calibration:
            return
        here, there = self._shown(calibration), self._shown(earlier)
        twice = f"{self.describe(node)} is given {here} here and {there} at {self.places[node]}"
        if node in self._stems:
            twice += ", since a stem fossil dates the parent of its clade"
        if node in self._stems and (both := intersection(earlier, calibration)):
            self.calibrations[node] = both
            findings.warn(f"{place}: {twice}; using {self._shown(both)}, which meets both.")
        else:
            findings.refuse(place, f"{twice}; keep one" + ", or check the outgroup" * ("outgroup" in self.control))

    def _shown(self, calibration: Calibration) -> str:
        return f"{rescaled(calibration, self.ma_per_unit)} Ma" if self.ma_per_unit else str(calibration)

    def _age_text(self, age: float) -> str:
        return f"{age * self.ma_per_unit:g} Ma" if self.ma_per_unit else f"{age:g}"

    def _in_time_units(self, annotation: Annotation, place: str, usual_unit: float | None = None) -> Calibration | None:
        calibration, unit = annotation.calibration, annotation.ma_per_unit or usual_unit
        if calibration and unit and self.control.text("TipDate")[:1] not in ("", "0"):
            cure = "give it in TipDate's unit, and write no unit"
            self.control.findings.refuse(place, f"with dated tips an age counts back from the latest tip; {cure}")
        elif calibration and unit and not self.ma_per_unit:
            cure = "add `timeunit = 100` if the priors on rates are per 100 Myr, or `timeunit = 1` if per Myr"
            self.control.refuse("timeunit", f"the ages have a unit, but the model's is not given; {cure}")
        elif calibration and self.ma_per_unit:
            calibration = rescaled(calibration, unit / self.ma_per_unit) if unit else calibration
            if (age := max(filter(math.isfinite, span(calibration))) * self.ma_per_unit) > OLDEST_MA:
                cure = "give it in Ma" if unit else "give it in units of timeunit, or write Ma after it"
                self.control.findings.refuse(place, f"{annotation.calibration} reaches {age:,.0f} Ma; {cure}")
        return calibration

    def _require_unit(self, annotation: Annotation, place: str, oldest_in_table: float) -> None:
        """Beside a table in Ma, a label that would make sense in Ma, and hardly does in the model's unit, must say."""
        unit = self.ma_per_unit or 1
        if annotation.calibration and not annotation.ma_per_unit and unit >= 10:
            age = max(filter(math.isfinite, span(annotation.calibration)))
            if 0 < oldest_in_table * unit <= age or EARTH_MA < age * unit <= OLDEST_MA:
                self.control.findings.refuse(place, self._query(age))
            else:
                self._unitless.append((age, place))

    def _query(self, age: float) -> str:
        return f"is this age {age:g} Ma or {age * (self.ma_per_unit or 1):,g} Ma? Give it in Ma and write Ma after it"

    def _query_deep_time(self) -> None:
        """Ages in Ma look like those of the oldest divergences in 100 Myr, so neither reading can be ruled out."""
        age, place = max(self._unitless, default=(0, ""))
        if age >= 10 and age * (self.ma_per_unit or 1) >= DEEP_TIME_MA:
            meanwhile = "Until then timeunit makes it the older."
            self.control.findings.warn(f"{place}: {self._query(age)}, and likewise the other ages. {meanwhile}")

    def _brace(self, species: SpeciesTree) -> None:
        groups: dict[int, list[int]] = {}
        for node, annotation in sorted(species.annotations.items()):
            if annotation.brace:
                groups.setdefault(annotation.brace, []).append(node)
        control = self.control
        if not control.switch("duplication"):
            if groups and "duplication" in control:
                control.warn("duplication", "duplication = 0, so the tree's #n labels are ignored.")
            elif groups:
                label, (node, *_) = next(iter(groups.items()))
                cure = "set duplication = 1 to give nodes with one label one age, or duplication = 0 to ignore labels"
                control.findings.refuse(species.places[node], f"{self.describe(node)} has the label #{label}; {cure}")
            return
        if not groups:
            control.warn("duplication", "duplication = 1, but the tree has no #n labels, so no ages are shared.")
        for label, (first, *others) in groups.items():
            if not others:
                problem = f"only {self.describe(first)} has the label #{label}; give it to the node of the same age too"
                control.findings.refuse(species.places[first], problem)
            for node in others:
                if node in self.calibrations:
                    self._calibrate(first, self.calibrations.pop(node), self.places[node])
        self.braces = tuple(tuple(nodes) for nodes in groups.values() if len(nodes) > 1)

    def _read_root_age(self, oldest_in_table: float) -> None:
        if "RootAge" not in self.control:
            return
        text, place, root = self.control.text("RootAge"), self.control.place("RootAge"), self.tree.root
        needed = root not in self.calibrations or self.calibrations[root].kind == "L"
        try:
            annotation = parse_annotation(text)
            if not annotation.calibration:
                raise ValueError(f"{excerpt(text)} is not a bound; {_ROOT_FORMS}")
        except ValueError as error:
            if needed:
                self.control.refuse("RootAge", f"in RootAge, {error}")
        else:
            if needed:
                self._require_unit(annotation, place, oldest_in_table)
            if needed or "fossilerror" in self.control:
                self.root_age = self._in_time_units(annotation, place)
        if not needed and not self.root_age:
            self.control.warn("RootAge", "RootAge is not used, since the root has a calibration of its own.")
        if self.root_age and self.root_age.kind == "B" and self.root_age.parameters[0] == 0:
            _, maximum, left, right = self.root_age.parameters
            self.root_age = Calibration.of("U", maximum, left)
            if left != right:
                self.control.warn("RootAge", f"read RootAge as {self.root_age}, with the first tail, as MCMCtree does.")

    def resolve_root(self, *, required: bool) -> None:
        root, control, bound = self.tree.root, self.control, self.root_age
        fossil = self.calibrations.get(root)
        if fossil and fossil.kind != "L":
            return
        if not bound or bound.kind == "L" or (fossil and bound.kind not in ("U", "B")):
            found = "RootAge is only a minimum" if bound and bound.kind == "L" else "it has only a minimum"
            found = found if bound or fossil else "it has no usable calibration"
            if required and (bound or "RootAge" not in control):  # an unreadable one is reported already
                control.refuse("RootAge", f"the root needs a maximum or a full density, but {found}; {_ROOT_FORMS}")
        elif not fossil:
            self.calibrations[root], self.places[root] = bound, control.place("RootAge")
        elif root in self._stems:
            self._calibrate(root, bound, control.place("RootAge"))
        else:
            minimum, maximum = fossil.parameters[0], bound.limits[1]
            try:
                both = Calibration.of("B", minimum, maximum, fossil.parameters[3], bound.parameters[-1])
            except ValueError:
                problem = f"the root's minimum {minimum:g} is not below RootAge's maximum {maximum:g}"
                control.refuse("RootAge", f"{problem}; raise it")
            else:
                self.calibrations[root] = both
                control.warn("RootAge", f"the root's minimum and RootAge's maximum make {both}.")

    def check_order(self, tip_ages: Floats | None) -> None:
        """No minimum may exceed the maximum of a node that must be older. Braced nodes count as one."""
        tree = self.tree
        leader = {node: group[0] for group in self.braces or () for node in group}
        younger: dict[int, list[int]] = {}
        for node in tree.internal:
            children = [leader.get(child, child) for child in tree.children[node]]
            younger.setdefault(leader.get(node, node), []).extend(children)
        try:
            order = list(TopologicalSorter(younger).static_order())
        except CycleError as error:
            nodes = listing([self.describe(node) for node in dict.fromkeys(error.args[1]) if node in leader])
            self.control.refuse("duplication", f"the #n labels make {nodes} older than itself; remove a label")
            return
        floor: dict[int, tuple[float, int]] = {}  # the highest minimum at or below a node, and whose it is
        for node in order:
            if node < tree.n_tips:
                floor[node] = (0.0 if tip_ages is None else float(tip_ages[node]), node)
                continue
            floor[node] = max(floor[child] for child in younger[node])
            if calibration := self.calibrations.get(node):
                self._check_pair(node, *floor[node])
                floor[node] = max(floor[node], (span(calibration)[0], node))

    def _check_pair(self, ancestor: int, minimum: float, descendant: int) -> None:
        calibration, is_tip = self.calibrations[ancestor], descendant < self.tree.n_tips
        maximum = span(calibration)[1]
        if minimum < maximum or (minimum == maximum and not is_tip and calibration.hard_limits[1] > maximum):
            return
        low, high = self._age_text(minimum), self._age_text(maximum)
        cure = "Correct one of them."
        if is_tip:
            cure = "Ages count back from the latest tip, in TipDate's unit." if minimum else "Make it positive."
        elif minimum > 5 * maximum:
            cure = f"Is {minimum:g} in Ma while {self.describe(ancestor)} is in 100 Myr? Use one unit for both."
        self.control.findings.refuse(
            self.places[ancestor if is_tip else descendant],
            f"{self.describe(descendant)} has {'the age' if is_tip else 'a minimum of'} {low}, but "
            f"{self.describe(ancestor)}, which must be older, has a maximum of {high}. {cure}",
        )

    def review(self, dated: bool) -> None:
        spans = {node: span(calibration) for node, calibration in self.calibrations.items()}
        warn, root = self.control.findings.warn, spans.pop(self.tree.root, (0.0, math.inf))
        if not dated and not any(low > 0 for low, _ in [root, *spans.values()]):
            warn("Nothing sets a minimum age; the rate prior alone will.")
        others = max((age for ages in spans.values() for age in ages if math.isfinite(age)), default=math.inf)
        if math.isfinite(root[1]) and root[1] > 50 * others:
            high, rest = self._age_text(root[1]), self._age_text(others)
            warn(f"The root may be {high} old, but no other bound passes {rest}. Are they in one unit?")


def span(calibration: Calibration) -> tuple[float, float]:
    """The ages that a calibration plainly allows: its bounds, or the range by which MCMCtree judges a density."""
    values = calibration.parameters
    if calibration.kind == "G":
        shape, rate = values  # Wilson and Hilferty's quantiles, which need no compiled code
        roots = (1 - 1 / (9 * shape) + z / (3 * math.sqrt(shape)) for z in (-1.96, 1.96))
        low, high = (shape / rate * max(root, 0) ** 3 for root in roots)
        return low, max(high, shape / rate)
    if calibration.kind in ("SN", "ST", "S2N"):
        parts = [values[1:3], values[4:6]] if calibration.kind == "S2N" else [values[:2]]
        low = min(location - 1.5 * scale for location, scale in parts)
        return max(low, 0.0), max(location + 1.5 * scale for location, scale in parts)
    return calibration.limits
