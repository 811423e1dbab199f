"""rotor_bars"""
