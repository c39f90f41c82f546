"""Families with a parameter for each level of an outcome, or for each interval of time."""
