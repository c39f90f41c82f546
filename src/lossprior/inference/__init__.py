"""From a construction to a normalised distribution."""
