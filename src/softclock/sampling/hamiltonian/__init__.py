"""Hamiltonian Monte Carlo (Neal 2011) on all ages and rates at once, in coordinates that leave them nearly independent.

The gradient only steers. A trajectory's end is judged by the log posterior that judges every other move.
"""
