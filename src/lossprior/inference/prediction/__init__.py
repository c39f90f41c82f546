"""Marginals, derived quantities and the next outcome, from a grid or from draws."""
