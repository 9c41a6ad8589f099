"""softclock infinite-sites"""
