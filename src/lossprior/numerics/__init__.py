"""Quadrature, optimisation, sampling and one-dimensional distributions, with no model."""
