"""Sizes past which input is refused at once. All are far above real use."""

from softclock.errors import InputError
from softclock.machine import free_memory

MAX_TREE_TIPS = 2_000_000  # in any Newick tree, and also its depth of nesting
MAX_TIPS = 200_000  # in a control file's species tree
MAX_NAME = 300  # characters in a tip's name
MAX_LOCI = 100_000
MAX_SITES = 2_000_000_000  # in a locus
MAX_CLASSES = 50  # of gamma rates
MAX_CHAINS = 1_000
MAX_COUNT = 10**12  # burnin, sampfreq, nsample and ess
MAX_CONTROL_BYTES = 1_000_000
MAX_TABLE_BYTES = 50_000_000  # a calibration table, unzipped


def require_memory(size: float, job: str, cure: str) -> None:
    """Refuse a job of `size` bytes before the system kills it."""
    if size < 2**28:
        return
    free = free_memory()
    if size > free:
        raise InputError(f"{job} needs {size / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free; {cure}")
