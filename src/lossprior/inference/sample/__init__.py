"""One sample as a target."""
