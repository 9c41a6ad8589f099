"""From a control file to a validated analysis."""
