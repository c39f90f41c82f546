"""How a family fills in a belief that a user states only in part."""
