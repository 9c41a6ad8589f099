"""A chain's state, and its log posterior as that changes."""
