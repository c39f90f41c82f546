"""Weighted draws, and Markov chains."""
