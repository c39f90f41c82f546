"""Families that are made of others, by writing their formulas into one."""
