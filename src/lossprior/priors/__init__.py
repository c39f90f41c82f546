"""Each construction of a prior, as a plain immutable value."""
