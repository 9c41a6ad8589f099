"""Imports run one way, those inside functions too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from softclock import sources

SOURCE = Path(__file__).parents[1] / "src"
# A part may import from itself and from earlier lines.
LAYERS = [
    "sources",
    "__init__ arrays errors jit machine",
    "cluster",
    "model parallel",
    "likelihood formats",
    "sampling",
    "config",
    "runs",
    "penalized",
    "results",  # what commands return, and their pages draw
    "reporting",
    "analyses",
    "cli",
    "__main__",
]
RESULTS = {"analyses": ("result", "published"), "reporting": ("conflicts",)}
LAYER_OF = {part: number for number, layer in enumerate(LAYERS) for part in layer.split()}
MODULES = {".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}


def module_named(name):
    return next((module for module in (name, f"{name}.__init__") if module in MODULES), None)


def imported_by(module):
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import, which these tests cannot follow"
            names |= {module_named(f"{node.module}.{alias.name}") or node.module for alias in node.names}
    return set(filter(None, map(module_named, names)))


def part_of(module):
    words = module.split(".")
    return "results" if words[-1] in RESULTS.get(words[1], ()) else words[1]


def test_parts_import_only_from_earlier_layers():
    upward = [
        f"{module} imports {other}"
        for module in MODULES
        for other in imported_by(module)
        if part_of(other) != part_of(module) and LAYER_OF[part_of(other)] >= LAYER_OF[part_of(module)]
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    order = TopologicalSorter({module: imported_by(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)  # a CycleError names the circle


@pytest.mark.parametrize("part", sources.DEPENDENCIES)
def test_the_key_of_a_parts_kernels_covers_all_that_it_imports(part):
    covered = sources.DEPENDENCIES[part]
    missed = [
        f"{module} imports {other}"
        for module in MODULES
        if sources.part_of(module) in covered
        for other in imported_by(module)
        if sources.part_of(other) not in covered
    ]
    assert part in covered and missed == []
