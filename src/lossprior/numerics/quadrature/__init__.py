"""Integrals on grids and panels."""
