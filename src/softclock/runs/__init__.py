"""A run's result and verdict, and the files that hold them."""
