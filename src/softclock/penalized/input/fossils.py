"""Calibrations for `pl` that are written as for Bayesian dating: labels, a table, `RootAge` and `TipDate`."""

from softclock.config.analysis import TimeScale
from softclock.config.files import InputFiles
from softclock.config.fossils import CalibrationReader
from softclock.config.priors import read_date_unit
from softclock.config.tip_dates import read_tip_dates
from softclock.formats.calibration_table import read_calibration_table
from softclock.formats.control import Control
from softclock.formats.findings import Species
from softclock.formats.newick import Newick
from softclock.formats.notation import is_fixed
from softclock.formats.species_tree import SpeciesTree, find_tips, read_annotations, rooted_by_outgroup
from softclock.penalized.input.trees import Clade

MOST_NAMES = 1000  # more are a program's numbering of every node


def read_fossils(
    control: Control, files: InputFiles, newick: Newick, scale: TimeScale, *, labels: bool
) -> tuple[list[Clade], TimeScale]:
    findings, written, clades = control.findings, newick.tree, []
    if date_unit := read_date_unit(control):
        ages, scale = read_tip_dates(written.names, date_unit, control.place("TipDate"), findings)
        dated = zip(written.names, ages.tolist(), strict=True)
        clades += [Clade(name, (name,), control.place("TipDate"), age, age) for name, age in dated]

    # Labels belong to the tree as it is written, but a table's clades to the tree once it is rooted.
    annotations = read_annotations(newick, findings) if labels else {}
    labelled = SpeciesTree(written, annotations, {node: newick.place(node) for node in annotations})
    rooted, table = written, []
    if "calibrations" in control:
        if "outgroup" in control:
            place, plain = control.place("outgroup"), written.restricted(range(written.n_tips))[0]
            outgroup = find_tips(control.text("outgroup"), Species(plain.names), place)
            rooted, _ = rooted_by_outgroup(plain, outgroup, place)
        table = read_calibration_table(files.named_by(control, "calibrations"), rooted, findings)
        if not scale.ma_per_unit and any(row.annotation.ma_per_unit for row in table):
            scale = TimeScale(1.0)
    both = [CalibrationReader(tree, control, scale.ma_per_unit, fixed_ages=True) for tree in (written, rooted)]
    for fossils, species, rows in zip(both, (labelled, SpeciesTree(rooted)), ([], table), strict=True):
        fossils.gather(species, rows)
    own_roots = [fossils for fossils in both if fossils.tree.root in fossils.calibrations]
    for fossils in own_roots:
        fossils.resolve_root(required=False)
    if not own_roots and (root_age := both[0].root_age):
        clades.append(Clade("", (), control.place("RootAge"), density=root_age))
    for fossils in both:
        named = fossils.names if len(fossils.names) <= MOST_NAMES else ()
        for node in sorted({*fossils.calibrations, *named}):
            name, place = fossils.names.get(node, ""), fossils.places.get(node, str(newick.source))
            tips, calibration = fossils.tree.tips_of(node), fossils.calibrations.get(node)
            if calibration and is_fixed(calibration):
                clades.append(Clade(name, tips, place, *calibration.limits))
            else:
                clades.append(Clade(name, tips, place, density=calibration))
    return clades, scale
