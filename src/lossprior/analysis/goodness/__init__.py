"""Goodness of fit, by the parametric bootstrap."""
