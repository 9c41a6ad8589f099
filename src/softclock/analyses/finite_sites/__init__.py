"""softclock finite-sites"""
