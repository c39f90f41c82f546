"""A prior as versioned JSON: what the user stated, and the rows. docs/saving.md has the format."""
