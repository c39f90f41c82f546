"""Regressions with group effects: their terms, their rows, and the effects integrated out."""
