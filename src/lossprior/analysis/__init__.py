"""Comparison, decisions, the bootstrap and checks of a prior."""
