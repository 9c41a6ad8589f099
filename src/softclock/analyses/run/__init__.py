"""softclock run"""
