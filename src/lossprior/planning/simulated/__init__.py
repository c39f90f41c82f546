"""Designs whose chance of success is found by simulating the study."""
