"""A posterior for each of many groups, computed together."""
