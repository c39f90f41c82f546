"""The public functions and the Prior type."""
