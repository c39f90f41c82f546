"""Distributions of one observation, and expectations under them."""
