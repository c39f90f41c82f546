"""Costly functions from few of their values."""
