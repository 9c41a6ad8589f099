"""softclock uncertainty"""
