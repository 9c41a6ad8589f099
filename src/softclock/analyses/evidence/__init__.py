"""softclock evidence"""
