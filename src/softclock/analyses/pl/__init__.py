"""softclock pl"""
