"""Regression: a formula, a family tied to its linear predictor, and their likelihood."""
