"""Control files small enough to run in a test."""

import numpy as np

TREE = "(((a,b)'B(0.2,0.3)',c)'B(0.4,0.7)',(d,e))'B(0.9,1.1)';"
CONTROL = {
    "seed": 1,
    "seqfile": "data.phy",
    "treefile": "species.tree",
    "usedata": 1,
    "clock": 1,
    "model": 0,
    "alpha": 0,
    "BDparas": "1 1 0 C",
    "rgene_gamma": "2 20",
    "sigma2_gamma": "2 10",
    "ess": 250,
}


def sequences(n_sites=2000, rate=0.1):
    """Evolved under JC69 on TREE, with ages 0.25, 0.5, 0.6 and 1."""
    rng = np.random.default_rng(1)

    def evolve(sites, time):
        return np.where(rng.random(n_sites) < np.exp(-4 / 3 * rate * time), sites, rng.integers(4, size=n_sites))

    root = rng.integers(4, size=n_sites)
    abc, de = evolve(root, 0.5), evolve(root, 0.4)
    ab = evolve(abc, 0.25)
    tips = evolve(ab, 0.25), evolve(ab, 0.25), evolve(abc, 0.5), evolve(de, 0.6), evolve(de, 0.6)
    return {name: "".join("TCAG"[code] for code in codes) for name, codes in zip("abcde", tips, strict=True)}


def write_analysis(folder, tree=TREE, loci=None, **keys):
    """Returns the control file's path. A key of None is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    loci = loci or [sequences()]
    blocks = [
        f"{len(locus)} {len(next(iter(locus.values())))}\n" + "".join(f"{name}  {row}\n" for name, row in locus.items())
        for locus in loci
    ]
    (folder / "data.phy").write_text("\n".join(blocks))
    (folder / "species.tree").write_text(tree)
    settings = CONTROL | {"ndata": len(loci)} | keys
    path = folder / "small.ctl"
    path.write_text("".join(f"{key} = {value}\n" for key, value in settings.items() if value is not None))
    return path
