"""Maxima and roots."""
