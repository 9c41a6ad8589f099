"""Trees, calibrations, priors and data. Nothing here knows files, samplers or screens."""
