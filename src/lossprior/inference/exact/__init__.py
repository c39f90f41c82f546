"""Posteriors that need no integration."""
