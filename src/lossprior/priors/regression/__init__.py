"""A regression's prior: its construction, its information factor and its kernel."""
