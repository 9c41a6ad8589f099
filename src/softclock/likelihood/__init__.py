"""The probability of the data given branch lengths, exact and approximate."""
