"""A regression's posterior: its propriety and tails by rule, and its numbers."""
