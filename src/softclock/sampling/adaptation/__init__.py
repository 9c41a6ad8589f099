"""What the burn-in tunes."""
