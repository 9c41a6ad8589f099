"""softclock compare"""
