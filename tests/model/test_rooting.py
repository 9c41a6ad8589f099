import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from softclock.formats.newick import parse_newick
from softclock.model.rooting import rootings


def random_tree(n_tips, rng):
    clades = [f"t{tip}" for tip in range(n_tips)]
    while len(clades) > 1:
        first, second = (clades.pop(rng.integers(len(clades))) for _ in range(2))
        clades.append(f"({first},{second})")
    return parse_newick(clades[0] + ";", "test").tree


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_each_branch_against_a_regression_on_all_distances(seed, dated):
    rng = np.random.default_rng(seed)
    tree, counted = random_tree(9, rng), np.arange(9) != seed
    lengths, ages = rng.exponential(size=tree.n_nodes), rng.random(9) if dated else None
    edges = coo_array((lengths[tree.upward], (tree.upward, tree.parent[tree.upward])), shape=(tree.n_nodes,) * 2)
    distances = shortest_path(edges.tocsr(), directed=False)[:, :9]
    trend = np.column_stack([np.ones(9), *[ages] * dated])[counted]
    found = rootings(tree, lengths, counted, ages)
    for node in tree.upward:
        signs = np.where(np.isin(tree.names, tree.tips_of(node)), 1, -1)

        def spread(place, node=node, signs=signs):
            depths = (distances[node] + place * signs)[counted]
            return (depths - trend @ np.linalg.lstsq(trend, depths)[0]).std()

        room = lengths[tree.children[tree.root]].sum() if tree.parent[node] == tree.root else lengths[node]
        assert found.spreads[node] == pytest.approx(minimize_scalar(spread, bounds=(0, room)).fun, rel=1e-4)
        depths = (distances[node] + found.places[node] * signs)[counted]
        assert found.heights[node] == pytest.approx(depths.mean())
        assert found.rates[node] == pytest.approx(-np.polyfit(ages[counted], depths, 1)[0] if dated else 0)
