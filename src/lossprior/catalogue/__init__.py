"""Families of distributions, and the built-in ones."""
