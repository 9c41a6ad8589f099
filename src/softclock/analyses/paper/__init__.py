"""softclock paper"""
