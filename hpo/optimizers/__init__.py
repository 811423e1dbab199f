"""Metaheuristics over plain arrays."""
