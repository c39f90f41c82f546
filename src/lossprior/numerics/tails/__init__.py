"""Whether integrals and moments are finite."""
