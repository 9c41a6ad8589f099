"""softclock simulate"""
