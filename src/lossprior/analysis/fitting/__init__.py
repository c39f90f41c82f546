"""The parameter with the least expected loss, which no factor affects."""
