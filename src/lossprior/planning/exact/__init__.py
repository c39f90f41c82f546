"""Designs that need no simulation: one parameter an arm, for which the total is sufficient."""
